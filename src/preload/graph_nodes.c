/* Hooks that add nodes to a graph, or change them. */
#include "preload/graph_nodes.h"

#include "preload/allocations.h"
#include "preload/copies.h"
#include "preload/graph_execs.h"

/* Where a generic node's parameters go. */
struct node_target {
    enum { TARGET_ADD, TARGET_ADD_WITH_EDGES, TARGET_SET } kind;
    CUgraphNode *ret;
    CUgraph graph;
    const CUgraphNode *dependencies;
    const void *edges;
    size_t count;
    CUgraphNode node;
};

#define CHECKED(description, forward) CHECKED_TRANSFER(description, NULL, forward)
#define CHECKED_VALUES(params, forward) \
    CHECKED_BATCH(count_values(params), transfer_of_value(&(params)->paramArray[part]), NULL, forward)

static size_t count_values(const CUDA_BATCH_MEM_OP_NODE_PARAMS *params)
{
    return params && params->paramArray ? params->count : 0;
}

static struct transfer transfer_of_node(const struct node_params *params)
{
    if (params && params->type == CU_GRAPH_NODE_TYPE_MEMCPY)
        return transfer_of_3d(&params->copy.params);
    return transfer_of_set_node(params && params->type == CU_GRAPH_NODE_TYPE_MEMSET ? &params->set : NULL);
}

static const void *function_of(const CUDA_KERNEL_NODE_PARAMS_v2 *params)
{
    return params->func ?: (const void *)params->kern;
}

static CUcontext context_of(const CUDA_KERNEL_NODE_PARAMS_v2 *params)
{
    return params->func ? NULL : params->ctx;
}

struct node_kernel graph_node_kernel(const CUDA_KERNEL_NODE_PARAMS_v2 *params)
{
    struct node_kernel found = {launch_kernel(function_of(params), context_of(params)), NULL};
    if (kernel_is_rewritten(found.kernel))
        found.added = arguments_added(found.kernel, params->kernelParams, params->extra);
    return found;
}

bool graph_node_is_updatable(CUgraphNode handle)
{
    union {
        int updatable;
        CUkernelNodeAttrValue value;
    } attribute = {0};
    return !driver.cuGraphKernelNodeGetAttribute(handle, ATTRIBUTE_DEVICE_UPDATABLE, &attribute) && attribute.updatable;
}

CUresult graph_node_begin(struct node_launch *node, struct call *call, CUgraphNode handle,
                          const CUDA_KERNEL_NODE_PARAMS_v2 *given, const struct gmc_launch *renewed)
{
    if (!given)
        return CUDA_ERROR_INVALID_VALUE;
    node->params = (CUDA_KERNEL_NODE_PARAMS_v2){0};
    memcpy(&node->params, given, call->traits & FIRST_VERSION ? sizeof(CUDA_KERNEL_NODE_PARAMS_v1) : sizeof *given);
    /* A node's cluster size is an attribute, which may be set at any later time. */
    struct launch_request request = {.function = function_of(&node->params),
                                     .context = context_of(&node->params),
                                     .shared_bytes = node->params.sharedMemBytes,
                                     .cluster = !renewed || renewed->shared_mask != UINT32_MAX,
                                     .updatable = handle && graph_node_is_updatable(handle),
                                     .params = node->params.kernelParams,
                                     .extra = node->params.extra,
                                     .renewed = renewed};
    CUresult result = launch_begin(&node->launch, call, &request);
    node->params.kernelParams = node->launch.params;
    node->params.extra = node->launch.extra;
    return result;
}

CUresult on_add_kernel_node(struct call *call, CUgraphNode *ret, CUgraph graph, const CUgraphNode *dependencies,
                            size_t count, const CUDA_KERNEL_NODE_PARAMS_v2 *params)
{
    struct node_launch node;
    return graph_node_begin(&node, call, NULL, params, NULL)
               ?: launch_end(&node.launch,
                             FORWARD(cuGraphAddKernelNode_v2)(ret, graph, dependencies, count, &node.params));
}

CUresult on_set_kernel_node(struct call *call, CUgraphNode handle, const CUDA_KERNEL_NODE_PARAMS_v2 *params)
{
    struct node_launch node;
    return graph_node_begin(&node, call, handle, params, NULL)
               ?: launch_end(&node.launch, FORWARD(cuGraphKernelNodeSetParams_v2)(handle, &node.params));
}

/* The node's pointers were traced on the ground that they stay as they are. */
static void loosen(struct call *call, CUgraphNode handle)
{
    CUDA_KERNEL_NODE_PARAMS_v2 params = {0};
    const void *added = driver.cuGraphKernelNodeGetParams_v2(handle, &params) ? NULL : graph_node_kernel(&params).added;
    if (!added)
        return;
    struct gmc_launch before;
    memcpy(&before, added, sizeof before);
    struct node_launch node;
    if (!graph_node_begin(&node, call, handle, &params, &before))
        launch_end(&node.launch, driver.cuGraphKernelNodeSetParams_v2(handle, &node.params));
}

