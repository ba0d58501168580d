/* What the self-test's kernels and their host agree on.
 *
 * Each kernel of self_test.def runs as one block, and thread t puts SELF_TEST_FIRST + t in out[t], by way of the kind
 * of access under test. With `bad` set the last thread's access is invalid. That is suppressed, so it puts 0 there. */
#pragma once

#include <stdint.h>

enum {
    SELF_TEST_THREADS = 64,
    SELF_TEST_BYTES = 4 * SELF_TEST_THREADS, /* of each array, and of dynamic shared memory */
    SELF_TEST_FIRST = 101,
    SELF_TEST_ROUNDS = 5,
    SELF_TEST_ANYWHERE = INT32_MIN, /* an offset that depends on the compiler's layout */
    SELF_TEST_BANK_BYTES = 1024,    /* more than any architecture has before the parameters */
};

struct __attribute__((aligned(64))) self_test_arguments {
    uint8_t tensor_map[128]; /* of `in`, as one box */
    const void *stored_map;  /* the same in global memory */
    int *out;
    const int *in; /* SELF_TEST_FIRST and up */
    int *scratch;
    const int *const *table; /* leads to a copy of `in` that no argument points to */
    const int *freed;
    int bad;
    int zero, rounds; /* constants that the compiler cannot see */
};

/* What the kernel `layout` sees, to be compared with what the rewriter assumes of the architecture. */
struct self_test_layout {
    uint32_t bank[SELF_TEST_BANK_BYTES / 4]; /* constant bank 0, up to the parameters */
    uint64_t params_address;
    /* Where a variable on the stack is, and the first in shared memory: the generic address, and that in the space. */
    uint64_t local_address, shared_address;
    uint32_t local_offset, shared_offset;
    int local_value; /* only keeps that variable in memory */
    /* PTX cannot name these special registers. The kernel reads %tid.x and %tid.z, and the host edits that. */
    uint32_t stack_floor, shared_window_register;
};

struct self_test_layout_arguments {
    uint32_t first[4];
    struct self_test_layout *out;
    int bank_words;
};

#ifndef __CUDACC__
extern const unsigned char self_test_fatbin[], self_test_fatbin_end[];
#endif
