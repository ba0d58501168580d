/* Stream capture. */
#pragma once

#include "preload/context.h"

/* 0 unless a capture is open that can still give a graph. It changes after every time that none was. */
uint64_t capture_current(void);
/* Whether one of those is in this context. */
bool capture_current_in(const struct context *context);

bool capture_ever_began(void);

/* `stream` is as call_stream returns it. */
bool capture_includes(CUstream stream);

/* Ends the captures that would get in the way of a last wait for a context. Those that other threads are still busy
 * with are left, unless `all` is set. */
void capture_give_up(const struct context *context, bool all);
/* Before a stream is destroyed, and after a context was. The other argument is NULL. */
void capture_forget(const struct context *context, CUstream stream);