CUresult on_set_node_attribute(struct call *call, CUgraphNode handle, int attribute, const void *value)
{
    CUresult result = FORWARD(cuGraphKernelNodeSetAttribute)(handle, attribute, value);
    if (!result && attribute == ATTRIBUTE_DEVICE_UPDATABLE)
        loosen(call, handle);
    return result;
}

static CUresult end_exec_change(struct node_launch *node, CUgraphExec exec, CUgraphNode handle, CUresult result)
{
    if (!result)
        graph_execs_node_changed(exec, handle, &node->params);
    return launch_end(&node->launch, result);
}

static CUresult end_exec_transfer(struct transfer transfer, CUgraphExec exec, CUgraphNode handle, CUresult result)
{
    if (!result)
        graph_execs_transfer_changed(exec, handle, transfer);
    return result;
}

CUresult on_exec_set_kernel_node(struct call *call, CUgraphExec exec, CUgraphNode handle,
                                 const CUDA_KERNEL_NODE_PARAMS_v2 *params)
{
    struct node_launch node;
    return graph_node_begin(&node, call, handle, params, NULL)
               ?: end_exec_change(&node, exec, handle,
                                  FORWARD(cuGraphExecKernelNodeSetParams_v2)(exec, handle, &node.params));
}

CUresult on_exec_set_node(struct call *call, CUgraphExec exec, CUgraphNode handle, struct node_params *given)
{
    if (given && given->type == CU_GRAPH_NODE_TYPE_BATCH_MEM_OP)
        return CHECKED_VALUES(&given->values, FORWARD(cuGraphExecNodeSetParams)(exec, handle, given));
    if (given && (given->type == CU_GRAPH_NODE_TYPE_MEMCPY || given->type == CU_GRAPH_NODE_TYPE_MEMSET)) {
        struct transfer changed = transfer_of_node(given);
        CUresult result = CHECKED(changed, FORWARD(cuGraphExecNodeSetParams)(exec, handle, given));
        return end_exec_transfer(changed, exec, handle, result);
    }
    if (!given || given->type != CU_GRAPH_NODE_TYPE_KERNEL) {
        CUresult result = FORWARD(cuGraphExecNodeSetParams)(exec, handle, given);
        if (!result && given && given->type == CU_GRAPH_NODE_TYPE_GRAPH)
            graph_execs_child_changed(exec, handle);
        return result;
    }
    struct node_launch node;
    CUresult result = graph_node_begin(&node, call, handle, &given->kernel, NULL);
    struct node_params params = *given;
    params.kernel = node.params;
    return result ?: end_exec_change(&node, exec, handle, FORWARD(cuGraphExecNodeSetParams)(exec, handle, &params));
}

static CUresult forward_node(struct call *call, const struct node_target *to, struct node_params *params)
{
    if (to->kind == TARGET_ADD)
        return FORWARD(cuGraphAddNode)(to->ret, to->graph, to->dependencies, to->count, params);
    if (to->kind == TARGET_ADD_WITH_EDGES)
        return FORWARD(cuGraphAddNode_v2)(to->ret, to->graph, to->dependencies, to->edges, to->count, params);
    return FORWARD(cuGraphNodeSetParams)(to->node, params);
}

static CUresult forward_kernel_node(struct call *call, const struct node_target *to, const struct node_params *given)
{
    struct node_launch node;
    CUresult result = graph_node_begin(&node, call, to->node, &given->kernel, NULL);
    struct node_params params = *given;
    params.kernel = node.params;
    return result ?: launch_end(&node.launch, forward_node(call, to, &params));
}

/* The parameters are also the output, so they are padded in place. */
static struct allocation begin_alloc_node(struct call *call, CUDA_MEM_ALLOC_NODE_PARAMS *params)
{
    struct allocation allocation = allocation_begin(call, GMC_BLOCK_STREAM_ORDERED, params->bytesize, 0);
    allocation.model.captured = true;
    params->bytesize = allocation.padded_size;
    return allocation;
}

static CUresult end_alloc_node(struct allocation *allocation, CUDA_MEM_ALLOC_NODE_PARAMS *params, CUresult result)
{
    params->bytesize = allocation->model.record.size;
    return allocation_end(allocation, &params->dptr, result);
}

static CUresult put_node(struct call *call, const struct node_target *to, struct node_params *params)
{
    CUgraphNodeType type = params ? params->type : CU_GRAPH_NODE_TYPE_EMPTY;
    if (type == CU_GRAPH_NODE_TYPE_KERNEL)
        return forward_kernel_node(call, to, params);
    if (type == CU_GRAPH_NODE_TYPE_BATCH_MEM_OP)
        return CHECKED_VALUES(&params->values, forward_node(call, to, params));
    if (type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
        struct allocation allocation = begin_alloc_node(call, &params->alloc);
        return end_alloc_node(&allocation, &params->alloc, forward_node(call, to, params));
    }
    if ((int)type == NODE_TYPE_CONDITIONAL && to->kind != TARGET_SET) {
        CUresult result = forward_node(call, to, params);
        if (!result)
            graph_execs_conditional_added(*to->ret, params->conditional.bodies, params->conditional.count);
        return result;
    }
    return CHECKED(transfer_of_node(params), forward_node(call, to, params));
}

