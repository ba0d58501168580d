/* Judges the accesses that the GPU could not, because no block in the index explains their address. */
#pragma once

#include "preload/context.h"

/* After a wait for the GPU: if a log has changed, judges it and has the command print it. The caller holds no lock. */
void verdicts_update(void);

/* For these the caller holds LOCK_STATE. */

/* The context has died, so the hardware may have refused an address that seemed valid. */
void verdicts_after_failure(struct context *context);
void verdicts_end(struct context *context);

/* The kernel's pointer rules that have been reported for leading into another allocation. Programs do that on purpose,
 * and would otherwise take the slow path at every such access. The caller holds LOCK_STATE. */
uint32_t verdicts_crossing_pointers(const struct context *context, uint32_t module, uint32_t kernel);
