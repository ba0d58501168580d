/* Writes the index of gmemcheck/blocks.h. The caller holds LOCK_STATE.
 *
 * Each context pins a view of its own of the same memory, so destroying one never takes the index from another. */
#pragma once

#include "gmemcheck/blocks.h"
#include "preload/driver.h"

struct index_entry {
    uint32_t block; /* 0 if it is not in the index */
    uint32_t link_count;
    uint32_t first_link; /* the rest are chained on the host */
};

/* Sets errno on failure. */
bool index_create(void);

/* Makes the index visible to the current context, and gives its device address there. */
CUresult index_attach(CUcontext context, uint64_t *ret);
/* For a context that is gone. */
void index_detach(uint64_t address);

struct index_entry index_add(const struct gmc_block *block);
/* The guard range must lie within the one that the block was added with. */
void index_update(const struct index_entry *entry, const struct gmc_block *block);
void index_remove(struct index_entry *entry);
void index_raise_horizon(uint64_t clock);
uint64_t index_horizon(void);
/* False if no launch that has ended has put the block with this start in its cache. */
bool index_may_be_cached(uint64_t start);
struct gmc_lead index_lead(uint32_t slot);
