/* Tells a signal that was sent to our whole process group from one that was sent to us alone. The kernel does not, so a
 * process in the group does nothing but keep the signals that reach it. It is a program of its own, since whatever
 * finds us by name or executable must not find it. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

#define WITNESS_PROGRAM "signal-witness"

struct witness {
    pid_t pid;
    int socket; /* takes a signal's number, and answers with the pid_t that sent one such, or -1 */
};

struct error *witness_start(struct witness *ret);
/* Another thread may still be asking. */
void witness_stop(const struct witness *witness);

/* Ask once for each signal. Linux signals a group's newest process first, so the witness has it before we do. */
bool witness_got(const struct witness *witness, int number, pid_t sender);
