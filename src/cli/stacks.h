/* Call stacks as findings have them, from the journal's addresses and the faults' registers. */
#pragma once

#include "cli/process.h"

/* The process owns the result, and works each stack out once. */
struct finding_stack stacks_host(struct process *process, uint32_t id);
void stacks_forget(struct process *process);

/* `module` may be NULL. */
struct finding_stack stacks_device(const struct process *process, struct module *module, const struct gmc_fault *fault,
                                   struct pool *pool);
