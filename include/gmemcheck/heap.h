/* The slow path's table of blocks from malloc in kernels. The host reads it to find those that were never freed. */
#pragma once

#include "gmemcheck/launch.h"

enum { GMC_HEAP_BUCKETS = 1 << 16, GMC_HEAP_WAYS = 8, GMC_HEAP_FREED = 1, GMC_HEAP_SIZE_BITS = 40 };

/* All zeros is an unused one. */
struct __attribute__((aligned(16))) gmc_heap_block {
    unsigned long long start; /* with GMC_HEAP_FREED in its low bit */
    unsigned long long size;  /* once freed, with the number of that free above GMC_HEAP_SIZE_BITS */
};

struct gmc_heap {
    unsigned long long inverted_lowest, highest; /* zeros until there is a block */
    unsigned long long classes;                  /* a bit for each size class in use */
    unsigned long long frees;
    uint32_t exhausted;  /* a malloc has failed */
    uint32_t overflowed; /* a block found no room here, so an address in no block proves nothing */
    struct gmc_heap_block blocks[GMC_HEAP_BUCKETS][GMC_HEAP_WAYS];
};

/* It ends a context's state. */
#define GMC_HEAP_OFFSET (GMC_DEVICE_STATE_BYTES - sizeof(struct gmc_heap))
