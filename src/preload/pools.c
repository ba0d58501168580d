#include "preload/pools.h"

#include <sys/param.h>

#include "preload/capture.h"
#include "preload/order.h"

static const char remainder_mark;

static struct block *holder_of(uint64_t start, uint64_t size)
{
    struct block *block = registry_find(LAYER_DRIVER, start);
    if (!block_is_live(block) || block->record.kind == GMC_BLOCK_DRIVER || block->record.kind == GMC_BLOCK_POOL)
        return NULL;
    return block_holds(block, start) && size <= block->start + block->record.size - start ? block : NULL;
}

/* Launches that are already queued still see the block as it was. */
static struct block *replace_holder(const struct block *holder, bool is_pool)
{
    struct block model = *holder;
    model.is_pool = is_pool;
    model.history = NULL;
    return registry_add(LAYER_DRIVER, &model);
}

struct block *pools_open_whole(uint64_t address)
{
    struct block *holder = holder_of(address, 1);
    return holder && !holder->is_pool ? replace_holder(holder, true) : holder;
}

/* Stands for a part of a block that no allocator manages. */
static void add_remainder(uint64_t start, uint64_t end, uint32_t stack)
{
    struct block *block = start < end ? pools_add(start, end - start, 0, stack) : NULL;
    if (block)
        block->owner = &remainder_mark;
}

static const struct block *remainder_at(const struct block *holder, uint64_t address)
{
    const struct block *block = block_holds(holder, address) ? registry_find(LAYER_POOLED, address) : NULL;
    return block_is_live(block) && block->owner == &remainder_mark ? block : NULL;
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
    add_remainder(old.start, start, old.alloc_stack);
    add_remainder(start + size, old.start + old.size, old.alloc_stack);
    return true;
}

void pools_close(uint64_t start, uint64_t size)
{
    const struct block *holder = size ? holder_of(start, size) : NULL;
    if (!holder || !holder->is_pool)
        return;
    const struct block *before = remainder_at(holder, start - 1), *after = remainder_at(holder, start + size);
    uint64_t end = after ? after->end : start + size;
    start = before ? before->start : start;
    if (end - start == holder->record.size)
        replace_holder(holder, false);
    else
        add_remainder(start, end, holder->record.alloc_stack);
}

struct block *pools_add(uint64_t start, uint64_t size, uint64_t occupied, uint32_t stack)
{
    const struct block *pool = holder_of(start, size);
    if (!pool || !pool->is_pool || !size)
        return NULL;
    struct block model = {.start = start, .end = start + MAX(size, occupied), .context = pool->context};
    model.captured = capture_current();
    model.record = (struct gmc_block){
        .kind = GMC_BLOCK_SUBALLOCATION, .size = size, .alloc_stack = stack, .stream = order_stream_tag(pool->stream)};
    return registry_add(LAYER_POOLED, &model);
}

bool pools_reuse(uint64_t start, uint64_t size, uint64_t occupied, uint32_t stack)
{
    struct block *block = registry_find(LAYER_POOLED, start);
    bool alike = block && block->start == start && block->end == start + occupied && block->record.size == size;
    if (!alike || block_is_live(block) || block->record.released != GMC_NEVER || block->leakable || capture_current())
        return false;
    registry_reuse(block, stack);
    return true;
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
