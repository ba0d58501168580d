/* The Python frames of the calling thread, in CPython 3.8 to 3.14.
 *
 * Frameworks release the interpreter lock around CUDA calls, so nothing here takes it or makes an object. It only reads
 * the thread's own frames, which cannot change while the thread is in a C call. */
#pragma once

#include <stddef.h>

#include "gmemcheck/protocol.h"

struct python_position {
    const char *code;
    const char *file, *function; /* string objects, which tell code objects apart when their address is reused */
    intptr_t offset;             /* in the bytecode */
};

void python_init(void);

/* Innermost first. Returns how many there are: 0 outside Python. */
size_t python_walk(struct python_position *ret, size_t limit);

/* The caller holds LOCK_JOURNAL. */
struct gmc_python_frame python_describe(const struct python_position *position);
