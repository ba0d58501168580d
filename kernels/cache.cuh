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

DEVICE uint4 *table_entry(const call &c, gmc_table table, uint32_t salt, uint64_t address)
{
    gmc_state *state = global_pointer<gmc_state>(LAUNCH(c, state));
    uint32_t index = (uint32_t)(address >> table.shift) + salt;
    return (uint4 *)&state->ranges[table.first + (index & (table.count - 1)) * table.stride];
}

DEVICE uint4 *cache_entry(const call &c, unsigned level, uint64_t address)
{
    return table_entry(c, gmc_cache_level(level), LAUNCH(c, salt), address);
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

/* The part of a range within some distance of an address. */
DEVICE range around(range whole, uint64_t address, int64_t reach)
{
    return {(int64_t)(address - whole.start) > reach ? address - reach : whole.start,
            (int64_t)(whole.end - address) > reach ? address + reach : whole.end};
}

constexpr int64_t CACHE_REACH = 1 << 29;

DEVICE void cache_store(const call &c, unsigned level, uint64_t address, range valid)
{
    range kept = around(valid, address, CACHE_REACH);
    *cache_entry(c, level, address) = make_uint4(kept.start, kept.end, address >> 32, LAUNCH(c, epoch));
}

/* The fast path reads through this SM's L1 cache, which may hold an older copy of the entry. */
DEVICE void cache_refresh(const uint4 *entry)
{
    asm volatile("{.reg .b32 unused; ld.acquire.gpu.global.b32 unused, [%0];}" ::"l"(entry) : "memory");
}

/* The host need not empty the cache for the death of a block that was never in it. */
DEVICE void tell_cached(const call &c, uint64_t start)
{
    uint8_t *told = &global_pointer<gmc_state>(LAUNCH(c, state))->cached[gmc_cached_slot(start)];
    if (__ldcg(told))
        return;
    __stcg(told, 1);
    __stwt(&global_pointer<gmc_index>(LAUNCH(c, index))->cached[gmc_cached_slot(start)], 1);
}

/* Makes the fast path pass for this base register next time. All of a kernel's first warps come here for the same
 * entry, and on an H100 each store to it takes 30 ns in turn, so an entry that serves is left alone. The lanes also
 * fill some of the granules that follow. Returns whether it stored. */
DEVICE bool cache_fill(const call &c, uint64_t base, range valid)
{
    const uint32_t most_granules = 128;
    if (!holds({valid.start - (1 << 24), valid.end + (1 << 24)}, base, 1))
        return false;
    unsigned level = 0;
#pragma unroll 1
    for (;; level++) {
        range taken = cache_probe(c, level, base), wanted = around(valid, base, CACHE_REACH / 2);
        if (holds(taken, wanted.start, wanted.end - wanted.start)) {
            cache_refresh(cache_entry(c, level, base));
            return false;
        }
        if (level + 1 == GMC_CACHE_LEVELS || !taken.end || (taken.start < valid.end && taken.end > valid.start))
            break;
    }
    cache_store(c, level, base, valid);
    tell_cached(c, valid.start);

    unsigned shift = gmc_cache_level(level).shift;
    uint64_t first = valid.start >> shift;
    uint32_t granules = ((valid.end - 1) >> shift) - first + 1, own = (base >> shift) - first;
#pragma unroll 1
    for (uint32_t i = 1 + lane(); i < min(granules, most_granules); i += 32) {
        uint32_t granule = own + i < granules ? own + i : own + i - granules;
        if (granule < granules)
            cache_store(c, level, (first + granule) << shift, valid);
    }
    return true;
}
