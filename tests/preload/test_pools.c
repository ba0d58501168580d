/* Blocks inside pools: PyTorch's tensors, and regions that are described through NVTX. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "steps.h"

static CUdeviceptr (*tensor_allocate)(size_t size);
static void (*tensor_free)(CUdeviceptr tensor);
static void (*tensor_use_stream)(CUstream stream);

static void import_torch(const char *version)
{
    FILE *file = fopen(TORCH_ROOT "/version.py", "w");
    fprintf(file, "from typing import Optional\n\n__version__ = '%s'\n", version);
    assert_int_equal(fclose(file), 0);
    void *library = dlopen(TORCH_ROOT "/lib/libc10_cuda.so", RTLD_NOW | RTLD_LOCAL);
    tensor_allocate = dlsym(library, "tensor_allocate");
    tensor_free = dlsym(library, "tensor_free");
    tensor_use_stream = dlsym(library, "tensor_use_stream");
    start();
}

static void tensors_have_exact_sizes(void)
{
    import_torch("2.11.0+cu130");
    CUdeviceptr first = tensor_allocate(1024), second = tensor_allocate(1028);
    expect_block(first, 1024, GMC_BLOCK_SUBALLOCATION);
    expect_block(second, 1028, GMC_BLOCK_SUBALLOCATION);
    assert_int_equal(claim(second + 65536), GMC_CLAIM_POOL);

    struct double_added queued = launch(second);
    tensor_free(second);
    assert_int_equal(claim(second), GMC_CLAIM_FREED);
    expect_block(tensor_allocate(4), 4, GMC_BLOCK_SUBALLOCATION);
    assert_int_equal(claim_in(&queued, second + 1027), GMC_CLAIM_VALID);

    OK(cuMemsetD32Async(first, 0, 257, NULL));
    assert_int_equal(expect_finding(GMC_FINDING_COPY_OUT_OF_BOUNDS)->block.size, 1024);
    OK(cuMemFree(first));
    assert_int_equal(claim(first), GMC_CLAIM_FREED);
}

static void a_tensor_like_the_last_is_a_new_block(void)
{
    import_torch("2.11.0");
    CUdeviceptr tensor = tensor_allocate(100);
    struct double_added first_life = launch(tensor);
    tensor_free(tensor);
    struct double_added between = launch(tensor);
    assert_int_equal(tensor_allocate(100), tensor);
    expect_block(tensor, 100, GMC_BLOCK_SUBALLOCATION);
    assert_int_equal(claimant.free_stack, 0);
    assert_int_equal(claim_in(&first_life, tensor), GMC_CLAIM_VALID);
    assert_int_equal(claim_in(&between, tensor), GMC_CLAIM_FREED);
    tensor_free(tensor);
    OK(cuCtxSynchronize());
    assert_int_equal(claim(tensor), GMC_CLAIM_FREED);
}

static void captured_tensors_stay_valid(void)
{
    CUgraph graph = NULL;
    import_torch("2.11.0");
    CUstream stream = new_stream();
    OK(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CUdeviceptr output = tensor_allocate(2000);
    tensor_free(output);
    tensor_free(tensor_allocate(100));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuCtxSynchronize());
    expect_block(output, 2000, GMC_BLOCK_SUBALLOCATION);
    OK(cuMemsetD32Async(output, 0, 500, NULL));
}

static void an_unknown_version_is_left_alone(void)
{
    import_torch("3.0.0");
    CUdeviceptr tensor = tensor_allocate(512);
    assert_int_equal(tensor_allocate(512), tensor + 512);
    assert_int_equal(claim(tensor + 65536), GMC_CLAIM_VALID);
    assert_non_null(strstr(heard_last(GMC_REQUEST_NOTICE)->text, "tensors are not seen: PyTorch 3.0.0"));
}

static void using_jax(void)
{
    assert_non_null(dlopen(JAX_PATH, RTLD_NOW));
    start();
    allocate(8);
}

static void expect_advice_on_jax(void)
{
    assert_non_null(strstr(heard_last(GMC_REQUEST_NOTICE)->text, "XLA_PYTHON_CLIENT_ALLOCATOR"));
}

static void using_jax_without_its_pool(void)
{
    setenv("XLA_PYTHON_CLIENT_ALLOCATOR", "cuda_async", 1);
    using_jax();
}

static void expect_no_notice(void)
{
    assert_int_equal(heard_count(GMC_REQUEST_NOTICE), 0);
}

#if __has_include(<nvtx3/nvToolsExtMem.h>)
#include <nvtx3/nvToolsExtMem.h>

static void nvtx_regions(void)
{
    setenv(GMC_NVTX_VARIABLE, LIBRARY_PATH, 1);
    start();
    CUdeviceptr block = allocate(8192), pool = block + 1024;
    nvtxMemVirtualRangeDesc_t range = {4096, (void *)pool};
    nvtxMemHeapHandle_t heap =
        nvtxMemHeapRegister(NULL, &(nvtxMemHeapDesc_t){.usage = NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR,
                                                       .type = NVTX_MEM_TYPE_VIRTUAL_ADDRESS,
                                                       .typeSpecificDescSize = sizeof range,
                                                       .typeSpecificDesc = &range});
    assert_int_equal(claim(pool - 1), GMC_CLAIM_VALID);
    assert_int_equal(claim(pool), GMC_CLAIM_POOL);
    assert_int_equal(claim(pool + 4096), GMC_CLAIM_VALID);

    nvtxMemRegionRef_t region = {0};
    range.size = 100;
    nvtxMemRegionsRegister(NULL, &(nvtxMemRegionsRegisterBatch_t){.regionType = NVTX_MEM_TYPE_VIRTUAL_ADDRESS,
                                                                  .heap = heap,
                                                                  .regionCount = 1,
                                                                  .regionDescElementSize = sizeof range,
                                                                  .regionDescElements = &range,
                                                                  .regionHandleElementsOut = &region.handle});
    assert_int_equal(claim(pool + 100), GMC_CLAIM_POOL);
    nvtxMemRegionNameDesc_t name = {.regionRefType = NVTX_MEM_REGION_REF_TYPE_HANDLE,
                                    .nameType = NVTX_MESSAGE_TYPE_ASCII,
                                    .region = region,
                                    .name.ascii = "weights"};
    nvtxMemRegionsName(NULL, &(nvtxMemRegionsNameBatch_t){
                                 .regionCount = 1, .regionElementSize = sizeof name, .regionElements = &name});
    range.size = 200;
    nvtxMemRegionsResize(NULL, &(nvtxMemRegionsResizeBatch_t){.regionType = NVTX_MEM_TYPE_VIRTUAL_ADDRESS,
                                                              .regionDescCount = 1,
                                                              .regionDescElementSize = sizeof range,
                                                              .regionDescElements = &range});
    assert_int_equal(claim(pool + 199), GMC_CLAIM_VALID);
    assert_string_equal(text_of(claimant.name), "weights");

    nvtxMemRegionsUnregister(NULL, &(nvtxMemRegionsUnregisterBatch_t){.refType = NVTX_MEM_REGION_REF_TYPE_HANDLE,
                                                                      .refCount = 1,
                                                                      .refElementSize = sizeof region,
                                                                      .refElements = &region});
    assert_int_equal(claim(pool), GMC_CLAIM_FREED);
    nvtxMemHeapUnregister(NULL, heap);
    assert_int_equal(claim(pool + 2000), GMC_CLAIM_VALID);
    OK(cuMemsetD32Async(block, 0, 2048, NULL));
    expect_block(block, 8192, GMC_BLOCK_DEVICE);
}
#endif

static void expect_capture(bool active)
{
    CUdeviceptr tensor = tensor_allocate(100);
    tensor_free(tensor);
    assert_int_equal(claim(tensor), active ? GMC_CLAIM_VALID : GMC_CLAIM_FREED);
    tensor_allocate(100);
}

static void *begin_capture(void *stream)
{
    use_device(0);
    OK(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    expect_capture(true);
    return stream;
}

static void *begin_relaxed_capture(void *stream)
{
    use_device(0);
    OK(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    return NULL;
}

static void in_a_thread(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, function, argument), 0);
    pthread_join(thread, NULL);
}

static void abandoned_captures_end(void)
{
    CUgraph graph = NULL;
    import_torch("2.11.0");
    OK(cuStreamDestroy(begin_capture(new_stream())));
    expect_capture(false);

    CUstream stream = begin_capture(new_stream());
    assert_int_equal(cuStreamSynchronize(stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    expect_finding(GMC_FINDING_API_ERROR);
    expect_capture(false);
    OK(cuStreamEndCapture(stream, &graph));

    in_a_thread(begin_capture, new_stream());
    expect_capture(false);
    in_a_thread(begin_relaxed_capture, stream);
    expect_capture(true);
    OK(cuStreamEndCapture(stream, &graph));
    expect_capture(false);

    use_device(1);
    OK(cuStreamBeginCapture_v2(new_stream(), CU_STREAM_CAPTURE_MODE_GLOBAL));
    use_device(0);
    expect_capture(true);
    OK(cuDevicePrimaryCtxReset_v2(1));
    expect_capture(false);
}

static void a_running_kernel_may_be_handed_a_reused_address(void)
{
    import_torch("2.11.0");
    CUdeviceptr mailbox = tensor_allocate(8), tensor = tensor_allocate(100);
    for (size_t size = 100; size <= 200; size += 100) {
        tensor_free(tensor);
        struct double_added running = launch(mailbox);
        assert_int_equal(claim_in(&running, tensor), GMC_CLAIM_FREED);
        assert_int_equal(tensor_allocate(size), tensor);
        assert_int_equal(claim_in(&running, tensor + size - 1), GMC_CLAIM_LATER);
    }

    CUdeviceptr block = 0, again = 0;
    OK(cuMemAllocAsync(&block, 64 << 20, NULL));
    OK(cuMemFreeAsync(block, NULL));
    struct double_added running = launch(mailbox);
    OK(cuMemAllocAsync(&again, 64 << 20, NULL));
    assert_int_equal(again, block);
    assert_int_equal(claim_in(&running, block), GMC_CLAIM_LATER);
}

static const struct gmc_block *successor_in(const struct double_added *added, uint64_t address)
{
    const struct gmc_launch *launch = &added->launch;
    return gmc_index_successor((void *)launch->index, address, 1, launch->until,
                               launch->flags >> GMC_LAUNCH_STREAM_SHIFT);
}

static void a_kernel_of_another_stream_may_be_handed_what_was_padding(void)
{
    import_torch("2.11.0");
    CUdeviceptr tensor = tensor_allocate(100);
    struct double_added queued = launch(0), running = launch_in(new_stream(), fill, 0);
    tensor_free(tensor);
    assert_int_equal(tensor_allocate(200), tensor);
    assert_int_equal(claim_in(&running, tensor + 199), GMC_CLAIM_PADDING);
    assert_int_equal(successor_in(&running, tensor + 199)->size, 200);
    assert_null(successor_in(&running, tensor + 200));
    assert_null(successor_in(&queued, tensor + 199));
}

static void a_stale_argument_stays_freed_when_the_spare_ranges_are_full(void)
{
    start();
    CUdeviceptr live = allocate(8), stale = 0, again = 0;
    OK(cuMemAllocAsync(&stale, 64 << 20, NULL));
    struct fill_arguments arguments = {allocate(8), (int)live, (int)(live >> 32), stale};
    OK(cuMemFreeAsync(stale, NULL));
    OK(cuLaunchKernel(fill, 1, 1, 1, 1, 1, 1, 0, NULL, FILL_PARAMS(arguments), NULL));
    struct double_added queued = double_last_run()->added;
    OK(cuMemAllocAsync(&again, 64 << 20, NULL));
    assert_int_equal(again, stale);
    assert_int_equal(claim_in(&queued, stale), GMC_CLAIM_FREED);
    assert_true(queued.launch.flags & GMC_LAUNCH_STALE_ARGUMENT);
    assert_false(launch(again).launch.flags & GMC_LAUNCH_STALE_ARGUMENT);
}

static void a_replay_finds_a_freed_tensor(void)
{
    import_torch("2.11.0");
    CUdeviceptr tensor = tensor_allocate(100);
    CUgraphExec exec = instantiate(capture_in(new_stream(), tensor));
    tensor_free(tensor_allocate(100));
    assert_int_equal(replay(exec).pointer.size, 100);
    assert_int_equal(double_state.graph_changes, 0);

    tensor_free(tensor);
    struct double_added node = replay(exec);
    assert_int_equal(node.pointer.size, 0);
    assert_int_equal(claim_in(&node, tensor), GMC_CLAIM_FREED);
    tensor_free(tensor_allocate(100));
    replay(exec);
    assert_int_equal(double_state.graph_changes, 1);
}

static void tensors_of_the_captured_stream_stay_valid(void)
{
    import_torch("2.11.0");
    CUstream stream = new_stream();
    tensor_use_stream(stream);
    CUdeviceptr input = tensor_allocate(100);
    CUgraphExec exec = instantiate(capture_in(stream, input));
    tensor_free(input);
    OK(cuMemFree(allocate(8)));
    assert_int_equal(replay(exec).pointer.size, 100);
    expect_block(input, 100, GMC_BLOCK_SUBALLOCATION);
}

static void a_replay_judges_its_memsets_again(void)
{
    CUgraph graph = NULL;
    CUgraphNode node = NULL;
    import_torch("2.11.0");
    CUdeviceptr first = allocate(100), second = tensor_allocate(100);
    CUDA_MEMSET_NODE_PARAMS params = {.dst = first, .elementSize = 1, .width = 100, .height = 1};
    OK(cuGraphCreate(&graph, 0));
    OK(cuGraphAddMemsetNode(&node, graph, NULL, 0, &params, NULL));
    CUgraphExec unchanged = instantiate(graph), changed = instantiate(graph);
    params.dst = second;
    OK(cuGraphExecMemsetNodeSetParams(changed, node, &params, NULL));
    OK(cuMemFree(first));
    replay(changed);
    expect_no_finding();
    replay(unchanged);
    assert_int_equal(expect_finding(GMC_FINDING_COPY_AFTER_FREE)->block.start, first);
    tensor_free(second);
    replay(changed);
    assert_int_equal(expect_finding(GMC_FINDING_COPY_AFTER_FREE)->block.start, second);
    replay(unchanged);
    assert_int_equal(the_journal()->counters.checked_launches, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENARIO(tensors_have_exact_sizes),
        SCENARIO(a_tensor_like_the_last_is_a_new_block),
        SCENARIO(captured_tensors_stay_valid),
        SCENARIO(an_unknown_version_is_left_alone),
        SCENARIO(using_jax, .after = expect_advice_on_jax),
        SCENARIO(using_jax_without_its_pool, .after = expect_no_notice),
#if __has_include(<nvtx3/nvToolsExtMem.h>)
        SCENARIO(nvtx_regions),
#endif
        SCENARIO(abandoned_captures_end),
        SCENARIO(a_running_kernel_may_be_handed_a_reused_address),
        SCENARIO(a_kernel_of_another_stream_may_be_handed_what_was_padding),
        SCENARIO(a_stale_argument_stays_freed_when_the_spare_ranges_are_full),
        SCENARIO(a_replay_finds_a_freed_tensor),
        SCENARIO(tensors_of_the_captured_stream_stay_valid),
        SCENARIO(a_replay_judges_its_memsets_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
