/* Executable graphs. A kernel node keeps the bounds that it was given, so after a free it needs new ones before the
 * graph runs again, and a copy or a memset is judged again. The caller holds no lock. */
#pragma once

#include "preload/copies.h"

/* `params` are as the driver got them, with the added argument. */
void graph_execs_node_changed(CUgraphExec handle, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS_v2 *params);
void graph_execs_transfer_changed(CUgraphExec handle, CUgraphNode node, struct transfer transfer);
void graph_execs_child_changed(CUgraphExec handle, CUgraphNode node);

/* The driver names the bodies of a conditional node only when it is added. */
void graph_execs_conditional_added(CUgraphNode node, const CUgraph *bodies, size_t count);
