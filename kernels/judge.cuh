/* Decides whether some bytes may be touched, in each space. */
#pragma once

#include "cache.cuh"
#include "heap.cuh"

DEVICE verdict judge_window(uint32_t space, uint32_t offset, uint32_t size, uint32_t start, uint32_t length)
{
    bool inside = holds({start, (uint64_t)start + length}, offset, size);
    return outside(inside ? GMC_FAULT_NONE : GMC_FAULT_OUT_OF_BOUNDS, space, offset, size, start, length);
}

DEVICE verdict judge_object(const call &c, uint32_t space, uint32_t offset, uint32_t size, uint32_t base)
{
    return judge_window(space, offset, size, base + operand(c, GMC_OPERAND_OBJECT), operand(c, GMC_OPERAND_OBJECT + 1));
}

DEVICE verdict judge_shared(const call &c, uint32_t address, uint32_t size)
{
    uint32_t offset = address & LAUNCH(c, shared_mask);
    if (has_detail(c, GMC_DETAIL_OBJECT))
        return judge_object(c, GMC_SPACE_SHARED, offset, size, 0);
    return judge_window(GMC_SPACE_SHARED, offset, size, LAUNCH(c, shared_start), LAUNCH(c, shared_size));
}

DEVICE verdict judge_local(const call &c, uint32_t offset, uint32_t size)
{
    uint32_t top = bank0<uint32_t>(BANK_STACK_TOP), bottom = stack_pointer(c);
    verdict v = has_detail(c, GMC_DETAIL_OBJECT) ? judge_object(c, GMC_SPACE_LOCAL, offset, size, bottom)
                                                 : judge_window(GMC_SPACE_LOCAL, offset, size, bottom, top - bottom);
    if (offset < bottom && top - offset <= LAUNCH(c, stack_size) && has_detail(c, GMC_DETAIL_MAY_DANGLE))
        v.kind = GMC_FAULT_USE_AFTER_SCOPE;
    return v;
}

DEVICE range argument_range(const call &c, uint32_t index)
{
    gmc_range given = launch_range(c, index);
    return {given.start, given.start + given.size};
}

/* Tells the host of a valid access that its pointer's bounds were not for: one outside the block that the pointer lies
 * in, or one inside it after they were taken from another. */
DEVICE void tell_lead(const call &c, uint64_t address)
{
    if (c.what.pointer == GMC_SITE_NO_POINTER)
        return;
    gmc_range own = launch_range(c, c.what.pointer);
    if (own.lead && (own.led || address - own.start >= own.size))
        __stwt((uint4 *)&global_pointer<gmc_index>(LAUNCH(c, index))->leads[own.lead],
               make_uint4(address, address >> 32, own.start, LAUNCH(c, since)));
}

/* A valid range around the access, if one is known without asking host memory. */
DEVICE range range_at_hand(const call &c, uint64_t address, uint64_t size)
{
    uint64_t params = bank0<uint64_t>(BANK_PARAMS_ADDRESS) + BANK_PARAMS_BIAS;
    range found = {params, params + c.launch - BANK_PARAMS};
    uint64_t constants = bank0<uint64_t>(BANK_CONSTANT_WINDOW);
    if (address - constants < FRAME(c, constant_size))
        found = {constants, constants + FRAME(c, constant_size)};
    uint32_t arguments = LAUNCH(c, range_count);
#pragma unroll 1
    for (uint32_t i = 0; i < arguments + GMC_CACHE_LEVELS && !holds(found, address, size); i++)
        found = i < arguments ? argument_range(c, i) : cache_probe(c, i - arguments, address);
    return found;
}

/* Addresses that nothing can map. */
DEVICE bool is_null_or_wild(uint64_t address)
{
    return address < 1 << 20 || address >> 57;
}

/* An address in no allocation that was computed from a pointer to one, and is not far from it, is no accident. */
DEVICE bool strays_from(range origin, uint64_t address)
{
    uint64_t reach = max(origin.end - origin.start, (uint64_t)1 << 16);
    return origin.end && address + reach >= origin.start && address < origin.end + reach;
}

DEVICE uint64_t loaded_pointer(const call &c)
{
    return load_local_pair(FRAME_AT(c, operands[GMC_OPERAND_ORIGIN]));
}

