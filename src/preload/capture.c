#include "preload/capture.h"

#include <stdatomic.h>

#include "preload/call.h"
#include "preload/stream_quarantine.h"
#include "preload/torch.h"

/* One that the driver has open. */
struct capture {
    CUstream stream;
    const struct context *context;
    CUcontext handle;   /* that was current, and so says which per-thread stream is meant */
    const void *thread; /* that began it, or NULL if that has ended */
    bool relaxed;       /* any thread may end it */
    enum { BEGINNING, ACTIVE, ABANDONED } state;
};

static ARRAY(struct capture) captures;
static _Atomic uint64_t open_count, generation;
static _Thread_local char this_thread;
static pthread_key_t exit_key;

static bool is_reachable(const struct capture *capture)
{
    CUcontext handle = NULL;
    return capture->stream != CU_STREAM_PER_THREAD ||
           (capture->thread == &this_thread && !driver.cuCtxGetCurrent(&handle) && handle == capture->handle);
}

static void drop(struct capture *capture)
{
    *capture = captures.items[--captures.count];
    open_count = captures.count;
}

/* Any call can invalidate a capture, hooked or not, and a failed attempt to end one may or may not end it. */
static void refresh(struct capture *capture)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    CUresult result = is_reachable(capture) ? driver.cuStreamIsCapturing(capture->stream, &status) : CUDA_SUCCESS;
    if (result == CUDA_ERROR_CONTEXT_IS_DESTROYED || (!result && status == CU_STREAM_CAPTURE_STATUS_NONE))
        drop(capture);
    else if (!result && status == CU_STREAM_CAPTURE_STATUS_INVALIDATED)
        capture->state = ABANDONED;
}

/* `context` may be NULL, for any. */
static bool any_current(const struct context *context)
{
    for (size_t i = captures.count; i-- > 0;) {
        if (captures.items[i].state == ACTIVE)
            refresh(&captures.items[i]);
    }
    ARRAY_EACH (capture, captures) {
        if (capture->state != ABANDONED && (!context || capture->context == context))
            return true;
    }
    return false;
}

bool capture_current_in(const struct context *context)
{
    HOLD(LOCK_CAPTURE);
    return any_current(context);
}

uint64_t capture_current(void)
{
    return open_count && capture_current_in(NULL) ? generation : 0;
}

bool capture_ever_began(void)
{
    return generation;
}

bool capture_includes(CUstream stream)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    return open_count && stream != CU_STREAM_LEGACY && !driver.cuStreamIsCapturing(stream, &status) &&
           status != CU_STREAM_CAPTURE_STATUS_NONE;
}

void capture_give_up(const struct context *context, bool all)
{
    HOLD(LOCK_CAPTURE);
    ARRAY_EACH (capture, captures) {
        bool is_anothers = capture->state != ABANDONED && capture->thread && capture->thread != &this_thread;
        if (capture->context != context || (is_anothers && !all))
            continue;
        CUgraph graph = NULL; /* it may be the program's own, so it is not destroyed */
        if (is_reachable(capture))
            driver.cuStreamEndCapture(capture->stream, &graph);
        capture->state = ABANDONED;
    }
}

void capture_forget(const struct context *context, CUstream stream)
{
    HOLD(LOCK_CAPTURE);
    for (size_t i = captures.count; i-- > 0;) {
        if (captures.items[i].context == context || captures.items[i].stream == stream)
            drop(&captures.items[i]);
    }
}

static void after_thread(void *thread)
{
    HOLD(LOCK_CAPTURE);
    for (size_t i = captures.count; i-- > 0;) {
        struct capture *capture = &captures.items[i];
        if (capture->thread != thread)
            continue;
        capture->thread = NULL;
        if (capture->stream == CU_STREAM_PER_THREAD)
            drop(capture);
        else if (!capture->relaxed)
            capture->state = ABANDONED;
    }
}

/* This comes before the driver's call, since other threads must keep out of its way from the moment that it begins. */
static void announce(CUstream stream, CUstreamCaptureMode mode)
{
    struct capture capture = {stream, context_of_stream(stream), .thread = &this_thread,
                              .relaxed = mode == CU_STREAM_CAPTURE_MODE_RELAXED};
    if (!capture.context)
        return; /* the driver will refuse */
    driver.cuCtxGetCurrent(&capture.handle);
    stream_quarantine_flush(NULL, NULL);
    if (stream != CU_STREAM_LEGACY)
        torch_capture_begins(stream);
    HOLD(LOCK_CAPTURE);
    static bool has_key;
    has_key = has_key || !pthread_key_create(&exit_key, after_thread);
    if (has_key)
        pthread_setspecific(exit_key, &this_thread);
    if (!any_current(NULL))
        generation++;
    ARRAY_PUSH(captures, capture);
    open_count = captures.count;
}

static CUresult confirm(CUresult result)
{
    HOLD(LOCK_CAPTURE);
    ARRAY_EACH (capture, captures) {
        if (capture->thread != &this_thread || capture->state != BEGINNING)
            continue;
        capture->state = ACTIVE;
        if (result)
            drop(capture);
        break;
    }
    return result;
}

/* This version has no mode, so the one that assumes least stands in. */
CUresult on_begin_capture(struct call *call, CUstream stream)
{
    announce(call_stream(call, stream), CU_STREAM_CAPTURE_MODE_RELAXED);
    return confirm(FORWARD(cuStreamBeginCapture)(stream));
}

CUresult on_begin_capture_v2(struct call *call, CUstream stream, CUstreamCaptureMode mode)
{
    announce(call_stream(call, stream), mode);
    return confirm(FORWARD(cuStreamBeginCapture_v2)(stream, mode));
}

CUresult on_begin_capture_to_graph(struct call *call, CUstream stream, CUgraph graph, const CUgraphNode *dependencies,
                                   const void *edges, size_t count, CUstreamCaptureMode mode)
{
    announce(call_stream(call, stream), mode);
    return confirm(FORWARD(cuStreamBeginCaptureToGraph)(stream, graph, dependencies, edges, count, mode));
}

CUresult on_end_capture(struct call *call, CUstream stream, CUgraph *ret)
{
    CUresult result = FORWARD(cuStreamEndCapture)(stream, ret);
    HOLD(LOCK_CAPTURE);
    for (size_t i = captures.count; i-- > 0;) {
        if (captures.items[i].stream == call_stream(call, stream) && captures.items[i].state != BEGINNING)
            refresh(&captures.items[i]);
    }
    return result;
}
