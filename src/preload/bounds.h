/* Fills in the bounds that follow a gmc_launch, from the pointers among the arguments. The caller holds LOCK_STATE. */
#pragma once

#include "preload/arguments.h"
#include "preload/registry.h"

/* Called for each argument word that the kernel's accesses were traced to, with the block that holds it. */
struct bounds_observer {
    void (*visit)(struct block *block, uint64_t address, void *argument);
    void *argument;
};

/* The gmc_launch must be filled in already. `variables` is as variables_of gives it; `observer` may be NULL. */
void bounds_fill(struct arguments *arguments, const struct kernel *kernel, const struct span *variables,
                 const struct bounds_observer *observer);
