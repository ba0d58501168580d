/* Hooks for virtual memory management. Reserved addresses are invalid until they are mapped, and adjacent mappings are
 * one block if their reservations were meant to be one range. */
#include <sys/param.h>

#include "preload/call.h"
#include "preload/context.h"
#include "preload/journal.h"
#include "preload/registry.h"

static void add_range(enum layer layer, struct block model, uint64_t start, uint64_t end)
{
    model.start = model.record.guard_start = start;
    model.end = model.record.guard_end = end;
    model.record.size = end - start;
    if (start < end)
        registry_add(layer, &model);
}

CUresult on_reserve(struct call *call, CUdeviceptr *ret, size_t size, size_t alignment, CUdeviceptr wanted,
                    unsigned long long flags)
{
    CUresult result = FORWARD(cuMemAddressReserve)(ret, size, alignment, wanted, flags);
    if (result)
        return result;
    struct block model = {.is_pool = true, .record = {.kind = GMC_BLOCK_POOL, .alloc_stack = call_stack(call)}};
    HOLD(LOCK_STATE);
    const struct block *extended =
        *ret == wanted ? registry_find(LAYER_RESERVATION, *ret - 1) ?: registry_find(LAYER_RESERVATION, *ret + size)
                       : NULL;
    model.owner = extended ? extended->owner : (void *)*ret;
    registry_remove_range(LAYER_DRIVER, *ret, *ret + size);
    add_range(LAYER_RESERVATION, model, *ret, *ret + size);
    return result;
}

static void release_if_mapping(struct block *block, void *unused)
{
    (void)unused;
    if (block->record.kind == GMC_BLOCK_MAPPING && !block_is_live(block))
        registry_release(block);
}

/* Returns whether there was one. */
static bool take_reservation(uint64_t start, uint64_t size, struct block *ret)
{
    HOLD(LOCK_STATE);
    struct block *block = registry_find(LAYER_RESERVATION, start);
    if (!block || block->start != start || block->end != start + size)
        return false;
    *ret = *block;
    registry_remove(block);
    registry_each(LAYER_DRIVER, start, start + size, release_if_mapping, NULL);
    return true;
}

CUresult on_address_free(struct call *call, CUdeviceptr start, size_t size)
{
    struct block reservation;
    bool taken = take_reservation(start, size, &reservation);
    CUresult result = FORWARD(cuMemAddressFree)(start, size);
    HOLD(LOCK_STATE);
    if (result && taken)
        add_range(LAYER_RESERVATION, reservation, start, start + size);
    return result;
}

static const struct block *mapping_at(uint64_t address, const void *owner)
{
    const struct block *block = registry_find(LAYER_DRIVER, address);
    return block_is_live(block) && block->record.kind == GMC_BLOCK_MAPPING && block->owner == owner ? block : NULL;
}

CUresult on_map(struct call *call, CUdeviceptr start, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                unsigned long long flags)
{
    context_current();
    CUresult result = FORWARD(cuMemMap)(start, size, offset, handle, flags);
    if (result)
        return result;
    struct block model = {.record = {.kind = GMC_BLOCK_MAPPING, .alloc_stack = call_stack(call)}};
    JOURNAL_COUNT(allocations, 1);
    HOLD(LOCK_STATE);
    const struct block *reservation = registry_find(LAYER_RESERVATION, start);
    model.owner = reservation ? reservation->owner : NULL;
    const struct block *before = mapping_at(start - 1, model.owner), *after = mapping_at(start + size, model.owner);
    model.is_pool = (before && before->is_pool) || (after && after->is_pool);
    model.stream = (before ? before->stream : NULL) ?: after ? after->stream : NULL;
    add_range(LAYER_DRIVER, model, before ? before->start : start, after ? after->end : start + size);
    return result;
}

struct hole {
    uint64_t start, end;
    uint32_t stack;
};

static void cut(struct block *block, void *argument)
{
    const struct hole *hole = argument;
    if (!block_is_live(block) || block->record.kind != GMC_BLOCK_MAPPING)
        return;
    struct block old = *block;
    uint64_t start = MAX(old.start, hole->start), end = MIN(old.end, hole->end);
    registry_remove(block);
    add_range(LAYER_DRIVER, old, old.start, start);
    add_range(LAYER_DRIVER, old, end, old.end);
    add_range(LAYER_DRIVER, old, start, end);
    registry_kill(registry_find(LAYER_DRIVER, start), hole->stack);
}

/* Nobody else can map these addresses, so the block may outlive the driver's call. */
CUresult on_unmap(struct call *call, CUdeviceptr start, size_t size)
{
    CUresult result = FORWARD(cuMemUnmap)(start, size);
    if (result)
        return result;
    struct hole hole = {start, start + size, call_stack(call)};
    HOLD(LOCK_STATE);
    registry_each(LAYER_DRIVER, hole.start, hole.end, cut, &hole);
    return result;
}
