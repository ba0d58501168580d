#include "preload/pools.h"

#include <sys/param.h>

#include "preload/capture.h"

static struct block *holder_of(uint64_t start, uint64_t size)
{
    struct block *block = registry_find(LAYER_DRIVER, start);
    if (!block_is_live(block) || block->record.kind == GMC_BLOCK_DRIVER || block->record.kind == GMC_BLOCK_POOL)
        return NULL;
    return block_holds(block, start) && size <= block->start + block->record.size - start ? block : NULL;
}

/* Launches that are already queued still see the whole block as valid. */
bool pools_open_whole(uint64_t address)
{
    struct block *holder = holder_of(address, 1);
    if (holder && !holder->is_pool) {
        struct block model = *holder;
        model.is_pool = true;
        model.history = NULL;
        registry_add(LAYER_DRIVER, &model);
    }
    return holder;
}

/* Keeps the parts of a formerly valid block that lie outside a range. */
static void keep_outside(const struct gmc_block *old, uint64_t start, uint64_t end)
{
    uint64_t old_end = old->start + old->size;
    if (old->start < start)
        pools_add(old->start, start - old->start, start - old->start, old->alloc_stack);
    if (end < old_end)
        pools_add(end, old_end - end, old_end - end, old->alloc_stack);
}

bool pools_open(uint64_t start, uint64_t size)
{
    const struct block *holder = holder_of(start, size);
    if (!holder || !size)
        return false;
    const struct block *outer = holder->is_pool ? registry_find(LAYER_POOLED, start) : holder;
    struct gmc_block old = block_is_live(outer) ? outer->record : (struct gmc_block){.start = start};
    pools_open_whole(start);
    registry_remove_range(LAYER_POOLED, start, start + size);
    keep_outside(&old, start, start + size);
    return true;
}

struct block *pools_add(uint64_t start, uint64_t size, uint64_t occupied, uint32_t stack)
{
    const struct block *pool = holder_of(start, size);
    if (!pool || !pool->is_pool || !size)
        return NULL;
    struct block model = {.start = start, .end = start + MAX(size, occupied), .context = pool->context};
    model.captured = capture_current();
    model.record = (struct gmc_block){.kind = GMC_BLOCK_SUBALLOCATION, .size = size, .alloc_stack = stack};
    return registry_add(LAYER_POOLED, &model);
}

struct block *pools_find(uint64_t start)
{
    struct block *block = registry_find(LAYER_POOLED, start);
    return block_is_live(block) && block->start == start ? block : NULL;
}

void pools_free(struct block *block, uint32_t stack)
{
    if (block->captured || capture_current())
        registry_keep_for_graphs(block);
    else
        registry_kill(block, stack);
}
