/* One call of a hooked driver function, and the handlers that hooks.def names. */
#pragma once

#include "preload/driver.h"
#include "preload/locks.h"

enum trait {
    ALWAYS = 1 << 0,        /* the handler runs before the session starts, too */
    PER_THREAD = 1 << 1,    /* stream 0 is the per-thread default stream */
    REPORTED = 1 << 2,      /* programs do not probe with it, so a failure is an error */
    WAITS = 1 << 3,         /* on success, some work on the GPU is known to have ended */
    ORDERS = 1 << 4,        /* it orders streams in a way that we do not follow */
    NEEDS_MEMORY = 1 << 5,  /* when memory runs out, it is tried again without quarantine and padding */
    PROGRESSES = 1 << 6,    /* its success shows that the program recovered from an earlier failure */
    LOADS_CODE = 1 << 7,    /* runtimes probe with it, but a failure may be why no kernel ran */
    FIRST_VERSION = 1 << 8, /* it takes a CUDA_KERNEL_NODE_PARAMS_v1 */
    SETS_16 = 1 << 9,       /* the width of a memset's elements, if it is not 8 bits */
    SETS_32 = 1 << 10,
    RUNS_CODE = 1 << 11,
    EMPTIES_POOLS = 1 << 12, /* stream-ordered blocks in quarantine would get in its way */
    WRITES_VALUE = 1 << 13,  /* a stream memory operation that is not a wait */

    ALLOCATES = REPORTED | NEEDS_MEMORY | PROGRESSES,
    LAUNCHES = REPORTED | NEEDS_MEMORY | PROGRESSES | RUNS_CODE,
    LOADS = LOADS_CODE | NEEDS_MEMORY,
};

struct call {
    const char *symbol;
    void *real;
    unsigned traits;
    int saved_errno;
    uint32_t stack; /* use call_stack */
    bool frugal;    /* this is the second try, after memory ran out */
    bool explained; /* a finding already says why it failed */
};

/* The driver's own version of the function being called, with the type of `symbol`. */
#define FORWARD(symbol) ((__typeof__(driver.symbol))call->real)

/* Returns false if the call should go straight to the driver. Otherwise call_end follows. */
bool call_begin(struct call *call);
bool call_should_retry(struct call *call, CUresult result);
CUresult call_end(struct call *call, CUresult result);

/* The host stack, captured at the first request. Call it before taking a lock. */
uint32_t call_stack(struct call *call);

/* Replaces stream 0 with the default stream that it stands for in this call. */
CUstream call_stream(const struct call *call, CUstream stream);

/* For code that is entered other than through a driver hook: until the scope ends errno is kept, and the thread counts
 * as inside the library. */
int call_scope_begin(void);
void call_scope_end(const int *saved_errno);
#define CALL_SCOPE() __attribute__((cleanup(call_scope_end), unused)) int call_scope = call_scope_begin()
bool call_in_progress(void);

#define EXPORT __attribute__((visibility("default")))

#define CALL(...)
#define WATCH(...)
#define HOOK(symbol, handler, traits, ...) CUresult handler(struct call *__VA_OPT__(, ) __VA_ARGS__);
#include "preload/hooks.def" // NOLINT(readability-redundant-declaration): symbols share handlers
