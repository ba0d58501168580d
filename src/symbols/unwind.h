/* The real calls that led to a fault, from the registers and the piece of stack in its record. */
#pragma once

#include "gmemcheck/faults.h"
#include "symbols/calls.h"
#include "symbols/frame_table.h"

enum { UNWIND_MAX_FRAMES = 64 };

struct unwound_frame {
    uint64_t address; /* of the faulting instruction, or of a call */
    bool exact;       /* if not, only the function is certain: several of its calls fit what is known */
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
