// Every kind of launch.
#include "case.h"

#include <cooperative_groups.h>

#include <thread>

STORE_KERNEL(store_in_streams) // FAULT out-of-bounds global write 4 total=1 bytes=12

CASE(several_streams)
{
    Stream streams[4];
    int *values[4];
    for (int i = 0; i < 4; i++)
        values[i] = allocate(i + 1);
    for (int i = 0; i < 4; i++)
        store_in_streams<<<1, 1, 0, streams[i]>>>(values[i], i + (bad && i == 2)); // LAUNCHED
    finish();
    for (int i = 0; i < 4; i++)
        EXPECT_EQUAL(fetch(values[i] + i), bad && i == 2 ? 0 : STORED);
}

STORE_KERNEL(store_from_threads) // FAULT out-of-bounds global write 4 total=160

CASE(host_threads)
{
    auto work = [=] {
        for (int count = 1; count <= 20; count++) {
            int *values;
            CHECK(cudaMalloc(&values, count * sizeof(int)));
            store_from_threads<<<1, 1, 0, cudaStreamPerThread>>>(values, count - 1 + bad);
            CHECK(cudaStreamSynchronize(cudaStreamPerThread));
            EXPECT(bad || fetch(values + count - 1) == STORED);
            CHECK(cudaFree(values));
        }
    };
    std::vector<std::thread> threads;
    for (int i = 0; i < 8; i++)
        threads.emplace_back(work);
    for (std::thread &thread : threads)
        thread.join();
}

__device__ int no_parameters_target[3], no_parameters_index;

__global__ void no_parameters()
{
    no_parameters_target[no_parameters_index] = 1; // FAULT out-of-bounds global write 4 name=no_parameters_target
}

CASE(kernel_without_parameters)
{
    int index = 2 + bad, last;
    CHECK(cudaMemcpyToSymbol(no_parameters_index, &index, sizeof index));
    CHECK(cudaLaunchKernel((void *)no_parameters, 1, 1, nullptr));
    CHECK(cudaMemcpyFromSymbol(&last, no_parameters_target, sizeof last, 2 * sizeof(int)));
    EXPECT_EQUAL(last, !bad);
}

STORE_KERNEL(store_beside_waiter) // FAULT out-of-bounds global write 4

// Any synchronization that gmemcheck added to these calls would never return.
CASE(kernel_that_waits_for_the_host)
{
    Stream blocked, running;
    load_now(store_beside_waiter);
    Gate gate(blocked);
    int *plain, *pooled;
    CHECK(cudaMalloc(&plain, 40));
    CHECK(cudaMallocAsync(&pooled, 40, running));
    store_beside_waiter<<<1, 1, 0, running>>>(plain, 9 + bad);
    store_beside_waiter<<<1, 1, 0, running>>>(pooled, 9);
    CHECK(cudaFreeAsync(pooled, running));
    CHECK(cudaStreamSynchronize(running));
    EXPECT_EQUAL(cudaStreamQuery(blocked), cudaErrorNotReady);
    gate.open();
    CHECK(cudaFree(plain));
}

__global__ void post(int *volatile *mailbox, int *pointer)
{
    *mailbox = pointer;
}

// The pointer reaches a running kernel from another stream, and its block is younger than that kernel's launch.
CASE(kernel_that_waits_for_another_stream)
{
    Stream consumer, producer;
    int *volatile *mailbox = allocate<int *>(1), *block;
    load_now(post);
    enqueue(consumer, [=] __device__ {
        while (!*mailbox)
            __nanosleep(1000);
        (*mailbox)[99] = 5;
    });
    CHECK(cudaMalloc(&block, 400));
    post<<<1, 1, 0, producer>>>(mailbox, block);
    finish();
    EXPECT_EQUAL(fetch(block + 99), 5);
    CHECK(cudaFree(block));
}

