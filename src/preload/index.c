#include "preload/index.h"

#include <sys/mman.h>
#include <sys/param.h>

#include "base/memory.h"
#include "preload/channel.h"
#include "preload/memfd.h"

enum {
    INDEX_BYTES = 1 << 30,
    FIRST_PIECE_BYTES = 2 << 20,
    UNIT = 8,
    MAX_LINKS = 1 << 18, /* of one block: 4 TiB of addresses */
};

/* What the host alone knows of a link or a block. It has the same number as the unit that it describes. */
struct shadow {
    uint32_t *holder; /* the bucket or link that points to this link */
    uint32_t next;    /* the entry's next link, or the next free item */
};

/* Freed items wait in line, since a kernel may still be reading them. */
struct free_list {
    uint32_t first, last, count;
    const uint32_t delay, units;
};

struct view {
    CUcontext context;
    char *address;
};

static int index_fd;
static struct gmc_index *shared;
static struct shadow *shadows;
static size_t used_bytes = ROUND_UP(sizeof *shared, 16), pinned_bytes = FIRST_PIECE_BYTES;
static struct free_list free_links = {.delay = 1 << 17, .units = sizeof(struct gmc_link) / UNIT};
static struct free_list free_blocks = {.delay = 1 << 15, .units = sizeof(struct gmc_block) / UNIT};
static ARRAY(struct view) views;

bool index_create(void)
{
    index_fd = memfd_sized("gmemcheck-index", INDEX_BYTES);
    shared = index_fd < 0 ? NULL : memfd_view(index_fd, INDEX_BYTES);
    shadows = xcalloc(pinned_bytes / UNIT, sizeof *shadows);
    return shared;
}

CUresult index_attach(CUcontext context, uint64_t *ret)
{
    char *address = memfd_view(index_fd, INDEX_BYTES);
    if (!address)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = driver.cuMemHostRegister_v2(address, pinned_bytes, CU_MEMHOSTREGISTER_DEVICEMAP);
    if (result) {
        munmap(address, INDEX_BYTES);
        return result;
    }
    ARRAY_PUSH(views, {context, address});
    *ret = (uintptr_t)address;
    return CUDA_SUCCESS;
}

void index_detach(uint64_t address)
{
    ARRAY_EACH (view, views) {
        if ((uintptr_t)view->address != address)
            continue;
        munmap(view->address, INDEX_BYTES);
        *view = views.items[--views.count];
        return;
    }
}

/* Any error but a lack of memory comes from a context that has died, and will read nothing more. */
static bool pin_more(void)
{
    static bool exhausted;
    exhausted |= pinned_bytes == INDEX_BYTES;
    for (size_t i = 0; i < views.count && !exhausted; i++) {
        DRIVER_SCOPE(views.items[i].context);
        CUresult result = driver.cuMemHostRegister_v2(views.items[i].address + pinned_bytes, pinned_bytes,
                                                      CU_MEMHOSTREGISTER_DEVICEMAP);
        exhausted = result == CUDA_ERROR_OUT_OF_MEMORY || result == CUDA_ERROR_OPERATING_SYSTEM;
    }
    if (exhausted)
        return false;
    pinned_bytes *= 2;
    shadows = xreallocarray(shadows, pinned_bytes / UNIT, sizeof *shadows);
    return true;
}

static void *unit_address(uint32_t unit)
{
    return (char *)shared + (size_t)unit * UNIT;
}

/* Returns 0 when there is no room. */
static uint32_t take(struct free_list *list)
{
    if (list->count > list->delay) {
        uint32_t item = list->first;
        list->first = shadows[item].next;
        list->count--;
        /* The next one has long been out of the CPU's cache. */
        __builtin_prefetch(unit_address(list->first), 1);
        __builtin_prefetch(&shadows[list->first], 1);
        return item;
    }
    size_t size = (size_t)list->units * UNIT, start = ROUND_UP(used_bytes, MIN(size, 16));
    if (start + size > pinned_bytes && !pin_more())
        return 0;
    used_bytes = start + size;
    return start / UNIT;
}

