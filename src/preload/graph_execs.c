#include "preload/graph_execs.h"

#include "preload/capture.h"
#include "preload/findings.h"
#include "preload/graph_nodes.h"
#include "preload/map.h"
#include "preload/order.h"
#include "preload/registry.h"
#include "preload/waits.h"

enum {
    /* In a graph of up to this many kernels, any free renews the nodes that find their pointers in memory. */
    SMALL_GRAPH = 64,
};

struct node {
    CUgraphNode handle; /* NULL if the executable graph cannot be changed through it */
    CUgraphNode parent; /* the top-level node of the child graph that holds it, or NULL */
    CUDA_KERNEL_NODE_PARAMS_v2 params;
    uint8_t *bytes; /* the program's arguments */
    size_t size;
    const struct gmc_launch *added; /* with its bounds; NULL if there is nothing to renew */
    uint32_t pointer_count, kernel_name;
    enum coverage coverage;
    struct transfer_side to, from; /* all that a copy or a memset has */
    bool is_kernel;
    bool disabled;
    bool conditional; /* it may run any number of times, and counts as one launch */
};

struct exec {
    CUgraph graph;    /* the one that it was made from */
    bool holds_graph; /* the program has destroyed that, but the driver needs its nodes to change this */
    bool has_events;  /* it orders other streams */
    bool is_counted;
    uint64_t counts[COVERAGE_COUNT];
    uint64_t renewed_at; /* registry_last_free when its nodes were last looked at, or GMC_NEVER */
    size_t kernel_count;
    ARRAY(struct node) nodes;
    struct map disabled;  /* the handles of such nodes, whether or not they can be identified */
    struct map positions; /* of nodes by handle, plus 1 */
};

/* The driver does not let two threads use one executable graph at once, so the lock guards only this map. Any thread
 * may search all that are in it, so the list of an entry's nodes is never resized. */
static struct map execs;
static struct map conditionals; /* the bodies of each node, in a list that ends in NULL */

static struct exec *find_exec(CUgraphExec handle)
{
    HOLD(LOCK_STATE);
    return map_get(&execs, handle);
}

static struct node *find_node(struct exec *exec, CUgraphNode handle)
{
    size_t position = exec ? (uintptr_t)map_get(&exec->positions, handle) : 0;
    return position ? &exec->nodes.items[position - 1] : NULL;
}

static void node_clear(struct node *node)
{
    free(TAKE(node->bytes));
    free((void *)TAKE(node->added));
    node->to.size = node->from.size = 0;
}

static void node_describe(struct node *node, const CUDA_KERNEL_NODE_PARAMS_v2 *params)
{
    struct node_kernel found = graph_node_kernel(params);
    struct kernel *kernel = found.kernel;
    struct arguments arguments;
    node_clear(node);
    node->params = *params;
    if (found.added && arguments_init(&arguments, kernel, params->kernelParams, params->extra)) {
        const struct gmc_kernel_plan *plan = &kernel->info->plan;
        node->size = arguments.own_size;
        node->bytes = memcpy(xcalloc(1, node->size), arguments.bytes, node->size);
        node->added = memcpy(xcalloc(1, plan->launch_size), found.added, plan->launch_size);
        node->pointer_count = plan->pointer_count;
        arguments_deinit(&arguments);
        HOLD(LOCK_STATE);
        node->kernel_name = kernel_name(kernel);
    }
    node->coverage = launch_coverage(kernel, node->added && node->added->flags & GMC_LAUNCH_QUIET);
}

static struct node *add_node(struct exec *exec, CUgraphNode handle, CUgraphNode parent, bool changeable)
{
    if (changeable)
        map_put(&exec->positions, handle, (void *)(exec->nodes.count + 1));
    return ARRAY_PUSH(exec->nodes, {.handle = changeable ? handle : NULL, .parent = parent});
}