STORE_KERNEL(store_captured_innocent)
STORE_KERNEL(store_captured) // FAULT out-of-bounds global write 4 count=- total=3

CASE(graph_captured_and_replayed)
{
    int *values = allocate(10);
    Graph graph = {capture([=](cudaStream_t stream) {
        store_captured_innocent<<<1, 1, 0, stream>>>(values, 0);
        store_captured<<<1, 1, 0, stream>>>(values, 9 + bad); // LAUNCHED
    })};
    graph.launch(3);
    EXPECT_EQUAL(fetch(values) + fetch(values + 9), bad ? STORED : 2 * STORED);
}

struct StoreNode {
    int *out, index;
    void *arguments[2] = {&out, &index};

    cudaKernelNodeParams calling(void (*kernel)(int *, int))
    {
        return {(void *)kernel, 1, 1, 0, arguments, nullptr};
    }
};

STORE_KERNEL(store_built) // FAULT out-of-bounds global write 4 count=- total=2

CASE(graph_built_cloned_and_nested)
{
    StoreNode store = {allocate(10), 9 + bad};
    cudaKernelNodeParams parameters = store.calling(store_built), stored;
    Graph inner, clone, outer;
    cudaGraphNode_t node, child;
    CHECK(cudaGraphCreate(&inner.graph, 0));
    CHECK(cudaGraphAddKernelNode(&node, inner.graph, nullptr, 0, &parameters)); // LAUNCHED
    CHECK(cudaGraphKernelNodeGetParams(node, &stored));
    EXPECT(stored.func == parameters.func && *(int *)stored.kernelParams[1] == store.index);
    CHECK(cudaGraphClone(&clone.graph, inner.graph));
    CHECK(cudaGraphCreate(&outer.graph, 0));
    CHECK(cudaGraphAddChildGraphNode(&child, outer.graph, nullptr, 0, inner.graph));
    clone.launch();
    outer.launch();
    EXPECT_EQUAL(fetch(store.out + 9), bad ? 0 : STORED);
}

STORE_KERNEL(store_updated) // FAULT out-of-bounds global write 4 total=1 bytes=20

CASE(graph_node_updated)
{
    StoreNode large = {allocate(100), 99}, small = {allocate(5), 4 + bad};
    cudaKernelNodeParams before = large.calling(store_updated), after = small.calling(store_updated);
    Graph graph;
    cudaGraphNode_t node;
    CHECK(cudaGraphCreate(&graph.graph, 0));
    CHECK(cudaGraphAddKernelNode(&node, graph.graph, nullptr, 0, &before));
    graph.launch();
    CHECK(cudaGraphExecKernelNodeSetParams(graph.executable, node, &after));
    graph.launch();
    EXPECT_EQUAL(fetch(large.out + 99) + fetch(small.out + 4), bad ? STORED : 2 * STORED);
}

STORE_KERNEL(store_recaptured) // FAULT out-of-bounds global write 4 total=1 bytes=20

CASE(graph_updated_from_another)
{
    int *large = allocate(100), *small = allocate(5);
    Graph first = {capture([=](cudaStream_t stream) { store_recaptured<<<1, 1, 0, stream>>>(large, 99); })};
    Graph second = {capture([=](cudaStream_t stream) { store_recaptured<<<1, 1, 0, stream>>>(small, 4 + bad); })};
    first.launch();
    cudaGraphExecUpdateResultInfo result;
    CHECK(cudaGraphExecUpdate(first.executable, second.graph, &result));
    first.launch();
    EXPECT_EQUAL(fetch(large + 99) + fetch(small + 4), bad ? STORED : 2 * STORED);
}

STORE_KERNEL(store_in_graph_memory) // FAULT out-of-bounds global write 4 count=- total=2 bytes=400

