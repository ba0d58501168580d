#include "preload/registry.h"

#include <string.h>
#include <sys/param.h>

#include "base/memory.h"

enum {
    MAX_DEAD = 1 << 15,     /* freed blocks whose addresses have not been reused */
    MAX_RETIRED = 1 << 14,  /* blocks that only queued launches need */
    MAX_QUEUE_DEPTH = 2048, /* launches; the driver makes the host wait before it is further ahead than this */
    NEARBY = 1 << 20,       /* how far outside every block a pointer may still be of interest */
    START_BITS = 14,
    REGION_SHIFT = 21,
    REGIONS = 1 << 16,
};

struct queue {
    TAILQ_HEAD(, block) blocks;
    size_t count;
};

static int compare(const struct block *a, const struct block *b)
{
    return (a->start > b->start) - (a->start < b->start);
}

RB_HEAD(tree, block);
RB_PROTOTYPE(tree, block, node, compare)
RB_GENERATE(tree, block, node, compare) // NOLINT: the library's own code

static struct tree layers[LAYER_COUNT];
/* Most pointers are to the start of a block, and a search of a tree that is not in the CPU's cache takes a microsecond.
 * This has one of the blocks with each hash of a start. */
static struct block *by_start[1 << START_BITS];
static struct queue dead = {TAILQ_HEAD_INITIALIZER(dead.blocks), 0};
static struct queue retired = {TAILQ_HEAD_INITIALIZER(retired.blocks), 0};
static uint64_t now, last_free, launches, oldest_launch = GMC_NEVER;
static uint64_t lowest = UINT64_MAX, highest, live_bytes, padding_cost;
static uint32_t last_epoch, launch_epoch;
static uint64_t epoch_began, deaths; /* the clock when launch_epoch began, and the deaths since that must end it */
/* A bit for each region that has had a block nearby. Host pointers lie among the blocks, and arguments are full of
 * them. */
static uint64_t used_regions[REGIONS / 64];

static struct block **start_slot(enum layer layer, uint64_t start)
{
    return &by_start[(start + layer) * 0x9e3779b97f4a7c15 >> (64 - START_BITS)];
}

static void link_block(enum layer layer, struct block *block)
{
    block->layer = layer;
    RB_INSERT(tree, &layers[layer], block);
    *start_slot(layer, block->start) = block;
}

static void unlink_block(struct block *block)
{
    struct block **slot = start_slot(block->layer, block->start);
    if (*slot == block)
        *slot = NULL;
    RB_REMOVE(tree, &layers[block->layer], block);
}

/* Unlike calloc, malloc takes no lock. */
static struct block *copy_of(const struct block *model)
{
    return memcpy(xreallocarray(NULL, 1, sizeof *model), model, sizeof *model);
}

static void enqueue(struct queue *queue, struct block *block)
{
    TAILQ_INSERT_TAIL(&queue->blocks, block, queue);
    queue->count++;
    block->queued = true;
}

static void dequeue(struct queue *queue, struct block *block)
{
    if (!block->queued)
        return;
    TAILQ_REMOVE(&queue->blocks, block, queue);
    queue->count--;
    block->queued = false;
}

/* Dead blocks lengthen the chains that the GPU walks, so they go as soon as no launch is likely to need them. */
static void forget_retired(void)
{
    for (struct block *block = NULL; (block = TAILQ_FIRST(&retired.blocks));) {
        if (block->record.released > oldest_launch) {
            if (retired.count <= MAX_RETIRED && launches - block->retired_at <= MAX_QUEUE_DEPTH)
                return;
            index_raise_horizon(block->record.died);
        }
        dequeue(&retired, block);
        index_remove(&block->entry);
        free(block->history);
        free(block);
    }
}

struct block *registry_before(enum layer layer, uint64_t address)
{
    if (RB_EMPTY(&layers[layer]))
        return NULL;
    struct block *found = *start_slot(layer, address);
    if (found && found->start == address && found->layer == layer)
        return found;
    found = NULL;
    for (struct block *block = RB_ROOT(&layers[layer]); block;) {
        if (block->start <= address)
            found = block;
        block = block->start <= address ? RB_RIGHT(block, node) : RB_LEFT(block, node);
    }
    return found;
}

struct block *registry_after(enum layer layer, uint64_t address)
{
    struct block key = {.start = address + 1};
    return key.start ? RB_NFIND(tree, &layers[layer], &key) : NULL;
}

struct block *registry_find(enum layer layer, uint64_t address)
{
    struct block *block = registry_before(layer, address);
    return block && address < block->end ? block : NULL;
}

struct block *registry_find_innermost(uint64_t address)
{
    return registry_find(LAYER_POOLED, address) ?: registry_find(LAYER_DRIVER, address);
}

