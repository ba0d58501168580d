/* Graphs: their nodes keep bounds, which must follow frees. */
#include <dlfcn.h>
#include <pthread.h>

#include "steps.h"

static CUgraph capture(CUdeviceptr traced)
{
    return capture_in(new_stream(), traced);
}

static void replays_count_and_see_later_blocks(void)
{
    start();
    CUgraphExec exec = instantiate(capture(allocate(100)));
    assert_int_equal(the_journal()->counters.checked_launches, 0);
    CUdeviceptr later = allocate(8);
    replay(exec);
    struct double_added node = replay(exec);
    assert_int_equal(the_journal()->counters.checked_launches, 2);
    assert_int_equal(node.pointer.size, 100);
    assert_int_equal(node.launch.flags, GMC_LAUNCH_GRAPH);
    assert_int_equal(claim_in(&node, later), GMC_CLAIM_VALID);
    assert_int_not_equal(node.launch.epoch, launch(0).launch.epoch);
    assert_int_equal(double_state.graph_changes, 0);
}

static void a_free_renews_the_node(void)
{
    start();
    CUdeviceptr block = allocate(100);
    CUgraph graph = capture(block);
    CUgraphExec exec = instantiate(graph);
    OK(cuGraphDestroy(graph));
    struct double_added before = replay(exec);
    OK(cuMemFree(block));
    struct double_added after = replay(exec);
    assert_memory_equal(double_last_run()->own, &block, sizeof block);
    assert_int_equal(after.pointer.size, 0);
    assert_int_equal(claim_in(&after, block), GMC_CLAIM_FREED);
    assert_int_equal(after.launch.stack, before.launch.stack);
    assert_int_equal(after.launch.number, before.launch.number);
    replay(exec);
    assert_int_equal(double_state.graph_changes, 1);
    OK(cuGraphExecDestroy(exec));
    assert_int_equal(double_state.graphs, 0);
}

static void a_node_that_cannot_be_renewed_is_reported(void)
{
    start();
    CUdeviceptr old = allocate(100), new = allocate(200);
    CUgraph first = capture(old);
    CUgraphExec exec = instantiate(first);
    OK(cuGraphDestroy(first));
    OK(cuGraphExecUpdate_v2(exec, capture(new), NULL));
    OK(cuMemFree(old));
    assert_int_equal(replay(exec).pointer.size, 200);
    expect_no_finding();
    OK(cuMemFree(new));
    replay(exec);
    assert_int_equal(expect_finding(GMC_FINDING_USE_AFTER_ASYNC_FREE)->block.start, new);
    OK(cuGraphExecDestroy(exec));
    assert_int_equal(double_state.graphs, 1);
}

static CUgraphNode add_node(CUgraph graph, struct node_params *params)
{
    CUresult (*add)(CUgraphNode *, CUgraph, void *, void *, size_t, void *) = dlsym(RTLD_DEFAULT, "cuGraphAddNode_v2");
    CUgraphNode node = NULL;
    OK(add(&node, graph, NULL, NULL, 0, params));
    return node;
}

static void a_conditional_body_counts_and_is_renewed(void)
{
    CUgraph graph = NULL;
    start();
    struct fill_arguments arguments = {.traced = allocate(100)};
    struct node_params conditional = {.type = (CUgraphNodeType)NODE_TYPE_CONDITIONAL, .conditional.count = 1};
    OK(cuGraphCreate(&graph, 0));
    add_node(graph, &conditional);
    add_node(conditional.conditional.bodies[0],
             &(struct node_params){.type = CU_GRAPH_NODE_TYPE_KERNEL,
                                   .kernel = {.func = fill, .kernelParams = FILL_PARAMS(arguments)}});
    CUgraphExec exec = instantiate(graph);
    assert_int_equal(replay(exec).pointer.size, 100);
    assert_int_equal(the_journal()->counters.checked_launches, 1);
    OK(cuMemFree(arguments.traced));
    assert_int_equal(replay(exec).pointer.size, 0);
}

static void built_nodes_get_bounds(void)
{
    CUgraph graph = NULL;
    CUgraphNode node = NULL;
    start();
    struct fill_arguments arguments = {.traced = allocate(100)};
    CUDA_KERNEL_NODE_PARAMS_v2 params = {.func = fill, .kernelParams = FILL_PARAMS(arguments)};
    OK(cuGraphCreate(&graph, 0));
    OK(cuGraphAddKernelNode_v2(&node, graph, NULL, 0, &params));
    assert_int_equal(replay(instantiate(graph)).pointer.size, 100);

    arguments.traced = allocate(200);
    node = add_node(graph, &(struct node_params){.type = CU_GRAPH_NODE_TYPE_KERNEL, .kernel = params});
    assert_int_equal(replay(instantiate(graph)).pointer.size, 200);

    arguments.traced = allocate(300);
    OK(cuGraphKernelNodeSetParams_v2(node, &params));
    CUgraphExec exec = instantiate(graph);
    assert_int_equal(replay(exec).pointer.size, 300);

    CUdeviceptr replaced = arguments.traced;
    arguments.traced = allocate(400);
    OK(cuGraphExecKernelNodeSetParams_v2(exec, node, &params));
    OK(cuMemFree(replaced));
    assert_int_equal(replay(exec).pointer.size, 400);
}

