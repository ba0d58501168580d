/* Which launches may still be running, as far as the program's own waits tell. The caller holds LOCK_STATE. */
#pragma once

#include "preload/context.h"

/* Before a launch reaches the driver. The caller takes one from `context->submitting` once it has. */
void waits_note_launch(struct context *context, CUstream stream, uint64_t clock, struct launch_note note, bool checked);

void waits_update_oldest_launch(void);

/* For the rest, the caller holds no lock. */

/* What a wait will have covered if it succeeds. */
struct wait {
    struct context *context; /* NULL unless it covers all of this context's launches */
    uint64_t launches;
};

/* These go around a call that waits. `stream` is NULL for a whole context, and `handle` for the current one. */
struct wait waits_begin(CUcontext handle, CUstream stream);
CUresult waits_end(struct wait wait, CUstream stream, CUresult result);

/* Waits for a stream as the program would. */
CUresult waits_synchronize(struct context *context, CUstream stream);