static uint64_t distance(const struct block *block, uint64_t address)
{
    if (!block)
        return UINT64_MAX;
    if (address < block->start)
        return block->start - address;
    return block_holds(block, address) ? 0 : address - block->start - block->record.size + 1;
}

static bool is_the_programs(const struct block *block)
{
    return !block->is_pool && block->record.kind != GMC_BLOCK_DRIVER;
}

const struct block *registry_nearest(uint64_t address)
{
    const struct block *best = NULL;
    for (enum layer layer = LAYER_DRIVER; layer <= LAYER_POOLED; layer++) {
        struct block *before = registry_before(layer, address), *after = registry_after(layer, address);
        while (before && !is_the_programs(before))
            before = RB_PREV(tree, NULL, before);
        while (after && !is_the_programs(after))
            after = RB_NEXT(tree, NULL, after);
        if (distance(before, address) < distance(best, address))
            best = before;
        if (distance(after, address) < distance(best, address))
            best = after;
    }
    return best;
}

bool registry_may_know(uint64_t address)
{
    uint64_t region = (address >> REGION_SHIFT) % REGIONS;
    return address + NEARBY >= lowest && address <= highest && used_regions[region / 64] >> region % 64 & 1;
}

static void mark_regions(const struct block *block)
{
    lowest = MIN(lowest, block->start);
    highest = MAX(highest, block->end);
    uint64_t first = (block->start - MIN(block->start, NEARBY)) >> REGION_SHIFT;
    for (uint64_t region = first; region <= block->end >> REGION_SHIFT && region < first + REGIONS; region++)
        used_regions[region % REGIONS / 64] |= 1ULL << region % 64;
}

void registry_each(enum layer layer, uint64_t start, uint64_t end, void (*visit)(struct block *, void *argument),
                   void *argument)
{
    struct block *block = registry_find(layer, start) ?: registry_after(layer, start);
    while (block && block->start < end) {
        uint64_t position = block->start;
        visit(block, argument);
        block = registry_after(layer, position);
    }
}

static void account(const struct block *block, int sign)
{
    if (block->layer != LAYER_DRIVER)
        return;
    live_bytes += sign * (int64_t)block->record.size;
    padding_cost += sign * (int64_t)block->cost;
}

static void end_life(struct block *block)
{
    account(block, -1);
    block->record.died = ++now;
    block->used_dead = false;
    deaths++;
    if (block->layer == LAYER_DRIVER || block->in_graph)
        last_free = now;
    block->in_graph = false;
}

/* Bytes that the next block borrowed from this one's padding are no longer known to be invalid. */
static void reclaim_padding(struct block *block)
{
    struct block *next = RB_NEXT(tree, NULL, block);
    if (!next || next->start != block->end || next->record.guard_start >= next->start ||
        next->record.kind == GMC_BLOCK_REGISTERED)
        return;
    next->record.guard_start = next->start;
    index_update(&next->entry, &next->record);
}

static void remove_contents(const struct block *block)
{
    if (block->layer != LAYER_DRIVER || !block->is_pool)
        return;
    registry_remove_range(LAYER_POOLED, block->start, block->end);
    registry_remove_range(LAYER_CAPTURED, block->start, block->end);
}

void registry_release(struct block *block)
{
    block->held = false;
    if (block->record.released == GMC_NEVER)
        block->record.released = ++now;
    index_update(&block->entry, &block->record);
    reclaim_padding(block);
}

/* Its addresses may go to a new block, and that may be handed to a kernel that is already running. So its death stays
 * proof against queued launches only if one of them was given the stale pointer. */
static void retire(struct block *block)
{
    if (!block->used_dead)
        block->record.released = block->record.died;
    index_update(&block->entry, &block->record);
    block->layer = LAYER_NONE;
    block->retired_at = launches;
    enqueue(&retired, block);
    forget_retired();
}

void registry_remove(struct block *block)
{
    if (block_is_live(block))
        end_life(block);
    registry_release(block);
    unlink_block(block);
    dequeue(&dead, block);
    retire(block);
}

static void remove_visited(struct block *block, void *unused)
{
    (void)unused;
    registry_remove(block);
}

void registry_remove_range(enum layer layer, uint64_t start, uint64_t end)
{
    registry_each(layer, start, end, remove_visited, NULL);
}

void registry_kill(struct block *block, uint32_t free_stack)
{
    remove_contents(block);
    end_life(block);
    block->record.free_stack = free_stack;
    index_update(&block->entry, &block->record);
    enqueue(&dead, block);
    if (dead.count <= MAX_DEAD)
        return;
    struct block *oldest = TAILQ_FIRST(&dead.blocks);
    while (oldest->held && oldest != block) {
        dequeue(&dead, oldest);
        enqueue(&dead, oldest);
        oldest = TAILQ_FIRST(&dead.blocks);
    }
    if (oldest != block)
        registry_remove(oldest);
}

