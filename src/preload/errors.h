/* Which failed driver calls are the program's errors. The caller holds no lock. */
#pragma once

#include "preload/call.h"
#include "preload/context.h"

/* For the end of every call, whether it failed or not. */
void errors_note(struct call *call, CUresult result);

/* Reports the death of a context once. Returns false if `result` is not an error that kills one. `call` may be NULL. */
bool errors_note_sticky(struct context *context, struct call *call, CUresult result);
