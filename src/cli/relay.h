/* Passes the signals that are sent to us alone on to the program. That has a thread of its own, since the main one may
 * be waiting for a reader of its output. A process has one relay. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

/* The relay tells of each signal, SIGCHLD included, with one of these. */
struct relayed {
    int number;
    bool typed; /* it came from the terminal */
};

/* Blocks the signals. Call it before starting any thread. `ret_events` gives the records, and does not block. */
struct error *relay_prepare(sigset_t *ret_old_mask, int *ret_events);
struct error *relay_start(pid_t pid);
/* The program has been reaped, or could not start. It leaves us no child of the relay's. */
void relay_end(void);

/* For the handler of a signal that is not blocked. Returns whether another process sent it, and so meant it for the
 * program. */
bool relay_unwatched(const siginfo_t *info);

bool relay_asks_to_end(int number);
/* Does to us what a signal would have, had it not been blocked. */
void relay_obey(int number);
