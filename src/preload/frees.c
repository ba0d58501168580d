/* Hooks that free blocks. A block dies before the driver hears of it, since another thread may be given its address as
 * soon as the driver is done; if the driver refuses, it comes back to life. */
#include "preload/capture.h"
#include "preload/context.h"
#include "preload/findings.h"
#include "preload/journal.h"
#include "preload/order.h"
#include "preload/quarantine.h"
#include "preload/stream_quarantine.h"

#define KIND(name) (1U << GMC_BLOCK_##name)

struct release {
    uint64_t address;
    unsigned kinds;  /* a bit for each kind of block that this function frees */
    CUstream stream; /* as call_stream returns it, or NULL */
    bool in_capture;

    struct gmc_block before;       /* the block at the address, if it has a kind */
    const struct context *context; /* of the stream, if that is known; else of the block */
    bool killed, held, refused;
};

static const char *function_that_frees(enum gmc_block_kind kind)
{
    switch (kind) {
    case GMC_BLOCK_DEVICE:
    case GMC_BLOCK_MANAGED:
        return "cuMemFree";
    case GMC_BLOCK_STREAM_ORDERED:
        return "cuMemFreeAsync";
    case GMC_BLOCK_PINNED:
        return "cuMemFreeHost";
    case GMC_BLOCK_REGISTERED:
        return "cuMemHostUnregister";
    case GMC_BLOCK_MAPPING:
        return "cuMemUnmap";
    case GMC_BLOCK_IMPORTED:
        return "cuIpcCloseMemHandle";
    default:
        return NULL;
    }
}

static void end_block(struct release *release, struct block *block, uint32_t stack)
{
    if (block->captured) {
        block = registry_keep_for_graphs(block);
        block->capture = release->in_capture ? capture_current() : 0;
        return;
    }
    if (release->stream && !release->in_capture)
        order_freed(block, release->stream);
    release->killed = true;
    if (release->stream) {
        block->held = release->context && stream_quarantine_add(block, release->context, release->stream);
    } else {
        release->context = block->context;
        block->held = release->kinds >> block->record.kind & 1 && quarantine_accepts(block);
    }
    release->held = block->held;
    registry_kill(block, stack);
    /* Only its own pool hands out the addresses of a stream-ordered block again, and we see that. */
    if (!block->held && block->record.kind != GMC_BLOCK_STREAM_ORDERED)
        registry_release(block);
}

static void release_begin(struct call *call, struct release *release)
{
    uint32_t stack = call_stack(call);
    HOLD(LOCK_STATE);
    struct block *block = registry_find(LAYER_DRIVER, release->address);
    if (!block || block->record.kind == GMC_BLOCK_DRIVER || block->record.kind == GMC_BLOCK_POOL)
        return;
    release->before = block->record;
    if (!block_is_live(block))
        release->refused = block->record.released == GMC_NEVER && block->record.kind != GMC_BLOCK_MAPPING;
    else if (block->start != release->address)
        return;
    else if (block->extra_opens)
        block->extra_opens--;
    else if (block->record.kind != GMC_BLOCK_MAPPING && block->record.kind != GMC_BLOCK_VARIABLE)
        end_block(release, block, stack);
}

/* Freeing waits for the GPU, so holding a block back must too. An explicit wait is cheapest, but it would break another
 * thread's capture where a free does not. Freeing a stand-in has just the effects of the real thing. */
static CUresult wait_as_free_does(const struct context *context)
{
    CUcontext current = NULL;
    bool pushed =
        !driver.cuCtxGetCurrent(&current) && current != context->handle && !driver.cuCtxPushCurrent_v2(context->handle);
    CUdeviceptr stand_in = capture_current() ? 0 : quarantine_make_room(context);
    CUresult result = CUDA_SUCCESS;
    if (stand_in)
        result = driver.cuMemFree_v2(stand_in);
    else if (capture_ever_began())
        result = driver.cuMemAlloc_v2(&stand_in, 1) ?: driver.cuMemFree_v2(stand_in);
    else
        result = driver.cuCtxSynchronize();
    if (pushed)
        driver.cuCtxPopCurrent_v2(&current);
    return result;
}

static struct block *dying_block(const struct release *release)
{
    struct block *block = registry_find(LAYER_DRIVER, release->address);
    return block && !block_is_live(block) && block->record.born == release->before.born ? block : NULL;
}

