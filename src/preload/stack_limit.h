/* The stack that each thread gets. The checks need GMC_STACK_RESERVE bytes beyond the program's own. A kernel whose
 * need is known declares them in its cubin; for the others the context's limit is raised, which the program does not
 * see. */
#pragma once

#include "gmemcheck/launch.h"
#include "preload/context.h"

/* Returns the bytes that the program may use in a launch of this kernel. The caller holds LOCK_STATE. */
uint32_t stack_limit_for(struct context *context, const struct gmc_kernel_plan *plan);

/* Before launching a kernel whose need is unknown. The caller holds no lock. */
void stack_limit_reserve(struct context *context);
