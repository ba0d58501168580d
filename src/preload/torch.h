/* Sees each tensor that PyTorch's own caching allocator hands out, with its exact size and with padding. */
#pragma once

#include "preload/driver.h"

/* Does nothing unless PyTorch is loaded. The caller holds no lock. */
void torch_attach(void);

/* Whether this thread is getting memory for a tensor, which has padding of its own. */
bool torch_is_allocating(void);

/* The caller holds no lock. */
void torch_capture_begins(CUstream stream);