/* A pointer that is biased may lie in any allocation, so it counts only where it is the start of one. */
DEVICE bool find_origin(const call &c, verdict &v)
{
    const gmc_block *origin = nullptr;
    gmc_claim claim = gmc_index_find(global_pointer<gmc_index>(LAUNCH(c, index)), loaded_pointer(c), 1,
                                     LAUNCH(c, since), LAUNCH(c, until), &origin);
    if (claim != GMC_CLAIM_VALID || origin->start != loaded_pointer(c))
        return false;
    v.window_start = origin->start;
    v.window_size = origin->size;
    return true;
}

/* An access that the blocks at the time of the launch forbid may be to one that the kernel was handed since. It is not,
 * if its pointer came with the launch. */
DEVICE const gmc_block *handed_block(const call &c, const verdict &v, gmc_claim claim, bool from_argument)
{
    uint32_t flags = LAUNCH(c, flags);
    bool stands = claim == GMC_CLAIM_FREED ? flags & GMC_LAUNCH_STALE_ARGUMENT : from_argument;
    if (claim == GMC_CLAIM_NONE || claim == GMC_CLAIM_VALID || claim == GMC_CLAIM_LATER || stands)
        return nullptr;
    __threadfence_system(); /* the GPU's caches may hold the index as it was at an earlier lookup */
    return gmc_index_successor(global_pointer<gmc_index>(LAUNCH(c, index)), v.address, v.size, LAUNCH(c, until),
                               flags >> GMC_LAUNCH_STREAM_SHIFT);
}

/* Sets `valid` to a range around an access that is valid and may be cached. */
DEVICE verdict judge_global(const call &c, uint64_t address, uint64_t size, bool wants_block, range &valid)
{
    verdict v = outside(GMC_FAULT_NONE, GMC_SPACE_GLOBAL, address, size, 0, 0);
    range origin = c.what.pointer == GMC_SITE_NO_POINTER ? range{} : argument_range(c, c.what.pointer);
    bool leaves_origin = origin.end && has_detail(c, GMC_DETAIL_EXACT_ORIGIN) &&
                         !(LAUNCH(c, loose_pointers) >> c.what.pointer & 1) && !holds(origin, address, size);
    valid = range_at_hand(c, address, size);
    bool loaded = has_detail(c, GMC_DETAIL_LOADED_ORIGIN);
    if (holds(valid, address, size) && !wants_block && !leaves_origin &&
        (!loaded || holds(valid, loaded_pointer(c), 1)))
        return v;
    valid = {};
    if (is_null_or_wild(address)) {
        v.kind = GMC_FAULT_OUT_OF_BOUNDS;
        v.flags = address < 1 << 20 && __ldcg(&the_heap(c)->exhausted) ? GMC_FAULT_HEAP_EXHAUSTED : 0;
        return v;
    }

    const gmc_index *index = global_pointer<gmc_index>(LAUNCH(c, index));
    uint64_t since = LAUNCH(c, since), until = LAUNCH(c, until);
    gmc_claim claim =
        near_heap(c, address, 0) ? GMC_CLAIM_NONE : gmc_index_find(index, address, size, since, until, &v.block);
    if (const gmc_block *handed = handed_block(c, v, claim, origin.end && has_detail(c, GMC_DETAIL_EXACT_ORIGIN))) {
        v.block = handed;
        claim = GMC_CLAIM_LATER;
    }
    if (claim == GMC_CLAIM_VALID || claim == GMC_CLAIM_LATER) {
        valid = {v.block->start, v.block->start + v.block->size};
        if (loaded && !holds(valid, loaded_pointer(c), 1))
            leaves_origin = find_origin(c, v);
        if (leaves_origin && v.block->kind != GMC_BLOCK_DRIVER)
            v.kind = GMC_FAULT_CROSS_ALLOCATION;
    } else if (claim != GMC_CLAIM_NONE) {
        v.kind = claim == GMC_CLAIM_FREED ? GMC_FAULT_USE_AFTER_FREE : GMC_FAULT_OUT_OF_BOUNDS;
    } else {
        v.block = nullptr;
        v.kind = since >= index->horizon && strays_from(origin, address) ? GMC_FAULT_OUT_OF_BOUNDS
                                                                         : GMC_FAULT_UNKNOWN_ADDRESS;
    }
    return v;
}
