/* Blocks that an allocator in the program hands out from memory that it got from the driver. The caller holds
 * LOCK_STATE. */
#pragma once

#include "preload/registry.h"

/* Makes a range invalid until blocks are added to it. The rest of the block that holds it stays valid. Returns false if
 * no live block holds it. */
bool pools_open(uint64_t start, uint64_t size);
/* Makes it valid again. */
void pools_close(uint64_t start, uint64_t size);
/* Opens the whole of the block that holds an address, if it is not a pool already. Returns it, or NULL. */
struct block *pools_open_whole(uint64_t address);

/* Adds a block of `size` bytes, with padding up to `occupied`. Returns NULL if it is not in a pool. */
struct block *pools_add(uint64_t start, uint64_t size, uint64_t occupied, uint32_t stack);
/* A quicker way to the same, which works if the last block at that address was a tensor just like this one. */
bool pools_reuse(uint64_t start, uint64_t size, uint64_t occupied, uint32_t stack);

/* The live block that starts at an address, or NULL. */
struct block *pools_find(uint64_t start);
void pools_free(struct block *block, uint32_t stack);
