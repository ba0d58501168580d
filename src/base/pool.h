/* Memory that is freed all at once. All zeros is an empty pool. */
#pragma once

#include "base/memory.h"

struct pool {
    ARRAY(void *) blocks;
};

/* Takes `memory`, which may be NULL, and returns it. */
static inline void *pool_keep(struct pool *pool, void *memory)
{
    if (memory)
        ARRAY_PUSH(pool->blocks, memory);
    return memory;
}

static inline void pool_deinit(struct pool *pool)
{
    ARRAY_EACH (block, pool->blocks)
        free(*block);
    free(pool->blocks.items);
}
#define AUTO_POOL __attribute__((cleanup(pool_deinit)))
