/* Tells a signal that was sent to our whole process group from one that was sent to us alone. The kernel does not, so a
 * process in the group does nothing but tell of the signals that reach it. It is a program of its own, since whatever
 * finds us by name or executable must not find it. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

#define WITNESS_PROGRAM "signal-witness"

/* What the witness sends for each signal, and with a number of 0 once it has caught up with a byte that it was sent. */
struct witness_record {
    int number;
    pid_t sender;
};

struct witness {
    pid_t pid;
    int socket; /* -1 once it has ended. When it is readable, call witness_listen() */
    struct {
        pid_t sender;
        unsigned count;
        uint64_t heard_at;
    } seen[NSIG];
};

struct error *witness_start(struct witness *ret);
/* Another thread may still be asking. */
void witness_stop(const struct witness *witness);

/* Returns whether it has caught up, or ended. */
bool witness_listen(struct witness *witness);

/* Ask once for each signal. Linux signals a group's newest process first, so the witness has such a one before we do. A
 * sender that goes through a job's processes one by one gets a moment to reach it. */
bool witness_got(struct witness *witness, int number, pid_t sender);
