/* Judges the accesses that the GPU could not, because no block in the index explains their address. */
#pragma once

#include "preload/context.h"

/* After a wait for the GPU: if a log has changed, judges it and has the command print it. The caller holds no lock. */
void verdicts_update(void);

/* For these the caller holds LOCK_STATE. */

/* The context has died, so the hardware may have refused an address that seemed valid. */
void verdicts_after_failure(struct context *context);
void verdicts_end(struct context *context);
