#include "preload/quarantine.h"

#include "base/memory.h"
#include "preload/locks.h"
#include "preload/session.h"

enum {
    MAX_BLOCKS = 8192,
    SHARE_OF_DEVICE = 128, /* by default it holds this fraction of the GPU's memory */
};

struct held {
    TAILQ_ENTRY(held) queue;
    uint64_t start, bytes;
    const struct context *context;
    enum gmc_block_kind kind;
};

static TAILQ_HEAD(, held) queue = TAILQ_HEAD_INITIALIZER(queue);
static uint64_t count, bytes, limit;

uint64_t quarantine_limit(const struct context *context)
{
    if (!limit)
        limit = settings.quarantine == GMC_AUTOMATIC ? context->memory_bytes / SHARE_OF_DEVICE : settings.quarantine;
    return limit;
}

bool quarantine_accepts(const struct block *block)
{
    const struct context *context = block->context;
    uint32_t kind = block->record.kind;
    if (!context || (kind != GMC_BLOCK_DEVICE && kind != GMC_BLOCK_MANAGED && kind != GMC_BLOCK_PINNED))
        return false;
    return block->end - block->start <= quarantine_limit(context);
}

void quarantine_add(const struct block *block)
{
    struct held *held = xcalloc(1, sizeof *held);
    *held = (struct held){.start = block->start,
                          .bytes = block->end - block->start,
                          .context = block->context,
                          .kind = block->record.kind};
    TAILQ_INSERT_TAIL(&queue, held, queue);
    count++;
    bytes += held->bytes;
}

uint64_t quarantine_device_bytes(CUdevice device)
{
    uint64_t total = 0;
    const struct held *held = NULL;
    TAILQ_FOREACH (held, &queue, queue) {
        if (held->kind == GMC_BLOCK_DEVICE && held->context->device == device)
            total += held->bytes;
    }
    return total;
}

static void let_go(struct held *held)
{
    TAILQ_REMOVE(&queue, held, queue);
    count--;
    bytes -= held->bytes;
    struct block *block = registry_find(LAYER_DRIVER, held->start);
    if (block && block->held)
        registry_release(block);
}

void quarantine_forget(const void *context)
{
    for (struct held *held = TAILQ_FIRST(&queue), *next = NULL; held; held = next) {
        next = TAILQ_NEXT(held, queue);
        if (held->context != context)
            continue;
        let_go(held);
        free(held);
    }
}

uint64_t quarantine_make_room(const struct context *context)
{
    HOLD(LOCK_STATE);
    const struct held *oldest = TAILQ_FIRST(&queue);
    if (!oldest || oldest->context != context || oldest->kind != GMC_BLOCK_DEVICE ||
        (count < MAX_BLOCKS && bytes + oldest->bytes <= limit))
        return 0;
    AUTO_FREE struct held *held = TAILQ_FIRST(&queue);
    let_go(held);
    return held->start;
}

static struct held *take_oldest(bool even_within_limits)
{
    HOLD(LOCK_STATE);
    struct held *held = even_within_limits || count > MAX_BLOCKS || bytes > limit ? TAILQ_FIRST(&queue) : NULL;
    if (held)
        let_go(held);
    return held;
}

static void give_back(bool all)
{
    for (struct held *held = NULL; (held = take_oldest(all)); free(held)) {
        DRIVER_SCOPE(held->context->handle);
        (held->kind == GMC_BLOCK_PINNED ? driver.cuMemFreeHost : driver.cuMemFree_v2)(held->start);
    }
}

void quarantine_trim(void)
{
    give_back(false);
}

void quarantine_drain(void)
{
    give_back(true);
}