static void a_graphs_own_blocks_outlive_their_free(void)
{
    CUdeviceptr first = 0, second = 0;
    CUgraph graph = NULL;
    start();
    CUstream stream = new_stream();
    OK(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(cuMemAllocAsync(&first, 600, stream));
    launch_in(stream, fill, first);
    OK(cuMemFreeAsync(first, stream));
    OK(cuMemAllocAsync(&second, 520, stream));
    assert_int_equal(second, first);
    launch_in(stream, fill, second);
    OK(cuMemFreeAsync(second, stream));
    expect_no_finding();
    launch_in(stream, fill, second);
    expect_finding(GMC_FINDING_USE_AFTER_ASYNC_FREE);
    OK(cuStreamEndCapture(stream, &graph));

    struct double_added node = replay(instantiate(graph));
    assert_int_equal(claim_in(&node, first + 599), GMC_CLAIM_VALID);
    assert_int_equal(claim_in(&node, first + 600), GMC_CLAIM_PADDING);
}

static void a_changed_memset_node_is_checked(void)
{
    start();
    CUDA_MEMSET_NODE_PARAMS params = {.dst = allocate(100), .elementSize = 1, .width = 101, .height = 1};
    assert_int_equal(cuGraphMemsetNodeSetParams(NULL, &params), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(expect_finding(GMC_FINDING_COPY_OUT_OF_BOUNDS)->size, 101);
    assert_int_equal(cuGraphExecMemsetNodeSetParams(NULL, NULL, &params, NULL), CUDA_ERROR_INVALID_VALUE);
    expect_finding(GMC_FINDING_COPY_OUT_OF_BOUNDS);
}

static void a_node_stays_with_its_own_gpu(void)
{
    const struct double_image image = double_image(IMAGE_ORIGINAL);
    CUlibrary library = NULL;
    use_device(1);
    OK(cuLibraryLoadData(&library, &image, NULL, NULL, 0, NULL, NULL, 0));
    OK(cuLibraryGetKernel((CUkernel *)&fill, library, "fill"));
    CUdeviceptr block = allocate(100);
    uint64_t state = launch(block).launch.state;
    CUgraph graph = capture(block);

    use_device(0);
    CUgraphExec exec = instantiate(graph);
    assert_int_equal(replay(exec).launch.state, state);
    assert_int_equal(the_journal()->counters.unchecked_launches, 0);
    OK(cuMemFree(block));
    struct double_added renewed = replay(exec);
    assert_int_equal(renewed.pointer.size, 0);
    assert_int_equal(renewed.launch.state, state);
}

enum { ROUNDS = 200000 };

static void *destroy_nodes(void *node)
{
    for (int i = 0; i < ROUNDS; i++)
        OK(cuGraphDestroyNode(node));
    return NULL;
}

static void threads_change_their_own_graphs_at_once(void)
{
    CUgraphNode node = NULL;
    pthread_t thread;
    start();
    CUgraph graph = capture(allocate(100));
    CUgraphExec exec = instantiate(graph);
    OK(cuGraphGetNodes(capture(0), &node, &(size_t){1}));
    assert_int_equal(pthread_create(&thread, NULL, destroy_nodes, node), 0);
    for (int i = 0; i < ROUNDS; i++)
        OK(cuGraphExecUpdate_v2(exec, graph, NULL));
    pthread_join(thread, NULL);
    assert_int_equal(replay(exec).pointer.size, 100);
}

static void a_disabled_node_stays_so_after_an_update(void)
{
    CUgraph graph = NULL;
    CUgraphNode node = NULL;
    start();
    CUDA_MEMSET_NODE_PARAMS set = {.dst = allocate(100), .elementSize = 1, .width = 100, .height = 1};
    OK(cuGraphCreate(&graph, 0));
    OK(cuGraphAddMemsetNode(&node, graph, NULL, 0, &set, NULL));
    CUgraphExec exec = instantiate(graph);
    OK(cuGraphNodeSetEnabled(exec, node, 0));
    OK(cuGraphExecUpdate_v2(exec, graph, NULL));
    OK(cuMemFree(set.dst));
    replay(exec);
    expect_no_finding();
    OK(cuGraphNodeSetEnabled(exec, node, 1));
    OK(cuGraphExecUpdate_v2(exec, graph, NULL));
    replay(exec);
    expect_finding(GMC_FINDING_COPY_AFTER_FREE);
}

static void a_node_that_kernels_may_update_has_loose_pointers(void)
{
    enum { DEVICE_UPDATABLE = 13 };
    CUgraphNode node = NULL;
    start();
    CUgraph graph = capture(allocate(8));
    struct double_added before = replay(instantiate(graph));
    OK(cuGraphGetNodes(graph, &node, &(size_t){1}));
    OK(cuGraphKernelNodeSetAttribute(node, DEVICE_UPDATABLE, &(CUkernelNodeAttrValue){.priority = 1}));
    struct double_added after = replay(instantiate(graph));
    assert_int_equal(before.launch.loose_pointers, 0);
    assert_int_equal(after.launch.loose_pointers, UINT32_MAX);
    assert_int_equal(after.launch.number, before.launch.number);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENARIO(a_changed_memset_node_is_checked),
        SCENARIO(replays_count_and_see_later_blocks),
        SCENARIO(a_free_renews_the_node),
        SCENARIO(a_disabled_node_stays_so_after_an_update),
        SCENARIO(a_node_that_kernels_may_update_has_loose_pointers),
        SCENARIO(a_node_that_cannot_be_renewed_is_reported),
        SCENARIO(built_nodes_get_bounds),
        SCENARIO(a_graphs_own_blocks_outlive_their_free),
        SCENARIO(a_conditional_body_counts_and_is_renewed),
        SCENARIO(a_node_stays_with_its_own_gpu),
        SCENARIO(threads_change_their_own_graphs_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
