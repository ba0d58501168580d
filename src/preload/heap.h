/* Blocks from malloc in kernels that were never freed. */
#pragma once

#include "preload/context.h"

/* Notes the blocks that are live now, since the GPU may be gone by the time they count as leaks. No kernel of the
 * context may be running. The caller holds no lock. */
void heap_take_stock(struct context *context);

/* Reports those that were noted last. The caller holds LOCK_STATE. */
void heap_report_leaks(struct context *context);