/* Returns false if the block must go to the driver after all. */
static bool hold_back(struct release *release)
{
    bool covered = !release->context->submitting; /* the wait is for every launch that has its arguments */
    bool waited = !wait_as_free_does(release->context);
    HOLD(LOCK_STATE);
    struct block *block = dying_block(release);
    if (block && waited && covered && !contexts->next)
        registry_outlived_launches(block);
    if (block && waited)
        quarantine_add(block);
    else if (block)
        registry_release(block);
    return waited;
}

static void report_refusal(struct call *call, const struct release *release, CUresult result)
{
    const struct gmc_block *block = &release->before;
    const char *right_function = function_that_frees(block->kind);
    bool at_start = block->kind && block->start == release->address, is_live = block->died == GMC_NEVER;
    if (at_start && is_live && release->kinds >> block->kind & 1)
        return; /* nothing is wrong with the pointer */
    struct gmc_host_finding finding = findings_of_result(GMC_FINDING_INVALID_FREE, result);
    finding.address = release->address;
    finding.block = *block;
    if (at_start && !is_live) {
        finding.kind = GMC_FINDING_DOUBLE_FREE;
    } else if (at_start && right_function) {
        finding.kind = GMC_FINDING_WRONG_FREE;
        finding.detail = journal_text(right_function);
    }
    findings_send(call, finding);
    call->explained = true;
}

static void undo(const struct release *release)
{
    HOLD(LOCK_STATE);
    struct block *block = dying_block(release);
    if (block)
        registry_revive(block);
}

static CUresult forward(struct call *call, const struct release *release, CUstream stream)
{
    return release->stream ? FORWARD(cuMemFreeAsync)(release->address, stream)
                           : FORWARD(cuMemFree_v2)(release->address);
}

static CUresult release_block(struct call *call, struct release *release, CUstream stream)
{
    if (!release->address)
        return forward(call, release, stream);
    release_begin(call, release);
    CUresult result = CUDA_ERROR_INVALID_VALUE;
    if (release->held && release->stream) {
        stream_quarantine_trim(release->context, release->stream);
        result = CUDA_SUCCESS;
    } else if (release->held && hold_back(release)) {
        quarantine_trim();
        result = CUDA_SUCCESS;
    } else if (!release->refused) {
        result = forward(call, release, stream);
    }
    if (!result && !release->stream)
        order_settle();
    if (result && release->killed)
        undo(release);
    /* Libraries unregister host memory without knowing whether it was registered. */
    bool bad_pointer = result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
    bool was_ours = release->before.kind && release->before.kind != GMC_BLOCK_REGISTERED;
    if (bad_pointer && (call->traits & REPORTED || was_ours))
        report_refusal(call, release, result);
    return result;
}

CUresult on_free(struct call *call, CUdeviceptr address)
{
    unsigned kinds = KIND(DEVICE) | KIND(MANAGED) | KIND(STREAM_ORDERED) | KIND(IMPORTED);
    return release_block(call, &(struct release){.address = address, .kinds = kinds}, NULL);
}

CUresult on_free_host(struct call *call, CUdeviceptr address)
{
    return release_block(call, &(struct release){.address = address, .kinds = KIND(PINNED)}, NULL);
}

CUresult on_free_async(struct call *call, CUdeviceptr address, CUstream stream)
{
    struct release release = {.address = address,
                              .kinds = KIND(DEVICE) | KIND(STREAM_ORDERED) | KIND(IMPORTED),
                              .stream = call_stream(call, stream),
                              .in_capture = capture_includes(call_stream(call, stream))};
    CUcontext handle = NULL;
    if (!driver.cuStreamGetCtx(release.stream, &handle))
        release.context = context_get(handle);
    return release_block(call, &release, stream);
}

CUresult on_host_unregister(struct call *call, CUdeviceptr address)
{
    return release_block(call, &(struct release){.address = address, .kinds = KIND(REGISTERED)}, NULL);
}

CUresult on_ipc_close(struct call *call, CUdeviceptr address)
{
    return release_block(call, &(struct release){.address = address, .kinds = KIND(IMPORTED)}, NULL);
}

static void release_if_pooled(struct block *block, void *unused)
{
    (void)unused;
    if (block->record.kind == GMC_BLOCK_STREAM_ORDERED && !block_is_live(block))
        registry_release(block);
}

/* The pool's addresses may now go to anything. */
CUresult on_pool_destroy(struct call *call, CUmemoryPool pool)
{
    CUresult result = FORWARD(cuMemPoolDestroy)(pool);
    HOLD(LOCK_STATE);
    if (!result)
        registry_each(LAYER_DRIVER, 0, UINT64_MAX, release_if_pooled, NULL);
    return result;
}
