#include "preload/waits.h"

#include <sys/param.h>

#include "preload/call.h"
#include "preload/core_dump.h"
#include "preload/order.h"
#include "preload/registry.h"

static void add_suspect(struct suspects *suspects, struct launch_note note)
{
    const struct launch_note *last = &suspects->last;
    bool same = note.number && last->module == note.module && last->kernel == note.kernel && last->name == note.name;
    suspects->mixed = suspects->count++ && (suspects->mixed || !same);
    suspects->last = note;
}

void waits_note_launch(struct context *context, CUstream stream, uint64_t clock, struct launch_note note, bool checked)
{
    bool idle = context->oldest_launch == GMC_NEVER;
    stream = order_stream_identity(stream);
    context->only_stream = idle || context->only_stream == stream ? stream : NULL;
    context->oldest_launch = MIN(context->oldest_launch, clock);
    context->launches++;
    context->submitting++;
    context->last_number = MAX(context->last_number, note.number);
    add_suspect(&context->running, note);
    if (!checked)
        add_suspect(&context->running_unchecked, note);
}

void waits_update_oldest_launch(void)
{
    uint64_t oldest = GMC_NEVER;
    for (const struct context *context = contexts; context; context = context->next)
        oldest = MIN(oldest, context->oldest_launch);
    registry_set_oldest_launch(oldest);
}

struct wait waits_begin(CUcontext handle, CUstream stream)
{
    if (!handle)
        driver.cuCtxGetCurrent(&handle);
    HOLD(LOCK_STATE);
    struct context *context = context_find(handle);
    if (!context || context->submitting || (stream && context->only_stream != order_stream_identity(stream)))
        return (struct wait){0};
    return (struct wait){context, context->launches};
}

CUresult waits_end(struct wait wait, CUstream stream, CUresult result)
{
    result = core_dump_restore(result);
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
        context->idle_number = context->last_number;
        context->running.count = context->running_unchecked.count = 0;
        waits_update_oldest_launch();
    }
    return result;
}

CUresult waits_synchronize(struct context *context, CUstream stream)
{
    DRIVER_SCOPE(context->handle);
    struct wait wait = waits_begin(context->handle, stream);
    return waits_end(wait, stream, driver.cuStreamSynchronize(stream));
}

CUresult on_synchronize(struct call *call)
{
    struct wait wait = waits_begin(NULL, NULL);
    return waits_end(wait, NULL, FORWARD(cuCtxSynchronize)());
}

CUresult on_synchronize_v2(struct call *call, CUcontext handle)
{
    struct wait wait = waits_begin(handle, NULL);
    return waits_end(wait, NULL, FORWARD(cuCtxSynchronize_v2)(handle));
}

CUresult on_stream_done(struct call *call, CUstream stream)
{
    struct wait wait = waits_begin(NULL, call_stream(call, stream));
    return waits_end(wait, call_stream(call, stream), FORWARD(cuStreamSynchronize)(stream));
}
