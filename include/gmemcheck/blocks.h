/* The index of allocations. The preloaded library writes it in pinned host memory with plain stores, and the slow path
 * reads it from the GPU, so allocating and freeing never touch the device.
 *
 * The host runs ahead of the GPU, so the index keeps history. A per-process clock ticks at every allocation and free,
 * and each launch carries the clock value at which it was queued. */
#pragma once

#include <stdint.h>

#ifdef __CUDACC__
#define GMC_INLINE static __host__ __device__ __forceinline__
#else
#define GMC_INLINE static inline
#endif

#define GMC_NEVER UINT64_MAX

enum gmc_block_kind {
    GMC_BLOCK_NONE,
    GMC_BLOCK_DEVICE,
    GMC_BLOCK_MANAGED,
    GMC_BLOCK_PINNED,
    GMC_BLOCK_REGISTERED,
    GMC_BLOCK_STREAM_ORDERED,
    GMC_BLOCK_MAPPING,
    GMC_BLOCK_IMPORTED,
    GMC_BLOCK_VARIABLE,
    GMC_BLOCK_SUBALLOCATION, /* a tensor or other block that an allocator handed out from a pool */
    GMC_BLOCK_POOL,          /* size 0: whatever no other block explains in its guard range is invalid */
    GMC_BLOCK_DRIVER,        /* the driver's own memory, or pageable memory that the GPU may use */
    GMC_BLOCK_HEAP,          /* from malloc in a kernel; never in this index */
};

struct __attribute__((aligned(16))) gmc_block {
    uint64_t guard_start, guard_end; /* the block with its padding, which is proven invalid */
    uint64_t start, size;            /* the bytes that the program asked for */
    uint64_t born, died;             /* live at clock t when born <= t < died */
    uint64_t released;               /* from this clock value on, a dead block says nothing about its addresses */
    uint32_t alloc_stack, free_stack;
    uint32_t name;   /* opaque to the device; 0 for none */
    uint32_t kind;   /* enum gmc_block_kind */
    uint32_t stream; /* a tag of the stream in whose order it was allocated, or 0 */
};

/* Links and blocks are named by their distance from the index in 8-byte units; 0 ends a chain. A block is linked, at
 * the head, into the bucket of every granule that its guard range touches at its level. A reader may still be on an
 * unlinked link, so its fields stay as they are until it is reused, which should be as late as possible. */
struct __attribute__((aligned(8))) gmc_link {
    uint32_t next, block;
};

enum { GMC_INDEX_LEVELS = 3, GMC_INDEX_BUCKET_BITS = 17, GMC_CACHED_BITS = 16, GMC_LEAD_BITS = 14 };

/* Where a biased pointer was seen to lead, so that later launches get the bounds of that block. The device writes it at
 * any time, and only speed depends on it. */
struct __attribute__((aligned(16))) gmc_lead {
    uint64_t address;
    uint32_t origin, clock; /* low words: of the start of the block that the pointer itself lay in, and of `since` */
};

struct gmc_index {
    uint64_t horizon; /* the latest `died` of any forgotten block: earlier launches cannot prove an address unused */
    uint32_t buckets[1 << GMC_INDEX_BUCKET_BITS];
    uint8_t cached[1 << GMC_CACHED_BITS];      /* the device sets one, for good, when it puts a block in its cache */
    struct gmc_lead leads[1 << GMC_LEAD_BITS]; /* by a hash of the pointer; the first is not used */
};

GMC_INLINE uint32_t gmc_cached_slot(uint64_t start)
{
    return (uint32_t)(start >> 8) * 0x9e3779b1U >> (32 - GMC_CACHED_BITS);
}

GMC_INLINE unsigned gmc_index_shift(unsigned level)
{
    return 12 + 6 * level;
}

GMC_INLINE unsigned gmc_index_level(uint64_t guard_bytes)
{
    return (guard_bytes >= 1 << 16) + (guard_bytes >= 1 << 22);
}

GMC_INLINE uint32_t gmc_index_bucket(unsigned level, uint64_t address)
{
    return ((uint32_t)(address >> gmc_index_shift(level)) * 4 + level) * 0x9e3779b1U >> (32 - GMC_INDEX_BUCKET_BITS);
}

/* What a block says about an access, weakest first. */
enum gmc_claim {
    GMC_CLAIM_NONE,
    GMC_CLAIM_POOL,
    GMC_CLAIM_LATER, /* valid: a running kernel may be handed a block that is younger than its launch */
    GMC_CLAIM_FREED,
    GMC_CLAIM_PADDING,
    GMC_CLAIM_VALID,
};

/* A block counts as live when it was so at any clock value from `since` to `until`. */
GMC_INLINE enum gmc_claim gmc_block_claim(const struct gmc_block *block, uint64_t address, uint32_t size,
                                          uint64_t since, uint64_t until)
{
    if (address < block->guard_start || address >= block->guard_end)
        return GMC_CLAIM_NONE;
    int inside = address >= block->start && address + size <= block->start + block->size;
    if (block->born > until)
        return inside ? GMC_CLAIM_LATER : GMC_CLAIM_NONE;
    if (block->died <= since)
        return block->released > since ? GMC_CLAIM_FREED : GMC_CLAIM_NONE;
    if (block->kind == GMC_BLOCK_POOL)
        return GMC_CLAIM_POOL;
    return inside ? GMC_CLAIM_VALID : GMC_CLAIM_PADDING;
}

/* Finds the block with the strongest claim on an access, and the youngest among equals. */
GMC_INLINE enum gmc_claim gmc_index_find(const struct gmc_index *index, uint64_t address, uint32_t size, uint64_t since,
                                         uint64_t until, const struct gmc_block **found)
{
    const uint64_t *units = (const uint64_t *)index;
    enum gmc_claim best = GMC_CLAIM_NONE;
    for (unsigned level = GMC_INDEX_LEVELS; level-- > 0;) {
        for (uint32_t at = index->buckets[gmc_index_bucket(level, address)]; at;) {
            struct gmc_link link = *(const struct gmc_link *)(units + at);
            const struct gmc_block *block = (const struct gmc_block *)(units + link.block);
            enum gmc_claim claim = gmc_block_claim(block, address, size, since, until);
            if (claim > best || (claim && claim == best && block->born > (*found)->born)) {
                best = claim;
                *found = block;
            }
            if (best == GMC_CLAIM_VALID)
                return best;
            at = link.next;
        }
    }
    return (best == GMC_CLAIM_POOL || best == GMC_CLAIM_FREED) && since < index->horizon ? GMC_CLAIM_NONE : best;
}

/* A block may die after a launch, and the running kernel be handed one that covers its padding, or that has the
 * addresses of a block that was dead at the launch. Returns such a block, or NULL. One that is allocated in the
 * launch's own stream comes after the kernel, and does not count. */
GMC_INLINE const struct gmc_block *gmc_index_successor(const struct gmc_index *index, uint64_t address, uint32_t size,
                                                       uint64_t until, uint32_t stream)
{
    const struct gmc_block *found = 0;
    return gmc_index_find(index, address, size, until, GMC_NEVER, &found) == GMC_CLAIM_VALID && found->stream != stream
               ? found
               : 0;
}
