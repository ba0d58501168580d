#include "preload/teardown.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"
#include "preload/call.h"
#include "preload/capture.h"
#include "preload/channel.h"
#include "preload/context.h"
#include "preload/core_dump.h"
#include "preload/errors.h"
#include "preload/findings.h"
#include "preload/heap.h"
#include "preload/journal.h"
#include "preload/map.h"
#include "preload/modules.h"
#include "preload/quarantine.h"
#include "preload/session.h"
#include "preload/stream_quarantine.h"
#include "preload/verdicts.h"
#include "preload/waits.h"

/* A kernel that waits for the host would never end, so the wait has a limit. */
enum { DRAIN_POLL_MICROSECONDS = 200, DRAIN_SECONDS = 10 };

struct primary {
    CUcontext handle;
    int references;
};

static struct map primaries; /* by device */

static bool has_run_kernels(const struct context *context)
{
    HOLD(LOCK_STATE);
    return context->launches && !context->failure && !context->ended && !context->outlasted &&
           !capture_current_in(context);
}

static bool has_queued_launches(const struct context *context)
{
    HOLD(LOCK_STATE);
    return context->oldest_launch != GMC_NEVER;
}

static CUresult poll_event(CUevent event)
{
    CUresult result = driver.cuEventQuery(event);
    for (int i = 0; result == CUDA_ERROR_NOT_READY && i < DRAIN_SECONDS * 1000000 / DRAIN_POLL_MICROSECONDS; i++) {
        usleep(DRAIN_POLL_MICROSECONDS);
        result = driver.cuEventQuery(event);
    }
    return result;
}

/* Drivers before CUDA 12.5 cannot record a whole context, and none can while it has a capture that no thread can end.
 * The legacy stream at least follows all blocking streams. */
static CUresult record_all_work(const struct context *context, CUevent event)
{
    CUresult result = driver.cuCtxRecordEvent(context->handle, event);
    bool refused = result == CUDA_ERROR_NOT_SUPPORTED || result == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    return refused ? driver.cuEventRecord(event, CU_STREAM_LEGACY) : result;
}

static void await_kernels(struct context *context)
{
    DRIVER_SCOPE(context->handle);
    CUevent event = NULL;
    CUresult result = driver.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING)
                          ?: record_all_work(context, event) ?: core_dump_restore(poll_event(event));
    context->outlasted = result == CUDA_ERROR_NOT_READY;
    if (context->outlasted)
        channel_notice("a kernel was still running %d seconds after the program had finished with its context",
                       DRAIN_SECONDS);
    errors_note_sticky(context, NULL, result);
    if (event)
        driver.cuEventDestroy_v2(event);
    verdicts_update();
}

static void drain(struct context *context)
{
    if (context)
        stream_quarantine_flush(context, NULL);
    if (context && has_run_kernels(context) && has_queued_launches(context))
        await_kernels(context);
    if (context && has_run_kernels(context) && context->state && session_wants(GMC_SETTING_LEAK_CHECK))
        heap_take_stock(context);
}

/* The driver may give the addresses of its blocks to another thread before the call that ends it has returned, so the
 * quarantine must not free them any more. */
static void drain_for_good(struct context *context)
{
    capture_give_up(context, true);
    drain(context);
    HOLD(LOCK_STATE);
    quarantine_forget(context);
}

/* Goes by id, since the list may change between calls. */
static struct context *next_context(uint32_t after_id)
{
    HOLD(LOCK_STATE);
    struct context *found = NULL;
    for (struct context *context = contexts; context && context->id > after_id; context = context->next)
        found = context;
    return found;
}

void teardown_drain_all(void)
{
    for (struct context *context = next_context(0); context; context = next_context(context->id)) {
        capture_give_up(context, false);
        drain(context);
    }
    verdicts_update();
}

static void report_leak(struct block *block, void *context)
{
    const struct context *owner = block->context;
    if (!session_wants(GMC_SETTING_LEAK_CHECK) || !block_is_live(block) || !block->leakable || block->is_pool ||
        (context && owner != context))
        return;
    if (owner && owner->failure)
        return; /* the program could not have freed it */
    findings_send(NULL, (struct gmc_host_finding){.kind = GMC_FINDING_LEAK,
                                                  .address = block->start,
                                                  .size = block->record.size,
                                                  .block = block->record});
    block->leakable = false;
}

static void report_leaks(struct context *context)
{
    registry_each(LAYER_POOLED, 0, UINT64_MAX, report_leak, context);
    registry_each(LAYER_DRIVER, 0, UINT64_MAX, report_leak, context);
    modules_report_leaks(context);
    for (struct context *each = contexts; each; each = each->next) {
        if (!context || each == context)
            heap_report_leaks(each);
    }
}

void teardown_report_all(bool hurried)
{
    if (!session_wants(GMC_SETTING_LEAK_CHECK) && !session_wants(GMC_SETTING_MODULE_LEAKS))
        return;
    pthread_mutex_t *state = hurried ? lock_acquire_soon(LOCK_STATE) : lock_acquire(LOCK_STATE);
    if (!state)
        return;
    report_leaks(NULL);
    journal->leaks_reported = true;
    lock_release_indirect(&state);
}

