/* The real calls that led to a fault, from the registers and the piece of stack in its record. */
#pragma once

#include "gmemcheck/faults.h"
#include "symbols/calls.h"
#include "symbols/frame_table.h"

enum { UNWIND_MAX_FRAMES = 64, UNWIND_MAX_RIVALS = 8 };

struct unwound_frame {
    uint64_t address;                   /* of the faulting instruction, or of a call */
    uint64_t rivals[UNWIND_MAX_RIVALS]; /* other calls in the same function that fit what is known as well */
    size_t rival_count;                 /* may be more than are listed */
    bool has_top, has_base;
    uint32_t top;  /* the stack pointer on entry */
    uint32_t base; /* the low word of the absolute address of its section */
};

struct unwound_stack {
    struct unwound_frame frames[UNWIND_MAX_FRAMES]; /* innermost first */
    size_t count;
    bool complete; /* the last is a kernel */
};

/* The fault's function and offset must exist in the cubin. */
void unwind(const struct cubin *cubin, const call_sites *calls, const struct frame_table *table,
            const struct gmc_fault *fault, struct unwound_stack *ret);