static void give(struct free_list *list, uint32_t item)
{
    *(list->count++ ? &shadows[list->last].next : &list->first) = item;
    list->last = item;
}

static bool add_link(struct index_entry *entry, uint32_t *bucket)
{
    uint32_t unit = take(&free_links);
    if (!unit)
        return false;
    struct gmc_link *link = unit_address(unit), value = {*bucket, entry->block};
    __atomic_store(link, &value, __ATOMIC_RELEASE);
    shadows[unit] = (struct shadow){bucket, entry->first_link};
    if (*bucket)
        shadows[*bucket].holder = &link->next;
    __atomic_store_n(bucket, unit, __ATOMIC_RELEASE);
    entry->first_link = unit;
    entry->link_count++;
    return true;
}

static void report_full(void)
{
    static bool reported;
    if (!reported)
        channel_failure("there is no room to track more allocations, so later ones are not checked");
    reported = true;
}

static uint32_t *bucket_of(unsigned level, uint64_t granule)
{
    return &shared->buckets[gmc_index_bucket(level, granule << gmc_index_shift(level))];
}

struct index_entry index_add(const struct gmc_block *block)
{
    unsigned level = gmc_index_level(block->guard_end - block->guard_start), shift = gmc_index_shift(level);
    uint64_t first = block->guard_start >> shift, last = (block->guard_end - 1) >> shift;
    if (last - first >= MAX_LINKS)
        return (struct index_entry){0};

    /* The buckets are scattered, so their cache misses had better overlap. */
    for (uint64_t granule = first; granule <= last; granule++)
        __builtin_prefetch(bucket_of(level, granule), 1);
    struct index_entry entry = {.block = take(&free_blocks)};
    bool room = entry.block;
    if (room)
        *(struct gmc_block *)unit_address(entry.block) = *block;
    for (uint64_t granule = first; room && granule <= last; granule++)
        room = add_link(&entry, bucket_of(level, granule));
    if (!room) {
        index_remove(&entry);
        index_raise_horizon(GMC_NEVER);
        report_full();
    }
    return entry;
}

/* A reader that sees the death must also see when the block was released, and by whom it was freed. */
void index_update(const struct index_entry *entry, const struct gmc_block *block)
{
    if (!entry->block)
        return;
    struct gmc_block *target = unit_address(entry->block);
    target->name = block->name;
    target->free_stack = block->free_stack;
    __atomic_store_n(&target->guard_start, block->guard_start, __ATOMIC_RELAXED);
    __atomic_store_n(&target->released, block->released, __ATOMIC_RELAXED);
    __atomic_store_n(&target->died, block->died, __ATOMIC_RELEASE);
}

void index_remove(struct index_entry *entry)
{
    for (uint32_t unit = entry->first_link; entry->link_count; entry->link_count--) {
        struct shadow shadow = shadows[unit];
        uint32_t next = ((struct gmc_link *)unit_address(unit))->next;
        __atomic_store_n(shadow.holder, next, __ATOMIC_RELEASE);
        if (next)
            shadows[next].holder = shadow.holder;
        give(&free_links, unit);
        unit = shadow.next;
    }
    if (entry->block)
        give(&free_blocks, entry->block);
    *entry = (struct index_entry){0};
}

void index_raise_horizon(uint64_t clock)
{
    if (clock > shared->horizon)
        __atomic_store_n(&shared->horizon, clock, __ATOMIC_SEQ_CST);
}

uint64_t index_horizon(void)
{
    return shared->horizon;
}

bool index_may_be_cached(uint64_t start)
{
    return shared->cached[gmc_cached_slot(start)];
}

struct gmc_lead index_lead(uint32_t slot)
{
    return shared->leads[slot];
}
