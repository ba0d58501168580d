/* Whether each use of a stream-ordered block comes after its allocation and before its free, by vector clocks.
 *
 * Every doubt is settled in the program's favour, and nothing is tracked until the first such block exists. Streams are
 * given as call_stream returns them. */
#pragma once

#include "preload/call.h"
#include "preload/registry.h"

/* Tells the per-thread default streams of different threads apart. */
CUstream order_stream_identity(CUstream stream);
/* A hash of that, which fits in a launch's flags. It is 0 only for NULL. */
uint32_t order_stream_tag(CUstream stream);

/* For these the caller holds no lock. */

/* The host has waited for a stream. */
void order_host_waited(CUstream stream);
/* All work so far counts as ended. */
void order_settle(void);

/* For these the caller holds LOCK_STATE. */

/* Any work was queued. */
void order_queued(CUstream stream);
void order_allocated(struct block *block, CUstream stream);
/* `kernel` is a text id, or 0 for a copy. `block` may be NULL or of any kind. The call has its stack already. */
void order_used(const struct call *call, struct block *block, uint64_t address, CUstream stream, uint32_t kernel);
void order_freed(struct block *block, CUstream stream);
bool order_in_use(void);