static void add_kernel_node(struct exec *exec, CUgraphNode handle, CUgraphNode parent, bool changeable)
{
    CUDA_KERNEL_NODE_PARAMS_v2 params = {0};
    if (driver.cuGraphKernelNodeGetParams_v2(handle, &params))
        return;
    struct node *node = add_node(exec, handle, parent, changeable);
    node->is_kernel = true;
    exec->kernel_count++;
    node_describe(node, &params);
    if (graph_node_is_updatable(handle)) /* new parameters from the host would undo what kernels have changed */
        node_clear(node);
}

static void node_describe_transfer(struct node *node, struct transfer transfer)
{
    node->to = transfer.to;
    node->from = transfer.from;
    transfer_watch(&node->to, &node->from);
}

static struct transfer transfer_in(CUgraphNode handle, CUgraphNodeType type)
{
    CUDA_MEMCPY3D copy = {0};
    CUDA_MEMSET_NODE_PARAMS set = {0};
    if (type == CU_GRAPH_NODE_TYPE_MEMCPY)
        return transfer_of_3d(driver.cuGraphMemcpyNodeGetParams(handle, &copy) ? NULL : &copy);
    return transfer_of_set_node(driver.cuGraphMemsetNodeGetParams(handle, &set) ? NULL : &set);
}

void graph_execs_conditional_added(CUgraphNode node, const CUgraph *bodies, size_t count)
{
    HOLD(LOCK_STATE);
    free(map_put(&conditionals, node, memcpy(xcalloc(count + 1, sizeof *bodies), bodies, count * sizeof *bodies)));
}

static const CUgraph *bodies_of(CUgraphNode node)
{
    HOLD(LOCK_STATE);
    return map_get(&conditionals, node);
}

static void add_nodes(struct exec *exec, CUgraph graph, CUgraphNode parent, bool changeable);

static void add_bodies(struct exec *exec, CUgraphNode node, CUgraphNode parent, bool changeable)
{
    size_t first = exec->nodes.count;
    for (const CUgraph *body = bodies_of(node); body && *body; body++)
        add_nodes(exec, *body, parent, changeable);
    for (size_t i = first; i < exec->nodes.count; i++)
        exec->nodes.items[i].conditional = true;
}

static void add_nodes(struct exec *exec, CUgraph graph, CUgraphNode parent, bool changeable)
{
    size_t count = 0;
    if (driver.cuGraphGetNodes(graph, NULL, &count) || !count)
        return;
    AUTO_FREE CUgraphNode *handles = xcalloc(count, sizeof *handles);
    driver.cuGraphGetNodes(graph, handles, &count);
    for (size_t i = 0; i < count; i++) {
        CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
        CUgraph child = NULL;
        driver.cuGraphNodeGetType(handles[i], &type);
        if (type == CU_GRAPH_NODE_TYPE_KERNEL)
            add_kernel_node(exec, handles[i], parent, changeable);
        else if (type == CU_GRAPH_NODE_TYPE_GRAPH && !driver.cuGraphChildGraphNodeGetGraph(handles[i], &child))
            add_nodes(exec, child, parent ?: handles[i], changeable);
        else if (type == CU_GRAPH_NODE_TYPE_MEMCPY || type == CU_GRAPH_NODE_TYPE_MEMSET)
            node_describe_transfer(add_node(exec, handles[i], parent, changeable), transfer_in(handles[i], type));
        else if (type != CU_GRAPH_NODE_TYPE_EMPTY)
            exec->has_events = true;
        if ((int)type == NODE_TYPE_CONDITIONAL)
            add_bodies(exec, handles[i], parent ?: handles[i], changeable);
    }
}

/* Has the nodes of `contents`, which can be changed only if that is the graph that it was made from. */
static struct exec *exec_create(CUgraph graph, CUgraph contents)
{
    struct exec *exec = xcalloc(1, sizeof *exec);
    exec->graph = graph;
    exec->renewed_at = GMC_NEVER;
    add_nodes(exec, contents, NULL, contents == graph);
    return exec;
}