CASE(graph_allocation_nodes)
{
    int *out = allocate(1);
    Graph graph = {capture([=](cudaStream_t stream) {
        int *scratch;
        CHECK(cudaMallocAsync(&scratch, 400, stream));
        CHECK(cudaMemsetAsync(scratch, 0, 400, stream));
        store_in_graph_memory<<<1, 1, 0, stream>>>(scratch, 99 + bad);
        CHECK(cudaMemcpyAsync(out, scratch + 99, sizeof(int), cudaMemcpyDeviceToDevice, stream));
        CHECK(cudaFreeAsync(scratch, stream));
    })};
    graph.launch(2);
    EXPECT_EQUAL(fetch(out), bad ? 0 : STORED);
}

STORE_KERNEL(store_stale) // FAULT use-after-free global write 4 total=1

CASE(graph_replayed_after_free)
{
    int *block;
    CHECK(cudaMalloc(&block, 400));
    Graph graph = {capture([=](cudaStream_t stream) { store_stale<<<1, 1, 0, stream>>>(block, 0); })};
    graph.launch();
    EXPECT_EQUAL(fetch(block), STORED);
    CHECK(cudaFree(block)); // FREED
    graph.launch(bad);
}

// The replay reaches a block that did not exist at capture, through a pointer that it loads.
CASE(graph_that_meets_a_later_allocation)
{
    int **holder = upload<int *>({allocate(50)});
    auto store = [=] __device__ {
        int *values = *holder;
        values[49] = 1; // FAULT out-of-bounds global write 4 total=1 bytes=196
    };
    Graph graph = {capture([=](cudaStream_t stream) { enqueue(stream, store); })};
    graph.launch();
    int *later = allocate(50 - bad);
    CHECK(cudaMemcpy(holder, &later, sizeof later, cudaMemcpyHostToDevice));
    graph.launch();
    EXPECT(bad || fetch(later + 49) == 1);
}

#if CUDART_VERSION >= 12040
__global__ void step_while_below(cudaGraphConditionalHandle again, int *steps, int *values, int limit)
{
    int step = (*steps)++;
    values[step] = 1; // FAULT out-of-bounds global write 4 total=1 offset=20
    cudaGraphSetConditional(again, step + 1 < limit);
}

CASE(graph_with_a_loop)
{
    int *steps = allocate(1), *values = allocate(5), limit = 5 + bad;
    Graph graph;
    cudaGraphNode_t loop, node;
    cudaGraphNodeParams parameters = {};
    parameters.type = cudaGraphNodeTypeConditional;
    CHECK(cudaGraphCreate(&graph.graph, 0));
    CHECK(cudaGraphConditionalHandleCreate(&parameters.conditional.handle, graph.graph, 1, cudaGraphCondAssignDefault));
    parameters.conditional.type = cudaGraphCondTypeWhile;
    parameters.conditional.size = 1;
#if CUDART_VERSION >= 13000
    CHECK(cudaGraphAddNode(&loop, graph.graph, nullptr, nullptr, 0, &parameters));
#else
    CHECK(cudaGraphAddNode(&loop, graph.graph, nullptr, 0, &parameters));
#endif
    void *arguments[] = {&parameters.conditional.handle, &steps, &values, &limit};
    cudaKernelNodeParams body = {(void *)step_while_below, 1, 1, 0, arguments, nullptr};
    CHECK(cudaGraphAddKernelNode(&node, parameters.conditional.phGraph_out[0], nullptr, 0, &body));
    graph.launch();
    EXPECT_EQUAL(fetch(steps), limit);
}
#endif

STORE_KERNEL(store_when_selected) // FAULT out-of-bounds global write 4 total=2 offset=8

// The launches that are left out write into padding, which harms nothing.
CASE(launch_skip_and_count, "--launch-skip 1 --launch-count 2")
{
    int *values = allocate(1);
    for (int launch = 1; launch <= 4; launch++)
        store_when_selected<<<1, 1>>>(values, bad * launch);
    EXPECT_EQUAL(fetch(values), bad ? 0 : STORED);
}