static void end_block(struct block *block, void *context)
{
    bool freed_to_pool = block->record.kind == GMC_BLOCK_STREAM_ORDERED && !block_is_live(block);
    if (block->context != context && !freed_to_pool)
        return;
    if (block_is_live(block))
        registry_kill(block, 0);
    registry_release(block);
}

static void end_context(struct context *context)
{
    capture_forget(context, NULL);
    verdicts_end(context);
    report_leaks(context);
    quarantine_forget(context);
    registry_each(LAYER_DRIVER, 0, UINT64_MAX, end_block, context);
    modules_end_context(context);
    index_detach(context->index);
    context_unlink(context);
    waits_update_oldest_launch();
    if (!context->log)
        return;
    channel_send(&(struct gmc_request){.kind = GMC_REQUEST_LOG_END, .log.id = context->id}, -1);
    channel_flush();
    munmap(context->log, sizeof *context->log);
}

static struct context *known_context(CUcontext handle)
{
    HOLD(LOCK_STATE);
    return context_find(handle);
}

static void end_if_known(struct context *context)
{
    HOLD(LOCK_STATE);
    if (context && !context->ended)
        end_context(context);
}

/* Another thread may be given the same handle as soon as the driver has destroyed this context. So the handle is taken
 * from it first, while its views of the index and the log stay for as long as its kernels may run. */
static void set_handle_usable(struct context *context, bool usable)
{
    HOLD(LOCK_STATE);
    if (context)
        context->closing = !usable;
}

CUresult on_context_destroy(struct call *call, CUcontext handle)
{
    struct context *context = known_context(handle);
    drain_for_good(context);
    set_handle_usable(context, false);
    CUresult result = FORWARD(cuCtxDestroy_v2)(handle);
    if (result)
        set_handle_usable(context, true);
    else
        end_if_known(context);
    return result;
}

CUresult on_context_detach(struct call *call, CUcontext handle)
{
    struct context *context = known_context(handle);
    drain(context);
    CUresult result = FORWARD(cuCtxDetach)(handle);
    CUcontext current = NULL;
    if (!result && !driver.cuCtxGetCurrent(&current) && current != handle)
        end_if_known(context);
    return result;
}

static struct primary *primary_of(CUdevice device)
{
    const void *key = (void *)(intptr_t)device;
    if (!map_get(&primaries, key))
        map_put(&primaries, key, xcalloc(1, sizeof(struct primary)));
    return map_get(&primaries, key);
}

CUresult on_primary_retain(struct call *call, CUcontext *ret, CUdevice device)
{
    CUresult result = FORWARD(cuDevicePrimaryCtxRetain)(ret, device);
    HOLD(LOCK_STATE);
    if (!result) {
        primary_of(device)->handle = *ret;
        primary_of(device)->references++;
    }
    return result;
}

static struct primary change_references(CUdevice device, int change)
{
    HOLD(LOCK_STATE);
    primary_of(device)->references += change;
    return *primary_of(device);
}

static bool primary_is_gone(CUdevice device)
{
    unsigned flags = 0;
    int active = 1;
    return !driver.cuDevicePrimaryCtxGetState(device, &flags, &active) && !active;
}

static bool has_green(const struct context *context)
{
    HOLD(LOCK_STATE);
    return context->has_green;
}

CUresult on_primary_release(struct call *call, CUdevice device)
{
    context_return_borrowed();
    struct primary primary = change_references(device, -1);
    struct context *context = primary.references <= 0 ? known_context(primary.handle) : NULL;
    if (context && !has_green(context))
        capture_give_up(context, true);
    drain(context);
    CUresult result = FORWARD(cuDevicePrimaryCtxRelease_v2)(device);
    if (result)
        change_references(device, +1);
    else if (primary_is_gone(device))
        end_if_known(known_context(primary.handle));
    return result;
}

CUresult on_primary_reset(struct call *call, CUdevice device)
{
    CUcontext handle = change_references(device, 0).handle;
    drain_for_good(known_context(handle));
    CUresult result = FORWARD(cuDevicePrimaryCtxReset_v2)(device);
    if (!result)
        end_if_known(known_context(handle));
    return result;
}

static bool is_primary(const struct context *context)
{
    HOLD(LOCK_STATE);
    return context->has_green || primary_of(context->device)->handle == context->handle;
}

/* A green context holds a reference to its primary context, which may be the last. */
CUresult on_green_destroy(struct call *call, void *green)
{
    CUresult result = FORWARD(cuGreenCtxDestroy)(green);
    for (struct context *context = next_context(0); context; context = next_context(context->id)) {
        if (is_primary(context) && primary_is_gone(context->device))
            end_if_known(context);
    }
    HOLD(LOCK_STATE);
    context_forget_green();
    return result;
}
