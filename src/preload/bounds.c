#include "preload/bounds.h"

#include "gmemcheck/tensor_map.h"

/* Fortran passes the address that element 0 would have, which may lie this far before the array. */
enum { MAX_BIAS = 1 << 20 };

static uint64_t word_at(const struct arguments *arguments, uint32_t offset)
{
    uint64_t word = 0;
    if (offset + sizeof word <= arguments->own_size)
        memcpy(&word, arguments->bytes + offset, sizeof word);
    return word;
}

static bool is_usable(const struct block *block)
{
    return block_is_live(block) && !block->is_pool;
}

/* The block that a word of the arguments points into. It may be a freed one. */
static struct block *block_holding(const struct arguments *arguments, uint64_t word)
{
    if (!registry_may_know(word))
        return NULL;
    struct block *block = registry_find_innermost(word);
    if (is_usable(block) && block_holds(block, word))
        return block;
    struct block *captured = registry_before(LAYER_CAPTURED, word);
    if (block_holds(captured, word))
        return captured;
    if (!block_holds(block, word) || block_is_live(block))
        return NULL;
    block->used_dead = true;
    arguments->added->flags |= GMC_LAUNCH_STALE_ARGUMENT;
    return block;
}

/* A word outside every block may be a good pointer to memory that only the driver knows, or to pageable memory. */
static bool may_be_biased(uint64_t word, const struct block *after)
{
    if (!is_usable(after) || after->start - word > MAX_BIAS)
        return false;
    const struct block *outer = registry_find(LAYER_DRIVER, word);
    if (outer && outer->record.released == GMC_NEVER)
        return true;
    CUdeviceptr start = 0;
    bool on_host = after->record.kind == GMC_BLOCK_PINNED || after->record.kind == GMC_BLOCK_REGISTERED;
    return !on_host && after->record.kind != GMC_BLOCK_DRIVER &&
           driver.cuPointerGetAttribute(&start, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, word);
}

/* The block that a word points just past, or shortly before. */
static struct block *block_beside(uint64_t word)
{
    if (!registry_may_know(word))
        return NULL;
    const struct block *outer = registry_find(LAYER_DRIVER, word);
    enum layer layer = outer && outer->is_pool && outer->record.kind != GMC_BLOCK_POOL ? LAYER_POOLED : LAYER_DRIVER;
    struct block *before = registry_before(layer, word), *after = registry_after(layer, word);
    uint64_t past = is_usable(before) && word <= before->end ? word - before->start - before->record.size : UINT64_MAX;
    uint64_t ahead = may_be_biased(word, after) ? after->start - word : UINT64_MAX;
    if (ahead < past)
        return after;
    return past != UINT64_MAX ? before : NULL;
}

static struct gmc_range range_of(const struct block *block)
{
    return is_usable(block) ? (struct gmc_range){.start = block->start, .size = block->record.size}
                            : (struct gmc_range){0};
}

static const struct block *resolve_inside(const struct arguments *arguments, const struct gmc_pointer_rule *rule,
                                          const struct bounds_observer *observer)
{
    for (unsigned i = 0; i < rule->offset_count; i++) {
        uint64_t word = word_at(arguments, rule->offsets[i]);
        struct block *block = block_holding(arguments, word);
        if (block && observer)
            observer->visit(block, word, observer->argument);
        if (block)
            return block;
    }
    return NULL;
}

static const struct block *resolve_beside(const struct arguments *arguments, const struct gmc_pointer_rule *rule)
{
    const struct block *block = NULL;
    for (unsigned i = 0; i < rule->offset_count && !block; i++)
        block = block_beside(word_at(arguments, rule->offsets[i]));
    return block;
}

static bool is_covered(const struct gmc_range *ranges, size_t count, uint64_t word)
{
    for (size_t i = 0; i < count; i++) {
        if (word - ranges[i].start < ranges[i].size)
            return true;
    }
    return false;
}

/* There may be hundreds, so each block that gets one is marked. The search goes on to the end, for freed blocks. */
static void fill_spare_ranges(const struct arguments *arguments, struct gmc_range *ranges, size_t traced, size_t limit)
{
    static uint64_t calls;
    size_t count = traced;
    calls++;
    for (uint32_t offset = 0; traced < limit && offset + sizeof(uint64_t) <= arguments->own_size; offset += 4) {
        uint64_t word = word_at(arguments, offset);
        struct block *block =
            registry_may_know(word) && !is_covered(ranges, traced, word) ? block_holding(arguments, word) : NULL;
        if (count < limit && is_usable(block) && block->listed_in != calls) {
            block->listed_in = calls;
            ranges[count++] = range_of(block);
        }
    }
}

static void fill_tensor_limits(const struct arguments *arguments, const struct gmc_kernel_plan *plan, uint32_t *limits)
{
    for (unsigned slot = 0; slot < plan->tensor_slots; slot++) {
        int32_t offset = gmc_tensor_slot(slot, plan->param_base);
        struct gmc_tensor_map map = {0};
        if (offset >= 0 && offset + sizeof map <= arguments->own_size)
            memcpy(&map, arguments->bytes + offset, sizeof map);
        const struct block *block = block_holding(arguments, map.base);
        bool fits = is_usable(block) && gmc_tensor_bytes(&map) <= block->start + block->record.size - map.base;
        limits[slot] =
            fits ? gmc_tensor_box_limit(&map, arguments->added->shared_start, arguments->added->shared_size) : 0;
    }
}

