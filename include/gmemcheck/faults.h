/* Faults as the GPU records them, in memory that the program shares with the gmemcheck command. There is one record
 * for each kernel, instruction, kind and device caller, however many threads and launches repeat it. */
#pragma once

#include "gmemcheck/blocks.h"

enum gmc_space { GMC_SPACE_GLOBAL, GMC_SPACE_SHARED, GMC_SPACE_LOCAL, GMC_SPACE_CONSTANT, GMC_SPACE_GENERIC };
enum gmc_access { GMC_ACCESS_READ, GMC_ACCESS_WRITE, GMC_ACCESS_ATOMIC };

enum gmc_fault_kind {
    GMC_FAULT_NONE,
    GMC_FAULT_OUT_OF_BOUNDS,
    GMC_FAULT_MISALIGNED,
    GMC_FAULT_USE_AFTER_FREE,
    GMC_FAULT_USE_AFTER_SCOPE,
    GMC_FAULT_STACK_OVERFLOW, /* block.size is the limit, and `address` the bytes that the thread wanted */
    GMC_FAULT_TRAP,
    GMC_FAULT_ASSERT,
    GMC_FAULT_INVALID_FREE,
    GMC_FAULT_DOUBLE_FREE,
    GMC_FAULT_CROSS_ALLOCATION, /* the access ran; `block` is where it landed and `origin` where its pointer led */
    GMC_FAULT_UNKNOWN_ADDRESS,  /* the access ran, and the host decides. One record for each 2 MiB of addresses */
    /* These only explain a hardware exception that follows. `address` is the target, or the mask. */
    GMC_FAULT_INVALID_CALL,
    GMC_FAULT_NOT_IN_MASK,
    GMC_FAULT_KINDS,
};

enum gmc_fault_flag {
    GMC_FAULT_ENDED_KERNEL = 1,   /* we trapped, since the kernel could not go on or kept faulting */
    GMC_FAULT_HAS_REGISTERS = 2,  /* `registers` and `stack` are filled in: the function may have callers */
    GMC_FAULT_HEAP_EXHAUSTED = 4, /* a malloc in a kernel had returned NULL */
};

enum {
    GMC_MAX_FAULTS = 2048,
    GMC_FAULT_STACK_WORDS = 256,
    GMC_THREAD_FAULT_LIMIT = 1 << 18, /* faults of one thread at one instruction, after which the kernel ends */
    GMC_NO_POINTER = 0xff,
};

struct gmc_fault {
    uint32_t ready; /* set once everything above `count` is written */
    uint32_t flags; /* enum gmc_fault_flag */
    uint32_t module, kernel, launch_stack, launch_flags;
    uint64_t launch, clock;
    uint32_t function, offset; /* in the original cubin: an index among its functions, and bytes into that section */
    uint8_t kind, space, access;
    uint8_t pointer; /* the kernel's pointer rule that the address was traced to, or GMC_NO_POINTER */
    uint32_t size, alignment;
    uint32_t thread[3], block_index[3];
    uint64_t address; /* an offset in shared, local and constant memory */
    /* The allocation concerned. Kind NONE with a size is the valid window of shared, local or constant memory. */
    struct gmc_block block;
    struct {
        uint64_t start, size;
    } origin; /* the allocation that `pointer` led to, or zeros */

    /* These grow while kernels run. */
    uint64_t count, lowest, highest; /* faulting accesses in the first launch, and their range of addresses */
    uint64_t total, last_launch;     /* over all launches */

    /* For unwinding. Return addresses in both are offsets in the original code, or absolute in relocatable code. */
    uint64_t code_address;                 /* absolute address of the start of `function` */
    uint32_t registers[256];               /* as the faulting instruction saw them */
    uint32_t stack_words;                  /* how much of `stack` is valid */
    uint32_t stack[GMC_FAULT_STACK_WORDS]; /* upwards from R1 */
};

/* Each context has a log of its own, since GPUs share no atomics. */
struct gmc_fault_log {
    uint32_t changed; /* the device sets it after every update; the host may clear it before it reads the records */
    uint32_t lost;    /* set when a proven fault found the log full */
    uint32_t heap_overflowed;                /* see gmc_heap */
    struct gmc_fault faults[GMC_MAX_FAULTS]; /* taken in order, though a later one may become ready first */
};