static void exec_destroy(struct exec *exec)
{
    if (!exec)
        return;
    ARRAY_EACH (node, exec->nodes)
        node_clear(node);
    map_clear(&exec->positions);
    map_clear(&exec->disabled);
    free(exec->nodes.items);
    free(exec);
}

static CUresult instantiated(CUresult result, const CUgraphExec *handle, CUgraph graph)
{
    if (result)
        return result;
    struct exec *exec = exec_create(graph, graph);
    HOLD(LOCK_STATE);
    exec_destroy(map_put(&execs, *handle, exec));
    return result;
}

CUresult on_instantiate(struct call *call, CUgraphExec *ret, CUgraph graph, CUgraphNode *ret_node, char *log,
                        size_t size)
{
    return instantiated(FORWARD(cuGraphInstantiate_v2)(ret, graph, ret_node, log, size), ret, graph);
}

CUresult on_instantiate_with(struct call *call, CUgraphExec *ret, CUgraph graph, uint64_t flags_or_params)
{
    return instantiated(FORWARD(cuGraphInstantiateWithFlags)(ret, graph, flags_or_params), ret, graph);
}

/* The driver pairs the new graph's nodes with the old ones by itself, and does not say how. Those that were disabled
 * stay disabled, and a node that cannot be identified may be one that does not run. */
static CUresult updated(CUresult result, CUgraphExec handle, CUgraph graph)
{
    struct exec *old = result ? NULL : find_exec(handle);
    if (!old)
        return result;
    struct exec *exec = exec_create(old->graph, graph);
    HOLD(LOCK_STATE);
    exec->holds_graph = old->holds_graph;
    exec->disabled.entries = TAKE(old->disabled.entries);
    ARRAY_EACH (node, exec->nodes) {
        node->disabled = map_get(&exec->disabled, node->handle);
        if (!node->handle && exec->disabled.entries)
            node_clear(node);
    }
    exec_destroy(map_put(&execs, handle, exec));
    return result;
}

CUresult on_exec_update(struct call *call, CUgraphExec handle, CUgraph graph, CUgraphNode *ret_node, void *ret_result)
{
    return updated(FORWARD(cuGraphExecUpdate)(handle, graph, ret_node, ret_result), handle, graph);
}

CUresult on_exec_update_v2(struct call *call, CUgraphExec handle, CUgraph graph, void *ret_info)
{
    return updated(FORWARD(cuGraphExecUpdate_v2)(handle, graph, ret_info), handle, graph);
}

/* The program has changed a node that we cannot identify, so what we know of any such node may be out of date. `child`
 * is a child graph's node whose contents it has replaced, or NULL. */
static void forget_arguments(struct exec *exec, CUgraphNode child)
{
    ARRAY_EACH (node, exec->nodes) {
        if (!node->handle || (child && node->parent == child))
            node_clear(node);
    }
}

void graph_execs_node_changed(CUgraphExec handle, CUgraphNode node_handle, const CUDA_KERNEL_NODE_PARAMS_v2 *params)
{
    struct exec *exec = find_exec(handle);
    struct node *node = find_node(exec, node_handle);
    if (node) {
        node_describe(node, params);
        exec->is_counted = false;
    } else if (exec) {
        forget_arguments(exec, NULL);
    }
}

void graph_execs_transfer_changed(CUgraphExec handle, CUgraphNode node_handle, struct transfer transfer)
{
    struct exec *exec = find_exec(handle);
    struct node *node = find_node(exec, node_handle);
    if (node) {
        node_describe_transfer(node, transfer);
    } else if (exec) {
        ARRAY_EACH (other, exec->nodes) {
            if (!other->handle && !other->is_kernel)
                node_clear(other);
        }
    }
}

void graph_execs_child_changed(CUgraphExec handle, CUgraphNode node)
{
    struct exec *exec = find_exec(handle);
    if (exec)
        forget_arguments(exec, node);
}

