/* Which launches may still be running, as far as the program's own waits tell. The caller holds LOCK_STATE. */
#pragma once

#include "preload/context.h"

/* Before a launch reaches the driver. The caller takes one from `context->submitting` once it has. */
void waits_note_launch(struct context *context, CUstream stream, uint64_t clock);

void waits_update_oldest_launch(void);

/* Waits for a stream as the program would. For this one the caller holds no lock. */
CUresult waits_synchronize(struct context *context, CUstream stream);