void registry_revive(struct block *block)
{
    dequeue(&dead, block);
    block->held = false;
    block->record.died = block->record.released = GMC_NEVER;
    block->record.free_stack = 0;
    account(block, +1);
    index_update(&block->entry, &block->record);
}

/* An index just below a block lands in the padding of the one before it. The upper half of that padding goes to the
 * upper block, so that reports name the nearer of the two. */
static void share_padding(struct block *block)
{
    const struct block *before = RB_PREV(tree, NULL, block), *after = RB_NEXT(tree, NULL, block);
    if (before && before->end == block->start && before->record.released == GMC_NEVER)
        block->record.guard_start -= (before->end - before->start - before->record.size) / 2;
    if (after && after->start == block->end)
        block->record.guard_end = MAX(after->record.guard_start, block->start + block->record.size);
}

static void publish(struct block *block)
{
    struct gmc_block record = block->record;
    if (block->is_pool && record.kind == GMC_BLOCK_MAPPING)
        return; /* its reservation says the same */
    if (block->is_pool) {
        record.kind = GMC_BLOCK_POOL;
        record.size = 0;
    }
    block->entry = index_add(&record);
}

/* A graph's pool hands out the same addresses again for blocks whose lives do not overlap. */
static void remove_replaced(struct block *old, void *argument)
{
    const struct block *block = argument;
    if (block_is_live(old) && old->captured && (block->captured || old->layer == LAYER_POOLED)) {
        registry_keep_for_graphs(old);
        return;
    }
    if (!block->is_pool)
        remove_contents(old);
    registry_remove(old);
}

struct block *registry_add(enum layer layer, const struct block *model)
{
    struct block *block = copy_of(model);
    block->queued = false;
    block->entry = (struct index_entry){0};
    registry_each(layer, block->start, block->end, remove_replaced, block);
    if (layer == LAYER_DRIVER && !block->is_pool && !block->captured)
        registry_remove_range(LAYER_CAPTURED, block->start, block->end);
    link_block(layer, block);

    struct gmc_block *record = &block->record;
    record->start = block->start;
    record->born = ++now;
    record->died = record->released = GMC_NEVER;
    if (!record->guard_end) {
        record->guard_start = block->start;
        record->guard_end = block->end;
        share_padding(block);
    }
    if (layer == LAYER_DRIVER)
        mark_regions(block);
    account(block, +1);
    publish(block);
    return block;
}

/* The block keeps its place in the tree and its share of its neighbours' padding, and a copy of it retires. */
void registry_reuse(struct block *block, uint32_t alloc_stack)
{
    dequeue(&dead, block);
    struct block *old = copy_of(block);
    struct gmc_block *record = &block->record;
    old->record.released = ++now;
    record->born = ++now;
    record->died = GMC_NEVER;
    record->alloc_stack = alloc_stack;
    record->free_stack = record->name = 0;
    publish(block);
    retire(old);
}

/* One block is kept for each start, the largest, so a pool that reuses its addresses takes bounded memory. */
struct block *registry_keep_for_graphs(struct block *block)
{
    struct block *twin = RB_FIND(tree, &layers[LAYER_CAPTURED], block);
    if (twin && twin->record.size >= block->record.size) {
        registry_remove(block);
        return twin;
    }
    if (twin)
        registry_remove(twin);
    account(block, -1);
    reclaim_padding(block);
    block->record.guard_start = block->start;
    index_update(&block->entry, &block->record);
    unlink_block(block);
    link_block(LAYER_CAPTURED, block);
    return block;
}

void registry_note_graph_use(uint64_t address)
{
    struct block *block = registry_find(LAYER_POOLED, address);
    if (block_is_live(block))
        block->in_graph = true;
}

void registry_rename(struct block *block, uint32_t name)
{
    block->record.name = name;
    index_update(&block->entry, &block->record);
}

static uint32_t new_epoch(void)
{
    return ++last_epoch ?: ++last_epoch;
}

void registry_outlived_launches(const struct block *block)
{
    deaths -= block->record.died > epoch_began && !index_may_be_cached(block->start);
}

struct registry_stamp registry_stamp_launch(void)
{
    if (!launch_epoch || deaths) {
        launch_epoch = new_epoch();
        epoch_began = now;
        deaths = 0;
    }
    launches++;
    oldest_launch = MIN(oldest_launch, now);
    return (struct registry_stamp){now, launch_epoch};
}

struct registry_stamp registry_stamp_node(void)
{
    return (struct registry_stamp){now, new_epoch()};
}

void registry_set_oldest_launch(uint64_t clock)
{
    oldest_launch = clock;
    forget_retired();
}

uint64_t registry_last_free(void)
{
    return last_free;
}

uint64_t registry_live_bytes(void)
{
    return live_bytes;
}

uint64_t registry_padding_cost(void)
{
    return padding_cost;
}