CUresult on_exec_set_child(struct call *call, CUgraphExec handle, CUgraphNode node, CUgraph child)
{
    CUresult result = FORWARD(cuGraphExecChildGraphNodeSetParams)(handle, node, child);
    if (!result)
        graph_execs_child_changed(handle, node);
    return result;
}

CUresult on_node_set_enabled(struct call *call, CUgraphExec handle, CUgraphNode node_handle, unsigned enabled)
{
    CUresult result = FORWARD(cuGraphNodeSetEnabled)(handle, node_handle, enabled);
    struct exec *exec = result ? NULL : find_exec(handle);
    struct node *node = find_node(exec, node_handle);
    if (exec && enabled)
        map_remove(&exec->disabled, node_handle);
    else if (exec)
        map_put(&exec->disabled, node_handle, exec);
    if (node) {
        node->disabled = !enabled;
        exec->is_counted = false;
        exec->renewed_at = GMC_NEVER;
    } else if (exec) {
        forget_arguments(exec, NULL);
    }
    return result;
}

static const struct gmc_range *ranges_of(const struct node *node)
{
    return (const struct gmc_range *)(node->added + 1);
}

/* Returns the first of a node's ranges whose block has gone since, or NULL. The caller holds LOCK_STATE. */
static const struct gmc_range *stale_range(const struct node *node)
{
    for (const struct gmc_range *range = ranges_of(node); range < ranges_of(node) + node->added->range_count; range++) {
        const struct block *block = registry_find_innermost(range->start);
        bool same = block_is_live(block) && !block->is_pool && block->record.born <= node->added->since;
        if (range->size && !same && !registry_find(LAYER_CAPTURED, range->start))
            return range;
    }
    return NULL;
}

static bool needs_renewal(const struct exec *exec, const struct node *node)
{
    HOLD(LOCK_STATE);
    if (!node->added || node->disabled || node->added->since >= registry_last_free())
        return false;
    return stale_range(node) || (exec->kernel_count <= SMALL_GRAPH && node->added->range_count > node->pointer_count);
}

static bool renew(struct call *call, CUgraphExec handle, struct node *node)
{
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, node->bytes, CU_LAUNCH_PARAM_BUFFER_SIZE, &node->size,
                     CU_LAUNCH_PARAM_END};
    CUDA_KERNEL_NODE_PARAMS_v2 params = node->params;
    params.kernelParams = NULL;
    params.extra = extra;
    struct node_launch renewed;
    if (!node->handle || graph_node_begin(&renewed, call, NULL, &params, node->added))
        return false;
    CUresult result = driver.cuGraphExecKernelNodeSetParams_v2(handle, node->handle, &renewed.params);
    if (!result)
        node_describe(node, &renewed.params);
    return !launch_end(&renewed.launch, result);
}

/* The kernel would use freed memory unseen, so the host says what it knows. */
static void report_stale(struct call *call, struct node *node)
{
    call_stack(call);
    HOLD(LOCK_STATE);
    const struct gmc_range *range = node->added ? stale_range(node) : NULL;
    const struct block *block = range ? registry_find_innermost(range->start) : NULL;
    if (!block || block_is_live(block) || range >= ranges_of(node) + node->pointer_count ||
        node->coverage == COVERAGE_FILTERED || node->conditional)
        return;
    findings_send(call, (struct gmc_host_finding){.kind = GMC_FINDING_USE_AFTER_ASYNC_FREE,
                                                  .detail = node->kernel_name,
                                                  .address = range->start,
                                                  .block = block->record});
    node_clear(node);
}

static bool freed_since_renewal(struct exec *exec)
{
    HOLD(LOCK_STATE);
    uint64_t before = exec->renewed_at;
    exec->renewed_at = registry_last_free();
    return exec->renewed_at != before;
}