CUresult on_add_node(struct call *call, CUgraphNode *ret, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                     struct node_params *params)
{
    return put_node(call, &(struct node_target){TARGET_ADD, ret, graph, dependencies, NULL, count, NULL}, params);
}

CUresult on_add_node_v2(struct call *call, CUgraphNode *ret, CUgraph graph, const CUgraphNode *dependencies,
                        const void *edges, size_t count, struct node_params *params)
{
    struct node_target target = {TARGET_ADD_WITH_EDGES, ret, graph, dependencies, edges, count, NULL};
    return put_node(call, &target, params);
}

CUresult on_set_node(struct call *call, CUgraphNode node, struct node_params *params)
{
    return put_node(call, &(struct node_target){.kind = TARGET_SET, .node = node}, params);
}

CUresult on_add_alloc_node(struct call *call, CUgraphNode *ret, CUgraph graph, const CUgraphNode *dependencies,
                           size_t count, CUDA_MEM_ALLOC_NODE_PARAMS *params)
{
    if (!params)
        return FORWARD(cuGraphAddMemAllocNode)(ret, graph, dependencies, count, params);
    struct allocation allocation = begin_alloc_node(call, params);
    return end_alloc_node(&allocation, params,
                          FORWARD(cuGraphAddMemAllocNode)(ret, graph, dependencies, count, params));
}

CUresult on_get_alloc_node(struct call *call, CUgraphNode node, CUDA_MEM_ALLOC_NODE_PARAMS *ret)
{
    CUresult result = FORWARD(cuGraphMemAllocNodeGetParams)(node, ret);
    if (!result)
        ret->bytesize = allocation_own_size(ret->dptr, ret->bytesize);
    return result;
}

CUresult on_add_copy_node(struct call *call, CUgraphNode *ret, CUgraph graph, const CUgraphNode *dependencies,
                          size_t count, const CUDA_MEMCPY3D *params, CUcontext context)
{
    return CHECKED(transfer_of_3d(params),
                   FORWARD(cuGraphAddMemcpyNode)(ret, graph, dependencies, count, params, context));
}

CUresult on_add_set_node(struct call *call, CUgraphNode *ret, CUgraph graph, const CUgraphNode *dependencies,
                         size_t count, const CUDA_MEMSET_NODE_PARAMS *params, CUcontext context)
{
    return CHECKED(transfer_of_set_node(params),
                   FORWARD(cuGraphAddMemsetNode)(ret, graph, dependencies, count, params, context));
}

CUresult on_set_copy_node(struct call *call, CUgraphNode node, const CUDA_MEMCPY3D *params)
{
    return CHECKED(transfer_of_3d(params), FORWARD(cuGraphMemcpyNodeSetParams)(node, params));
}

CUresult on_set_set_node(struct call *call, CUgraphNode node, const CUDA_MEMSET_NODE_PARAMS *params)
{
    return CHECKED(transfer_of_set_node(params), FORWARD(cuGraphMemsetNodeSetParams)(node, params));
}

CUresult on_exec_set_copy_node(struct call *call, CUgraphExec exec, CUgraphNode node, const CUDA_MEMCPY3D *params,
                               CUcontext context)
{
    struct transfer changed = transfer_of_3d(params);
    CUresult result = CHECKED(changed, FORWARD(cuGraphExecMemcpyNodeSetParams)(exec, node, params, context));
    return end_exec_transfer(changed, exec, node, result);
}

CUresult on_exec_set_set_node(struct call *call, CUgraphExec exec, CUgraphNode node,
                              const CUDA_MEMSET_NODE_PARAMS *params, CUcontext context)
{
    struct transfer changed = transfer_of_set_node(params);
    CUresult result = CHECKED(changed, FORWARD(cuGraphExecMemsetNodeSetParams)(exec, node, params, context));
    return end_exec_transfer(changed, exec, node, result);
}

CUresult on_add_values_node(struct call *call, CUgraphNode *ret, CUgraph graph, const CUgraphNode *dependencies,
                            size_t count, const CUDA_BATCH_MEM_OP_NODE_PARAMS *params)
{
    return CHECKED_VALUES(params, FORWARD(cuGraphAddBatchMemOpNode)(ret, graph, dependencies, count, params));
}

CUresult on_set_values_node(struct call *call, CUgraphNode node, const CUDA_BATCH_MEM_OP_NODE_PARAMS *params)
{
    return CHECKED_VALUES(params, FORWARD(cuGraphBatchMemOpNodeSetParams)(node, params));
}

CUresult on_exec_set_values_node(struct call *call, CUgraphExec exec, CUgraphNode node,
                                 const CUDA_BATCH_MEM_OP_NODE_PARAMS *params)
{
    return CHECKED_VALUES(params, FORWARD(cuGraphExecBatchMemOpNodeSetParams)(exec, node, params));
}
