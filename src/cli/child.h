/* The program as our child. It shares our process group, terminal and standard streams. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

struct child {
    pid_t pid;
    int signals; /* a descriptor; call child_handle_signals() when it is readable */
    bool ended;
    int exit_status, signal; /* once it has ended */
    bool has_orphans;        /* descendants that outlived their parents are still running */
    int interruption; /* a signal that asked for the whole job to end, and that the child is not there to handle */
    sigset_t received, typed; /* all signals so far, and those from the terminal */
};

/* Call it before starting any thread. On failure, *ret_status is the status to exit with. */
struct error *child_start(const char *path, char **argv, struct child *ret, int *ret_status);
void child_handle_signals(struct child *child);

/* If Ctrl-C ended the program, ends us in the same way, so that a calling shell script stops too. */
void child_share_interrupt(const struct child *child);