static void prepare_replay(struct call *call, CUgraphExec handle, struct exec *exec)
{
    if (freed_since_renewal(exec)) {
        ARRAY_EACH (node, exec->nodes) {
            if (needs_renewal(exec, node) && !renew(call, handle, node))
                report_stale(call, node);
            else if (!node->is_kernel && !node->disabled && !node->conditional &&
                     transfer_report_freed(call, node->to, node->from))
                node_clear(node);
        }
    }
    if (exec->is_counted)
        return;
    memset(exec->counts, 0, sizeof exec->counts);
    ARRAY_EACH (node, exec->nodes)
        exec->counts[node->coverage] += node->is_kernel && !node->disabled;
    exec->is_counted = true;
}

static void note_uses(const struct call *call, const struct exec *exec, CUstream stream)
{
    ARRAY_EACH (node, exec->nodes) {
        for (uint32_t i = 0; node->added && !node->disabled && i < node->pointer_count; i++) {
            uint64_t address = ranges_of(node)[i].start;
            order_used(call, registry_find(LAYER_DRIVER, address), address, stream, node->kernel_name);
        }
    }
}

static void note_replay(const struct call *call, const struct exec *exec, struct context *context, CUstream stream)
{
    HOLD(LOCK_STATE);
    waits_note_launch(context, stream, registry_stamp_launch().clock, (struct launch_note){.stack = call->stack},
                      !exec->counts[COVERAGE_FILTERED] && !exec->counts[COVERAGE_UNCHECKED]);
    order_queued(stream);
    if (order_in_use() && !exec->has_events)
        note_uses(call, exec, stream);
}

CUresult on_graph_launch(struct call *call, CUgraphExec handle, CUstream given_stream)
{
    CUstream stream = call_stream(call, given_stream);
    struct exec *exec = find_exec(handle);
    struct context *context = exec && !capture_includes(stream) ? context_of_stream(stream) : NULL;
    if (!context)
        return FORWARD(cuGraphLaunch)(handle, given_stream);
    call_stack(call);
    prepare_replay(call, handle, exec);
    note_replay(call, exec, context, stream);
    if (exec->has_events)
        order_settle();
    CUresult result = FORWARD(cuGraphLaunch)(handle, given_stream);
    if (!result)
        launch_count(exec->counts);
    launch_submitted(call, context, stream, result);
    return result;
}

struct graph_search {
    CUgraph graph;
    struct exec *found;
};

static bool match_graph(void *value, void *argument)
{
    struct graph_search *search = argument;
    if (((struct exec *)value)->graph == search->graph)
        search->found = value;
    return false;
}

/* Returns false if no executable graph needs it. */
static bool hand_over(CUgraph graph)
{
    HOLD(LOCK_STATE);
    struct graph_search search = {graph, NULL};
    map_sweep(&execs, match_graph, &search);
    if (search.found)
        search.found->holds_graph = true;
    return search.found;
}

CUresult on_graph_destroy(struct call *call, CUgraph graph)
{
    return graph && hand_over(graph) ? CUDA_SUCCESS : FORWARD(cuGraphDestroy)(graph);
}

static struct exec *take_exec(CUgraphExec handle)
{
    HOLD(LOCK_STATE);
    return map_remove(&execs, handle);
}

CUresult on_exec_destroy(struct call *call, CUgraphExec handle)
{
    struct exec *exec = take_exec(handle);
    CUresult result = FORWARD(cuGraphExecDestroy)(handle);
    if (exec && exec->holds_graph && !hand_over(exec->graph))
        driver.cuGraphDestroy(exec->graph);
    exec_destroy(exec);
    return result;
}

static bool forget_handle(void *exec, void *handle)
{
    struct node *node = find_node(exec, handle);
    map_remove(&((struct exec *)exec)->positions, handle);
    ARRAY_EACH (other, ((struct exec *)exec)->nodes) {
        if (other == node || other->parent == handle)
            other->handle = NULL;
    }
    return false;
}

CUresult on_node_destroy(struct call *call, CUgraphNode handle)
{
    CUresult result = FORWARD(cuGraphDestroyNode)(handle);
    HOLD(LOCK_STATE);
    if (!result)
        map_sweep(&execs, forget_handle, handle);
    return result;
}
