// Faults that depend on what the host does between launches, or after the last.
#include "case.h"

STORE_KERNEL(store_after_reuse) // FAULT use-after-free global write 4 bytes=400

CASE(stream_ordered_block_is_used_after_its_pool_could_reuse_it, alone)
{
    Stream stream;
    int *stale, *fresh;
    CHECK(cudaMallocAsync(&stale, 400, stream));
    CHECK(cudaFreeAsync(stale, stream)); // FREED
    CHECK(cudaMallocAsync(&fresh, 400, stream));
    store_after_reuse<<<1, 1, 0, stream>>>(bad ? stale : fresh, 3);
    CHECK(cudaFreeAsync(fresh, stream));
    finish();

    cudaMemPool_t pool;
    uint64_t used = 1;
    CHECK(cudaDeviceGetDefaultMemPool(&pool, 0));
    CHECK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &used));
    EXPECT_EQUAL(used, 0);
}

CASE(blocks_of_copy_nodes_are_freed_between_replays)
{
    char *source, *filled, *target = allocate<char>(400);
    CHECK(cudaMalloc(&source, 400));
    CHECK(cudaMalloc(&filled, 200));
    Graph copy = {capture(
        [&](cudaStream_t stream) { CHECK(cudaMemcpyAsync(target, source, 400, cudaMemcpyDeviceToDevice, stream)); })};
    Graph fill = {capture([&](cudaStream_t stream) { CHECK(cudaMemsetAsync(filled, 0, 200, stream)); })};
    copy.launch();
    fill.launch();
    CHECK(cudaFree(source));
    CHECK(cudaFree(filled));
    if (bad) {
        CHECK(cudaGraphLaunch(copy.executable, 0)); // FAULT use-after-free global read 400
        CHECK(cudaGraphLaunch(fill.executable, 0)); // FAULT use-after-free global write 200
    }
    finish();
}

CASE(program_ends_without_waiting_for_its_kernel, alone)
{
    int *out = allocate(1);
    enqueue(0, [=] __device__ {
        for (int i = 0; i < 2000; i++)
            __nanosleep(500000);
        out[bad] = 1; // FAULT out-of-bounds global write 4
    });
    pass_case();
    exit(0);
}

CASE(program_ends_during_a_capture, alone)
{
    Stream running, captured;
    int *out = allocate(1);
    enqueue(running, [=] __device__ {
        for (int i = 0; i < 2000; i++)
            __nanosleep(500000);
        out[bad] = 2; // FAULT out-of-bounds global write 4
    });
    CHECK(cudaStreamBeginCapture(captured, cudaStreamCaptureModeGlobal));
    pass_case();
    exit(0);
}

#if CUDART_VERSION >= 13000
STORE_KERNEL(store_in_conditional_body) // FAULT use-after-free global write 4 bytes=400

CASE(block_of_a_conditional_body_is_freed_between_replays)
{
    Graph graph;
    cudaGraphNode_t node;
    cudaGraphNodeParams params = {};
    CHECK(cudaGraphCreate(&graph.graph, 0));
    CHECK(cudaGraphConditionalHandleCreate(&params.conditional.handle, graph.graph, 1, cudaGraphCondAssignDefault));
    params.type = cudaGraphNodeTypeConditional;
    params.conditional.size = 1;
    CHECK(cudaGraphAddNode(&node, graph.graph, nullptr, nullptr, 0, &params));

    int *block, index = 99;
    CHECK(cudaMalloc(&block, 400));
    void *arguments[] = {&block, &index};
    cudaKernelNodeParams kernel = {(void *)store_in_conditional_body, 1, 1, 0, arguments, nullptr};
    CHECK(cudaGraphAddKernelNode(&node, params.conditional.phGraph_out[0], nullptr, 0, &kernel));
    graph.launch();
    EXPECT_EQUAL(fetch(block + index), STORED);
    CHECK(cudaFree(block)); // FREED
    if (bad)
        graph.launch();
}
#endif

static __global__ void read_through(int *out, int *const *table)
{
    *out = **table; // FAULT use-after-free global read 4 total=1
}

// The first free leaves the cache of valid ranges as it is, and the second must not.
CASE(cached_block_is_freed_after_another)
{
    int *values, *other, one = 1;
    CHECK(cudaMalloc(&values, sizeof one));
    CHECK(cudaMalloc(&other, sizeof one));
    CHECK(cudaMemcpy(values, &one, sizeof one, cudaMemcpyHostToDevice));
    int *out = allocate(1), **table = upload(std::vector{values});
    read_through<<<1, 1>>>(out, table);
    CHECK(cudaFree(other));
    read_through<<<1, 1>>>(out, table);
    if (bad)
        CHECK(cudaFree(values));
    read_through<<<1, 1>>>(out, table);
    EXPECT_EQUAL(fetch(out), bad ? 0 : 1);
    if (!bad)
        CHECK(cudaFree(values));
}

static __global__ void store_biased(int *biased, size_t index)
{
    biased[index] = STORED; // FAULT use-after-free global write 4 bytes=400
}

CASE(block_that_a_biased_pointer_led_to_is_freed)
{
    const size_t index = size_t(1) << 38;
    int *block;
    CHECK(cudaMalloc(&block, 400));
    for (int launch = 0; launch < 2; launch++) {
        store_biased<<<1, 1>>>(block - index, index);
        finish();
    }
    EXPECT_EQUAL(fetch(block), STORED);
    CHECK(cudaFree(block));
    if (bad)
        store_biased<<<1, 1>>>(block - index, index);
    finish();
}
