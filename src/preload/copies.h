/* Hooks of copies, memsets and stream memory operations, and the bytes that each touches. */
#pragma once

#include "preload/transfers.h"

/* `params` may be NULL. */
struct transfer transfer_of_3d(const CUDA_MEMCPY3D *params);
struct transfer transfer_of_set_node(const CUDA_MEMSET_NODE_PARAMS *params);
struct transfer transfer_of_value(const CUstreamBatchMemOpParams *operation);
