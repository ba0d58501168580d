/* The cache of valid ranges that the fast path probes. */
#pragma once

#include "call.cuh"

struct range {
    uint64_t start, end;
};

DEVICE bool holds(range r, uint64_t address, uint64_t size)
{
    return address >= r.start && address < r.end && size <= r.end - address;
}

DEVICE uint4 *cache_entry(const call &c, unsigned level, uint64_t address)
{
    gmc_state *state = global_pointer<gmc_state>(LAUNCH(c, state));
    gmc_table table = gmc_cache_level(level);
    uint32_t index = (uint32_t)(address >> table.shift) + LAUNCH(c, salt);
    return (uint4 *)&state->ranges[table.first + (index & (table.count - 1)) * table.stride];
}

/* What the cache holds for the granule of an address; empty if nothing. */
DEVICE range cache_probe(const call &c, unsigned level, uint64_t address)
{
    uint4 entry = __ldcg(cache_entry(c, level, address));
    if (entry.w != LAUNCH(c, epoch) || entry.z != address >> 32)
        return {};
    uint64_t start = address + (int32_t)(entry.x - (uint32_t)address);
    return {start, start + (entry.y - entry.x)};
}

DEVICE void cache_store(const call &c, unsigned level, uint64_t address, range valid)
{
    const int64_t reach = 1 << 29;
    uint32_t low = (int64_t)(address - valid.start) > reach ? address - reach : valid.start;
    uint32_t high = (int64_t)(valid.end - address) > reach ? address + reach : valid.end;
    *cache_entry(c, level, address) = make_uint4(low, high, address >> 32, LAUNCH(c, epoch));
}

/* Makes the fast path pass for this base register next time. It always stores that entry, since this SM's L1 cache may
 * hold an older copy of it. Each lane also fills some of the granules that follow, so that a warp covers many. */
DEVICE void cache_fill(const call &c, uint64_t base, range valid)
{
    const uint32_t per_lane = 4;
    if (!holds({valid.start - (1 << 24), valid.end + (1 << 24)}, base, 1))
        return;
    unsigned level = 0;
#pragma unroll 1
    for (; level + 1 < GMC_CACHE_LEVELS; level++) {
        range taken = cache_probe(c, level, base);
        if (!taken.end || (taken.start < valid.end && taken.end > valid.start))
            break;
    }
    cache_store(c, level, base, valid);

    unsigned shift = gmc_cache_level(level).shift;
    uint64_t first = valid.start >> shift;
    uint32_t granules = ((valid.end - 1) >> shift) - first + 1;
    uint32_t at = (uint32_t)((base >> shift) - first) + lane() * per_lane;
#pragma unroll 1
    for (uint32_t i = 1; i <= per_lane; i++) {
        uint32_t granule = at + i < granules ? at + i : at + i - granules;
        if (granule < granules)
            cache_store(c, level, (first + granule) << shift, valid);
    }
}
