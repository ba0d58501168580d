/* Kernel nodes of graphs. The caller holds no lock. */
#pragma once

#include "preload/launch.h"

struct node_launch {
    CUDA_KERNEL_NODE_PARAMS_v2 params; /* for the driver */
    struct launch launch;
};

struct node_kernel {
    struct kernel *kernel;
    const void *added; /* the gmc_launch among the node's arguments, which may be unaligned; NULL if it has none */
};

struct node_kernel graph_node_kernel(const CUDA_KERNEL_NODE_PARAMS_v2 *params);

/* Whether kernels may change its arguments. */
bool graph_node_is_updatable(CUgraphNode handle);

/* As launch_begin; `renewed` is as in its request. `handle` is NULL for a new node. */
CUresult graph_node_begin(struct node_launch *node, struct call *call, CUgraphNode handle,
                          const CUDA_KERNEL_NODE_PARAMS_v2 *given, const struct gmc_launch *renewed);
