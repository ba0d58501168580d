/* Freed blocks that are held back from the driver, so that their addresses stay provably invalid. */
#pragma once

#include "preload/context.h"
#include "preload/registry.h"

/* For these the caller holds LOCK_STATE. */
uint64_t quarantine_limit(const struct context *context); /* in bytes */
bool quarantine_accepts(const struct block *block);
void quarantine_add(const struct block *block);
uint64_t quarantine_device_bytes(CUdevice device);
/* For a context that ends, and takes its memory along. */
void quarantine_forget(const void *context);

/* If it is full and its oldest block is device memory of this context, lets that go and returns its address for the
 * caller to free. Otherwise returns 0. The caller holds no lock. */
uint64_t quarantine_make_room(const struct context *context);

/* These give the oldest blocks, or all, back to the driver. They wait for the GPU. */
void quarantine_trim(void);
void quarantine_drain(void);