STORE_KERNEL(store_and_stop) // FAULT out-of-bounds global write 4

CASE(destroy_the_context_on_a_fault, "--destroy-on-device-error context")
{
    store_and_stop<<<1, 1>>>(allocate(1), bad);
    EXPECT_EQUAL(cudaDeviceSynchronize() != cudaSuccess, bad);
}

__global__ void rotate(int *values, int shift)
{
    cooperative_groups::grid_group grid = cooperative_groups::this_grid();
    int next = values[grid.thread_rank() + shift]; // FAULT out-of-bounds global read 4 thread=63 block=7
    grid.sync();
    values[grid.thread_rank()] = next;
}

CASE(cooperative)
{
    int *values = counting(513 - bad), shift = 1;
    void *arguments[] = {&values, &shift};
    CHECK(cudaLaunchCooperativeKernel(rotate, 8, 64, arguments));
    finish();
    EXPECT_EQUAL(fetch(values + 63), 65);
    EXPECT_EQUAL(fetch(values + 511), bad ? 0 : 513);
}

__global__ void after_dependency(int *out, const int *in, int index)
{
    cudaGridDependencySynchronize();
    *out = in[index]; // FAULT out-of-bounds global read 4
}

STORE_KERNEL(store_before_dependent)

CASE(programmatic_dependent_launch)
{
    Stream stream;
    int *values = allocate(4), *out = counting(1);
    cudaLaunchAttribute attribute = {};
    attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attribute.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {1, 1, 0, stream, &attribute, 1};
    store_before_dependent<<<1, 1, 0, stream>>>(values, 3);
    CHECK(cudaLaunchKernelEx(&config, after_dependency, out, values, 3 + bad));
    finish();
    EXPECT_EQUAL(fetch(out), bad ? 0 : STORED);
}

#if CUDART_VERSION >= 12040
static __global__ void retarget(const cudaGraphDeviceNode_t *node, int *to)
{
    cudaGraphKernelNodeSetParam(*node, 0, &to, sizeof to);
}

STORE_KERNEL(store_retargeted) // FAULT out-of-bounds global write 4 bytes=400 reports=+

CASE(kernel_changes_the_pointer_of_a_later_node)
{
    for (bool at_launch : {true, false}) {
        Stream stream;
        int *small = allocate(1), *large = allocate(100);
        auto *handle = allocate<cudaGraphDeviceNode_t>(1);
        cudaLaunchAttribute updatable = {};
        updatable.id = cudaLaunchAttributeDeviceUpdatableKernelNode;
        updatable.val.deviceUpdatableKernelNode.deviceUpdatable = 1;
        cudaLaunchConfig_t config = {1, 1, 0, stream, &updatable, at_launch};
        cudaGraph_t graph;
        CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
        retarget<<<1, 1, 0, stream>>>(handle, large);
        CHECK(cudaLaunchKernelEx(&config, store_retargeted, small, 99 + bad));
        CHECK(cudaStreamEndCapture(stream, &graph));
        cudaGraphNode_t nodes[2];
        size_t count = 2;
        CHECK(cudaGraphGetNodes(graph, nodes, &count));
        if (!at_launch)
            CHECK(cudaGraphKernelNodeSetAttribute(nodes[1], updatable.id, &updatable.val));
        CHECK(cudaGraphKernelNodeGetAttribute(nodes[1], updatable.id, &updatable.val));
        CHECK(cudaMemcpy(handle, &updatable.val.deviceUpdatableKernelNode.devNode, sizeof *handle, cudaMemcpyDefault));
        cudaGraphExec_t exec;
        CHECK(cudaGraphInstantiate(&exec, graph));
        CHECK(cudaGraphUpload(exec, stream));
        CHECK(cudaGraphLaunch(exec, stream));
        finish();
        EXPECT_EQUAL(fetch(large + 99), bad ? 0 : STORED);
    }
}
#endif
