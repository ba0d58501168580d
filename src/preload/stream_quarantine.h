/* Blocks that were freed in stream order, and are held back from their pool, which would hand them out again at once.
 *
 * Each is given back in the stream that freed it, and as a rule in place of a later free there, so nothing waits and no
 * streams are ordered that the program did not order. Streams are given as call_stream returns them. */
#pragma once

#include "preload/context.h"
#include "preload/registry.h"

/* For these the caller holds LOCK_STATE. */

/* Holds a block that is about to die, if there is room. `context` is that of the stream. */
bool stream_quarantine_add(const struct block *block, const struct context *context, CUstream stream);
uint64_t stream_quarantine_bytes(CUdevice device);

/* For these the caller holds no lock. */

/* After an addition: gives back the oldest blocks of that stream, while there are too many. */
void stream_quarantine_trim(const struct context *context, CUstream stream);

/* Gives back those of a stream, of a context, or all; NULL matches any. */
void stream_quarantine_flush(const struct context *context, CUstream stream);

/* Gives all back, and waits until their memory can serve any allocation. */
void stream_quarantine_drain(void);
