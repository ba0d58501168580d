/* Blocks from malloc in kernels. A block is hashed by its size class and by the granule, of that size, where it
 * starts. The allocator leaves a gap between blocks, so none is added. */
#pragma once

#include "cache.cuh"
#include "gmemcheck/heap.h"
#include "record.cuh"

typedef gmc_heap_block heap_block;

struct heap : gmc_heap {
    enum { WAYS = GMC_HEAP_WAYS, FREED = GMC_HEAP_FREED, SIZE_BITS = GMC_HEAP_SIZE_BITS };
    enum { LARGEST_CACHED = 1 << 20 }; /* since a free clears an entry for each 16 bytes */
    enum { SMALLEST_CLASS = 5, MARGIN = 4096, CLAIMED = 2 /* a start that no block has */ };
};

static_assert(sizeof(gmc_state) + sizeof(tallies) <= GMC_HEAP_OFFSET, "the state must fit");

DEVICE heap *the_heap(const call &c)
{
    return global_pointer<heap>(LAUNCH(c, state) + GMC_HEAP_OFFSET);
}

DEVICE heap_block *heap_bucket(heap *h, unsigned size_class, uint64_t granule)
{
    return h->blocks[((uint32_t)granule * 64 + size_class) * 0x9e3779b1U >> 16];
}

DEVICE void heap_add(const call &c, uint64_t start, uint64_t size)
{
    heap *h = the_heap(c);
    if (!start) {
        h->exhausted |= size != 0;
        return;
    }
    unsigned size_class = max(64 - __clzll(size), (int)heap::SMALLEST_CLASS);
    atomicOr(&h->classes, 1ULL << size_class);
    atomicMax(&h->inverted_lowest, ~(counter)start);
    atomicMax(&h->highest, (counter)(start + size));
    heap_block *bucket = heap_bucket(h, size_class, start >> size_class);
    /* First this block's own earlier life or an empty way, then any freed block. */
#pragma unroll 1
    for (unsigned i = 0; i < 2 * heap::WAYS; i++) {
        heap_block *way = &bucket[i % heap::WAYS];
        counter seen = __ldcg(&way->start);
        bool usable = i < heap::WAYS ? !seen || seen == (start | heap::FREED) : seen & heap::FREED;
        if (usable && atomicCAS(&way->start, seen, heap::CLAIMED) == seen) {
            __stcg(&way->size, size);
            __threadfence();
            __stcg(&way->start, start);
            __threadfence();
            return;
        }
    }
    h->overflowed = 1;
    global_pointer<gmc_fault_log>(LAUNCH(c, faults))->heap_overflowed = 1;
}

DEVICE uint64_t size_of(ulonglong2 block)
{
    return block.y & ((1ULL << heap::SIZE_BITS) - 1);
}

/* The live block that holds an address, else the last freed one that did, else the nearest live one of those close by.
 */
DEVICE heap_block *heap_find(const call &c, uint64_t address)
{
    heap *h = the_heap(c);
    heap_block *best = nullptr;
    uint64_t best_distance = UINT64_MAX;
#pragma unroll 1
    for (counter classes = __ldcg(&h->classes); classes; classes &= classes - 1) {
        unsigned size_class = __ffsll(classes) - 1;
#pragma unroll 1
        for (unsigned i = 0; i < 4 * heap::WAYS; i++) {
            /* The address's granule and the one before can hold it; their neighbours only come near. */
            unsigned step = i / heap::WAYS;
            uint64_t granule = (address >> size_class) + (step == 3 ? 1 : -(int)step);
            heap_block *way = heap_bucket(h, size_class, granule) + i % heap::WAYS;
            ulonglong2 block = __ldcg((ulonglong2 *)way);
            if (!block.x) {
                i |= heap::WAYS - 1;
                continue;
            }
            uint64_t start = block.x & ~(counter)heap::FREED;
            uint64_t size = size_of(block), age = (1 << (64 - heap::SIZE_BITS)) - (block.y >> heap::SIZE_BITS);
            bool inside = address - start < size || address == start;
            if (inside && start == block.x)
                return way;
            uint64_t distance = inside ? age : (address < start ? start - address : address - start - size + 1) << 25;
            if ((inside || start == block.x) && distance < best_distance) {
                best = way;
                best_distance = distance;
            }
        }
    }
    return best;
}

DEVICE bool near_heap(const call &c, uint64_t address, uint32_t margin)
{
    heap *h = the_heap(c);
    counter highest = __ldcg(&h->highest);
    return highest && address < highest + margin && address + margin >= ~__ldcg(&h->inverted_lowest);
}

/* A free marks its block and then clears the entries, so one of the two sides sees the other. */
DEVICE void heap_cache(const call &c, uint64_t base, const heap_block *block, uint64_t start, uint64_t size)
{
    if (size > heap::LARGEST_CACHED || base - start >= size || (start ^ (start + size)) >> 32)
        return;
    uint4 *entry = table_entry(c, gmc_cache_of_heap(), 0, base), seen = __ldcg(entry);
    if (seen.x == (uint32_t)start && seen.y == (uint32_t)(start + size) && seen.z == start >> 32 && !seen.w) {
        cache_refresh(entry);
        return;
    }
    *entry = make_uint4(start, start + size, start >> 32, 0);
    __threadfence();
    if (__ldcg(&block->start) != start)
        *entry = {};
}

DEVICE void heap_uncache(const call &c, uint64_t start, uint64_t size)
{
    __threadfence();
#pragma unroll 1
    for (uint32_t at = 0; size <= heap::LARGEST_CACHED && at < size; at += 1 << gmc_cache_of_heap().shift)
        *table_entry(c, gmc_cache_of_heap(), 0, start + at) = {};
}

/* Judges an access near the heap or, with a size of 0, a call of free, which it also carries out. */
DEVICE verdict judge_heap(const call &c, uint64_t base, uint64_t address, uint32_t size)
{
    heap_block *found = heap_find(c, address);
    ulonglong2 block = found ? __ldcg((ulonglong2 *)found) : ulonglong2{};
    uint64_t start = block.x & ~(counter)heap::FREED;
    bool live = found && start == block.x;
    /* Once a block is marked as freed, its way may be taken for another. */
    if (!size && live && start == address) {
        __stcg(&found->size, block.y | atomicAdd(&the_heap(c)->frees, 1) << heap::SIZE_BITS);
        __threadfence();
    }
    uint32_t kind;
    if (size)
        kind = !holds({start, start + size_of(block)}, address, size) ? GMC_FAULT_OUT_OF_BOUNDS
               : live                                                 ? GMC_FAULT_NONE
                                                                      : GMC_FAULT_USE_AFTER_FREE;
    else if (start != address)
        kind = GMC_FAULT_INVALID_FREE;
    else
        kind = live && atomicCAS(&found->start, start, start | heap::FREED) == start ? GMC_FAULT_NONE
                                                                                     : GMC_FAULT_DOUBLE_FREE;

    if (size && !kind)
        heap_cache(c, base, found, start, size_of(block));
    else if (!kind)
        heap_uncache(c, start, size_of(block));
    if (__ldcg(&the_heap(c)->overflowed))
        kind = GMC_FAULT_NONE;
    return outside(kind, GMC_SPACE_GLOBAL, address, size, start, size_of(block));
}
