/* How much padding a block gets. */
#pragma once

#include "gmemcheck/blocks.h"

struct padded {
    uint64_t size; /* to ask the driver for */
    uint64_t cost; /* the memory that this takes beyond the program's own request */
};

/* For a block from the driver. `row` is the pitch of an array, or 0. The caller holds LOCK_STATE. */
struct padded padding_for_allocation(enum gmc_block_kind kind, uint64_t size, uint64_t row);

/* The bytes to add to a block that comes from a pool. */
uint64_t padding_for_pooled(uint64_t size);
