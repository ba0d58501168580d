/* How much padding a block gets. */
#pragma once

#include <stdint.h>

struct padded {
    uint64_t size; /* to ask the driver for */
    uint64_t cost; /* the memory that this takes beyond the program's own request */
};

/* For a block from the driver. `row` is the pitch of an array, or 0. The caller holds LOCK_STATE. */
struct padded padding_for_allocation(uint64_t size, uint64_t row);

/* For a block from one of the driver's pools, which pack blocks of every size. */
struct padded padding_for_stream_ordered(uint64_t size);

/* The bytes to add to a block that comes from a pool. */
uint64_t padding_for_pooled(uint64_t size);
