/* A finding: one defect, described once, with its stacks already symbolized. The report groups, suppresses and counts
 * findings, and each writer renders them. Zero or NULL in any field means "not known" or "does not apply". */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "gmemcheck/faults.h"

struct finding_frame {
    const char *function; /* demangled, with its parameters; `module::routine` for Fortran */
    const char *symbol;   /* as the linker knows it, where that differs */
    const char *file;     /* the full path */
    const char *module;   /* path of the executable or library; for device code, of the one that loaded it */
    const char *source;   /* the text of the line. Left NULL, the report reads it from `file` where it needs it */
    uint64_t offset;      /* device: bytes into the function; host: into the module; a script's frame: 0 */
    uint32_t line;
    bool inlined; /* into the next frame */
};

/* Innermost first and complete: the report hides the runtime's frames and picks the user's line for the headline. */
struct finding_stack {
    const struct finding_frame *frames;
    size_t count;
};

enum finding_kind {
    /* An access, by a kernel or, when `api.call` is set, by a copy or memset from the host. */
    FINDING_OUT_OF_BOUNDS,
    FINDING_MISALIGNED,
    FINDING_USE_AFTER_FREE,
    FINDING_USE_BEFORE_ALLOC, /* in stream order */
    FINDING_USE_AFTER_SCOPE,
    FINDING_CROSS_ALLOCATION, /* it landed in `block`, through a pointer into `origin` */

    /* A free of `access.address`, by a kernel or, when `api.call` is set, by the host. */
    FINDING_INVALID_FREE,
    FINDING_DOUBLE_FREE,
    FINDING_MISMATCHED_FREE, /* the wrong function for `block.kind` */

    FINDING_STACK_OVERFLOW, /* `limit`, and `needed` if known */
    FINDING_TRAP,
    FINDING_ASSERT,      /* `detail` is the condition, if known */
    FINDING_EXCEPTION,   /* any other hardware exception: `api.message` names it, as in "illegal instruction" */
    FINDING_GPU_FAILURE, /* `api.error` came though every access was checked and valid; `detail` is NVML's state */
    FINDING_API_ERROR,   /* `api` */
    FINDING_LEAK,        /* `block`. Add one for each block: the report groups them by their allocation stack */
    FINDING_KIND_COUNT,
};

struct finding_access {
    enum gmc_space space;
    enum gmc_access direction;
    uint64_t address;   /* an offset in shared, local and constant memory */
    uint64_t size;      /* 0 if unknown */
    uint32_t alignment; /* that the instruction needs */
    bool host_memory;   /* the address is ordinary host memory, which this GPU cannot reach */
};

/* Kind NONE with a size is the valid window of shared, local or constant memory. */
struct finding_block {
    enum gmc_block_kind kind;
    uint64_t start, size;
    const char *name; /* a variable as declared, such as "tile[32][33]", or the name that an allocator gave */
    struct finding_stack allocated, freed;
};

struct finding_api {
    const char *call;    /* "cuMemcpyHtoD"; the report shows the runtime call that led to it, if the stack has one */
    const char *error;   /* "CUDA_ERROR_INVALID_VALUE" */
    const char *message; /* "invalid argument" */
    uint32_t code;
};

struct finding_counts {
    uint64_t accesses;        /* faulting accesses in the first launch that had any */
    uint64_t lowest, highest; /* their first and last address */
    uint64_t total;           /* faulting accesses, failed calls or leaked blocks over the whole run; 0 counts as 1 */
    uint64_t last_launch;
    uint64_t bytes; /* leaked; the report adds these up itself */
};

struct finding {
    enum finding_kind kind;
    uint32_t process;

    /* Where, on the device. */
    const char *kernel;        /* demangled */
    const char *kernel_symbol; /* mangled */
    struct finding_stack device;
    bool has_thread;
    uint32_t thread[3], block_index[3];
    uint64_t launch; /* its number in the process, from 1 */
    bool graph;      /* the launch is a graph node, so `host` is where the node was added or captured */

    struct finding_stack host; /* of the launch, or of the call in `api` */
    struct finding_api api;

    struct finding_access access;
    struct finding_block block;  /* the nearest allocation, or the one concerned */
    struct finding_block origin; /* the allocation that the pointer led to, if it is known */
    uint32_t argument;           /* the kernel argument that the pointer came from, counted from 1 */
    struct finding_counts counts;

    uint64_t limit;      /* bytes of stack for each thread, or of the device heap */
    uint64_t needed;     /* bytes of stack that the thread wanted */
    bool heap_exhausted; /* a malloc in a kernel had returned NULL; `limit` is the heap's size */
    bool ended_kernel;   /* we ended the kernel, since it could not go on or kept faulting */
    const char *detail;  /* one more line of fact */
};

/* The kind's name in suppressions and machine-readable output, such as "use-after-free". */
const char *finding_kind_name(enum finding_kind kind);