/* A pointer that is biased may lie in any allocation, so it counts only where it is the start of one, or NULL. */
static bool is_exact(const struct arguments *arguments, const struct gmc_pointer_rule *rule, struct gmc_range range)
{
    bool exact = false;
    for (unsigned i = 0; i < (range.size ? rule->offset_count : 1); i++)
        exact |= word_at(arguments, rule->offsets[i]) == range.start;
    return exact;
}

/* Gives a pointer's range its slot among the leads. Returns the block that it was seen to lead to, or NULL. */
static const struct block *follow_lead(const struct arguments *arguments, const struct gmc_pointer_rule *rule,
                                       struct gmc_range *range)
{
    uint64_t hash = 0;
    for (unsigned i = 0; i < rule->offset_count; i++) {
        uint64_t word = word_at(arguments, rule->offsets[i]);
        hash += word >> 32 ? word : 0; /* strides and indices differ from kernel to kernel */
    }
    range->lead = hash * 0x9e3779b97f4a7c15 >> (64 - GMC_LEAD_BITS);
    struct gmc_lead lead = index_lead(range->lead);
    const struct block *block =
        lead.address && lead.origin == (uint32_t)range->start ? registry_find_innermost(lead.address) : NULL;
    range->led =
        is_usable(block) && block->start != range->start && (int32_t)(lead.clock - (uint32_t)block->record.born) >= 0;
    return range->led ? block : NULL;
}

/* Fills in the range of one of the arguments' pointers, and returns the one to take its bounds from. A guess serves for
 * that, but the slow path takes a pointer's own range as proof of where it leads. */
static struct gmc_range resolve(struct arguments *arguments, unsigned pointer, const struct gmc_pointer_rule *rule,
                                const struct bounds_observer *observer)
{
    struct gmc_range *range = (struct gmc_range *)(arguments->added + 1) + pointer;
    const struct block *inside = resolve_inside(arguments, rule, observer);
    *range = range_of(inside);
    const struct block *led_to = NULL;
    if (!is_exact(arguments, rule, *range)) {
        arguments->added->loose_pointers |= 1U << pointer;
        led_to = follow_lead(arguments, rule, range);
    }
    return range_of(led_to ?: inside ?: resolve_beside(arguments, rule));
}

void bounds_fill(struct arguments *arguments, const struct kernel *kernel, const struct span *variables,
                 const struct bounds_observer *observer)
{
    const struct gmc_kernel_info *info = kernel->info;
    const struct gmc_launch *launch = arguments->added;
    struct gmc_range *ranges = (struct gmc_range *)(arguments->added + 1);
    struct gmc_bound *bounds = (struct gmc_bound *)(ranges + launch->range_count);

    const struct gmc_pointer_rule *pointers = MODULE_ARRAY(kernel->module, struct gmc_pointer_rule, info->pointers);
    struct gmc_range targets[info->plan.pointer_count + 1];
    size_t count = info->plan.pointer_count;
    for (unsigned i = 0; i < info->plan.pointer_count; i++) {
        const struct gmc_pointer_rule *rule = &pointers[i];
        if (rule->offset_count) {
            targets[i] = resolve(arguments, i, rule, observer);
        } else {
            struct span variable = variables ? variables[rule->variable] : (struct span){0};
            targets[i] = ranges[i] = (struct gmc_range){.start = variable.start, .size = variable.size};
        }
        if (targets[i].start != ranges[i].start && count < launch->range_count)
            ranges[count++] = targets[i];
        else if (ranges[i].led && launch->flags & GMC_LAUNCH_GRAPH)
            targets[i] = ranges[i]; /* a node hears only of frees among its ranges */
    }
    fill_spare_ranges(arguments, ranges, count, launch->range_count);

    fill_tensor_limits(arguments, &info->plan, (uint32_t *)bounds);
    bounds += gmc_tensor_bounds(info->plan.tensor_slots);

    const struct gmc_bound_rule *rules = MODULE_ARRAY(kernel->module, struct gmc_bound_rule, info->bounds);
    for (unsigned i = 0; i < info->plan.bound_count; i++) {
        const struct gmc_bound_rule *rule = &rules[i];
        if (rule->mask && (word_at(arguments, pointers[rule->pointer].offsets[0]) & rule->mask) != rule->residue) {
            bounds[i] = gmc_bound_within(0, 0, rule->first, rule->length);
            continue;
        }
        bounds[i] = rule->pointer == GMC_BOUND_SHARED
                        ? gmc_bound_shared(launch->shared_start, launch->shared_size, rule->first, rule->length)
                        : gmc_bound_within(targets[rule->pointer].start, targets[rule->pointer].size, rule->first,
                                           rule->length);
    }
}
