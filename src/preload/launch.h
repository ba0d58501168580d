/* Gives a kernel its added argument, on any of the paths by which it gets its own. The caller holds no lock. */
#pragma once

#include "preload/arguments.h"
#include "preload/call.h"

enum { ATTRIBUTE_DEVICE_UPDATABLE = 13 }; /* older headers lack it */

struct launch_request {
    const void *function; /* a CUfunction or a CUkernel */
    CUstream stream;      /* as call_stream returns it; NULL for a graph node */
    CUcontext context;    /* of a graph node; NULL for the current one */
    unsigned shared_bytes;
    bool cluster;   /* it may run in clusters, whatever the kernel declares */
    bool updatable; /* kernels may change its arguments */
    void **params, **extra;
    const struct gmc_launch *renewed; /* for a node that gets new bounds: what it was given before */
};

enum coverage { COVERAGE_CHECKED, COVERAGE_FILTERED, COVERAGE_UNCHECKED, COVERAGE_COUNT };

struct launch {
    void **params, **extra; /* for the driver */
    struct kernel *kernel;  /* NULL if the driver does not know it */
    bool extended;          /* `arguments` is in use */

    struct call *call;
    struct context *context;
    CUstream stream; /* NULL if it becomes a graph node */
    bool filtered;
    struct arguments arguments;
};

/* The version of a kernel that a graph node would run. `handle` is as a request's `context`. */
struct kernel *launch_kernel(const void *function, CUcontext handle);

/* If this fails, the launch must not reach the driver, and launch_end is not called. */
CUresult launch_begin(struct launch *launch, struct call *call, const struct launch_request *request);
CUresult launch_end(struct launch *launch, CUresult result);

enum coverage launch_coverage(const struct kernel *kernel, bool filtered);
void launch_count(const uint64_t counts[COVERAGE_COUNT]);

/* After work was queued for which waits_note_launch was called. It blocks if the settings say so. */
void launch_submitted(struct call *call, struct context *context, CUstream stream, CUresult result);
