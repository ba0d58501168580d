/* What the checks need in each CUDA context. */
#pragma once

#include "base/memory.h"
#include "gmemcheck/faults.h"
#include "preload/driver.h"

struct span {
    uint64_t start, size;
};

struct launch_note {
    uint64_t number;         /* 0 for a graph */
    uint32_t module, kernel; /* module 0 if it has no plan */
    uint32_t name, stack;    /* `name` is a text id, and is there only if it has no plan */
};

/* Launches that are not known to have ended. */
struct suspects {
    uint64_t count;
    bool mixed; /* they may be of different kernels */
    struct launch_note last;
};

/* Never freed, so a pointer to one stays usable without the lock. */
struct context {
    CUcontext handle;
    CUdevice device;
    uint32_t id, sm;
    uint64_t memory_bytes;
    bool pageable; /* the GPU may use ordinary host memory */

    /* Device addresses. `state` is 0 if the context could not be prepared. */
    uint64_t state, index;
    struct gmc_fault_log *log;

    /* The rest is guarded by LOCK_STATE. */
    bool closing, ended;
    bool has_green;       /* it is a primary context, and was reached through a green one */
    bool outlasted;       /* a kernel of it did not end while we waited, so we do not wait again */
    CUresult failure;     /* the sticky error that killed it */
    size_t stack_limit;   /* as the program would see it without us */
    size_t stack_granted; /* the limit that the driver was given on top of it, or 0 */
    struct judgement *judgements;
    ARRAY(const struct gmc_fault *) crossings; /* in the log */
    bool heap_was_read;
    ARRAY(struct span) heap_blocks; /* live when they were last looked for */

    /* Launches that are not known to have ended. */
    uint64_t oldest_launch; /* a clock value, or GMC_NEVER */
    uint64_t launches;
    uint64_t last_number, idle_number; /* of the last launch, and of the last that is known to have ended */
    CUstream only_stream;              /* the stream of them all, or NULL if there are several */
    _Atomic unsigned submitting;
    struct suspects running, running_unchecked;

    struct context *next;
};

/* Each prepares the context when it is first seen, and gives NULL if there is none. The caller holds no lock. */
struct context *context_get(CUcontext handle);
struct context *context_current(void);
struct context *context_of_stream(CUstream stream);

/* A context for the driver's linker when the program has none on such a GPU, or NULL. Making one is slow, so it is kept
 * until the program has its own. */
CUcontext context_borrow(CUdevice device);
void context_return_borrowed(void);

/* For the rest, the caller holds LOCK_STATE. */

/* The list of contexts that have not ended. */
extern struct context *contexts;

struct context *context_find(CUcontext handle);
/* A green context is gone, and its handle may be used again. */
void context_forget_green(void);
void context_unlink(struct context *context);
