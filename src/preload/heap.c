#include "preload/heap.h"

#include <stddef.h>

#include "base/memory.h"
#include "gmemcheck/heap.h"
#include "preload/channel.h"
#include "preload/findings.h"

/* Most programs have no such block, and only the start of the table is read for them. */
static CUresult read_table(const struct context *context, struct gmc_heap *ret)
{
    DRIVER_SCOPE(context->handle);
    CUdeviceptr table = context->state + GMC_HEAP_OFFSET;
    CUresult result = driver.cuMemcpyDtoH_v2((uintptr_t)ret, table, offsetof(struct gmc_heap, blocks));
    return result || !ret->highest ? result : driver.cuMemcpyDtoH_v2((uintptr_t)ret, table, sizeof *ret);
}

void heap_take_stock(struct context *context)
{
    AUTO_FREE struct gmc_heap *heap = xcalloc(1, sizeof *heap);
    CUresult result = read_table(context, heap);
    HOLD(LOCK_STATE);
    if (result == CUDA_ERROR_DEINITIALIZED && context->heap_was_read)
        return; /* the runtime releases its context after the driver has shut down */
    if (result)
        channel_failure("cannot look for leaks on the device heap: the driver gave error %d", result);

    context->heap_was_read = true;
    context->heap_blocks.count = 0;
    for (size_t bucket = 0; !result && heap->highest && bucket < GMC_HEAP_BUCKETS; bucket++) {
        for (const struct gmc_heap_block *block = heap->blocks[bucket]; block < heap->blocks[bucket] + GMC_HEAP_WAYS;
             block++) {
            if (block->start && !(block->start & GMC_HEAP_FREED))
                ARRAY_PUSH(context->heap_blocks, {block->start, block->size});
        }
    }
}

void heap_report_leaks(struct context *context)
{
    if (context->failure)
        context->heap_blocks.count = 0; /* the program could not have freed them */
    ARRAY_EACH (span, context->heap_blocks)
        findings_send(
            NULL, (struct gmc_host_finding){
                      .kind = GMC_FINDING_LEAK,
                      .address = span->start,
                      .size = span->size,
                      .block = {.start = span->start, .size = span->size, .died = GMC_NEVER, .kind = GMC_BLOCK_HEAP}});
    free(context->heap_blocks.items);
    context->heap_blocks = (__typeof__(context->heap_blocks)){0};
}
