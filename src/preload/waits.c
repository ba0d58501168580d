#include "preload/waits.h"

#include <sys/param.h>

#include "preload/call.h"
#include "preload/order.h"
#include "preload/registry.h"

/* What a wait will have covered if it succeeds. */
struct wait {
    struct context *context; /* NULL unless it covers all of this context's launches */
    uint64_t launches;
};

void waits_note_launch(struct context *context, CUstream stream, uint64_t clock)
{
    bool idle = context->oldest_launch == GMC_NEVER;
    stream = order_stream_identity(stream);
    context->only_stream = idle || context->only_stream == stream ? stream : NULL;
    context->oldest_launch = MIN(context->oldest_launch, clock);
    context->launches++;
    context->submitting++;
}

void waits_update_oldest_launch(void)
{
    uint64_t oldest = GMC_NEVER;
    for (const struct context *context = contexts; context; context = context->next)
        oldest = MIN(oldest, context->oldest_launch);
    registry_set_oldest_launch(oldest);
}

/* `stream` is NULL for a wait for the whole context, and `handle` for the current one. */
static struct wait wait_begin(CUcontext handle, CUstream stream)
{
    if (!handle)
        driver.cuCtxGetCurrent(&handle);
    HOLD(LOCK_STATE);
    struct context *context = context_find(handle);
    if (!context || context->submitting || (stream && context->only_stream != order_stream_identity(stream)))
        return (struct wait){0};
    return (struct wait){context, context->launches};
}

static CUresult wait_end(struct wait wait, CUstream stream, CUresult result)
{
    if (result)
        return result;
    if (stream)
        order_host_waited(stream);
    else
        order_settle();
    HOLD(LOCK_STATE);
    struct context *context = wait.context;
    if (context && context->launches == wait.launches && context->oldest_launch != GMC_NEVER) {
        context->oldest_launch = GMC_NEVER;
        context->idle_launches = context->launches;
        context->idle_number = context->last.number;
        waits_update_oldest_launch();
    }
    return result;
}

CUresult waits_synchronize(struct context *context, CUstream stream)
{
    DRIVER_SCOPE(context->handle);
    struct wait wait = wait_begin(context->handle, stream);
    return wait_end(wait, stream, driver.cuStreamSynchronize(stream));
}

CUresult on_synchronize(struct call *call)
{
    struct wait wait = wait_begin(NULL, NULL);
    return wait_end(wait, NULL, FORWARD(cuCtxSynchronize)());
}

CUresult on_synchronize_v2(struct call *call, CUcontext handle)
{
    struct wait wait = wait_begin(handle, NULL);
    return wait_end(wait, NULL, FORWARD(cuCtxSynchronize_v2)(handle));
}

CUresult on_stream_done(struct call *call, CUstream stream)
{
    struct wait wait = wait_begin(NULL, call_stream(call, stream));
    return wait_end(wait, call_stream(call, stream), FORWARD(cuStreamSynchronize)(stream));
}
