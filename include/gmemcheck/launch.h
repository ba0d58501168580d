/* What a launch tells the checks. A rewritten kernel has one more parameter than the original: a gmc_launch followed by
 * an array of gmc_bound. The rewriter says how to fill it in with a gmc_kernel_plan. */
#pragma once

#include "gmemcheck/blocks.h"

enum {
    GMC_DEVICE_STATE_BYTES = 48 << 20, /* for each context: the slow path's code, then zeros */
    GMC_STACK_RESERVE = 480,           /* bytes of each thread's stack that the checks use, below the program's own */
    GMC_MAX_BOUNDS = 96,
    GMC_POINTER_SOURCES = 8,
};

struct __attribute__((aligned(16))) gmc_launch {
    uint64_t state; /* device address of the context's GMC_DEVICE_STATE_BYTES */
    uint32_t epoch; /* never 0. Launches share it only if no cached block died between them, and `until` is alike */
    uint32_t salt;  /* gmc_epoch_salt(epoch) */
    uint32_t shared_start; /* the valid offsets in shared memory: static and dynamic, without the reserved part */
    uint32_t shared_size;
    uint32_t shared_mask;    /* 0xffffff in a cluster launch, where the top byte names a block; else 0xffffffff */
    uint32_t stack_size;     /* bytes of stack that the program may use in each thread, GMC_STACK_RESERVE excluded */
    uint64_t index;          /* device address of the process's gmc_index */
    uint64_t faults;         /* device address of the context's gmc_fault_log */
    uint64_t since, until;   /* both the clock at the launch; a graph node, which runs again later, has until = NEVER */
    uint64_t number;         /* the rest is copied into faults. Counts launches in the process from 1 */
    uint32_t module, kernel; /* `kernel` is gmc_kernel_plan.function */
    uint32_t stack;          /* the host stack of the launch */
    uint32_t flags;          /* enum gmc_launch_flag, and from GMC_LAUNCH_STREAM_SHIFT up the tag of its stream */
    uint32_t range_count;    /* the plan's pointer_count + spare_ranges */
    uint32_t loose_pointers; /* a bit for each pointer rule whose accesses may go to any allocation */
};

enum gmc_launch_flag {
    GMC_LAUNCH_QUIET = 1,          /* filtered out by the user: every access runs, and faults only explain a crash */
    GMC_LAUNCH_GRAPH = 2,          /* a graph node */
    GMC_LAUNCH_STOP_ON_FAULT = 4,  /* trap after recording a proven fault */
    GMC_LAUNCH_STALE_ARGUMENT = 8, /* one of its arguments points into a freed block */
};

enum { GMC_LAUNCH_STREAM_SHIFT = 8 };

GMC_INLINE uint32_t gmc_epoch_salt(uint32_t epoch)
{
    return epoch * 0x9e3779b1U;
}

/* A check passes when low <= base register <= high. A miss is always safe: it goes to the slow path. */
struct gmc_bound {
    uint64_t low, high;
};

/* Where the rewriter believes an address came from. It is a hint for speed, and may be wrong. */
struct gmc_pointer_rule {
    /* The address is a sum of the 64-bit words at these parameter offsets and of other things. One of the words is
     * expected to be a pointer; the first is the likeliest. */
    uint16_t offsets[GMC_POINTER_SOURCES];
    uint16_t offset_count; /* 0 for a variable */
    uint16_t variable;     /* an index among the cubin's variables */
};

enum { GMC_BOUND_SHARED = 0xffff };

/* The accesses that one check covers touch `length` bytes, from `first` bytes after their base register. */
struct gmc_bound_rule {
    int32_t first;
    uint32_t length;
    uint16_t pointer; /* a pointer rule, or GMC_BOUND_SHARED for the block's shared memory */
    /* The check does not test alignment if the pointer rule's first word decides it: then the bound is empty unless
     * that word, under the mask, equals the residue. */
    uint8_t mask, residue;
};

enum { GMC_RANGE_SIZE_BITS = 48 };

/* A block as it is, for the slow path. It takes the place of one gmc_bound. */
struct gmc_range {
    uint64_t start;
    uint64_t size : GMC_RANGE_SIZE_BITS;
    uint64_t lead : GMC_LEAD_BITS; /* if its pointer may be biased: where in the index's `leads` to say so */
    uint64_t led : 1;              /* the pointer's bounds came from there */
};

/* Shared addresses are compared as signed 32-bit numbers, since a base register may point below the window. */
GMC_INLINE struct gmc_bound gmc_bound_shared(uint64_t start, uint64_t size, int32_t first, uint32_t length)
{
    struct gmc_bound bound = {start - first, start - first + size - length};
    return bound;
}

/* Global addresses may be compared as doubles, whose order is that of the integers only while they are positive. */
GMC_INLINE struct gmc_bound gmc_bound_within(uint64_t start, uint64_t size, int32_t first, uint32_t length)
{
    struct gmc_bound empty = {1, 0};
    return size >= length && (int64_t)start >= first ? gmc_bound_shared(start, size, first, length) : empty;
}

/* The offset in the parameters of a place where a tensor map can be; negative if that is before them. A map is aligned
 * in the constant bank, where the parameters start at `param_base`. */
GMC_INLINE int32_t gmc_tensor_slot(unsigned slot, uint32_t param_base)
{
    return (int32_t)(slot * 64 - param_base % 64);
}

GMC_INLINE unsigned gmc_tensor_bounds(unsigned slots)
{
    return (slots + 3) / 4;
}

/* The bounds after the gmc_launch come in these runs:
 *   pointer_count  the gmc_range of the live block that each pointer rule points into, or an empty one;
 *   spare_ranges   the same of other live blocks that any aligned parameter word points into, or zeros;
 *   gmc_tensor_bounds(tensor_slots), which hold a uint32_t for each gmc_tensor_slot(): if a tensor map is there and all
 *                  that it describes lies in one live block, gmc_tensor_box_limit() for it, and else 0;
 *   bound_count    gmc_bound_within() or gmc_bound_shared() for each bound rule. */
struct gmc_kernel_plan {
    uint32_t function;      /* index among the cubin's functions */
    uint32_t launch_offset; /* of the added parameter; 0 with launch_size 0 if the kernel was left as it was */
    uint32_t launch_size;
    uint32_t param_base;
    uint32_t shared_start;  /* first valid offset in shared memory */
    uint32_t shared_static; /* bytes from there to where dynamic shared memory starts */
    uint32_t registers;     /* the original's register count */
    uint32_t stack_size;    /* the original's need for stack; UINT32_MAX if it depends on the run (recursion) */
    uint32_t unchecked;     /* accesses that run unchecked, in the kernel or in functions that it may call */
    uint16_t pointer_count, spare_ranges, bound_count;
    uint16_t tensor_slots;
};
