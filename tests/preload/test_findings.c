/* What the host finds by itself, and its verdicts on what the GPU could not judge. */
#include <dlfcn.h>

#include "gmemcheck/heap.h"
#include "steps.h"

enum { CHUNK = 2 << 20 };

static char host[4096];

static void bad_frees(void)
{
    void *pinned = NULL;
    start();
    CUdeviceptr block = allocate(1024);
    OK(cuMemFree(0));
    assert_int_equal(cuMemFree(block + 256), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(expect_finding(GMC_FINDING_INVALID_FREE)->block.start, block);
    assert_int_equal(cuMemFree((uintptr_t)host), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(expect_finding(GMC_FINDING_INVALID_FREE)->block.kind, GMC_BLOCK_NONE);
    OK(cuMemFree(block));
    assert_int_equal(cuMemFree(block), CUDA_ERROR_INVALID_VALUE);
    const struct gmc_host_finding *finding = expect_finding(GMC_FINDING_DOUBLE_FREE);
    assert_string_equal(text_of(finding->api), "cuMemFree");
    assert_int_not_equal(finding->block.free_stack, 0);

    OK(cuMemHostAlloc(&pinned, 64, 0));
    assert_int_equal(cuMemFree((uintptr_t)pinned), CUDA_ERROR_INVALID_VALUE);
    assert_string_equal(text_of(expect_finding(GMC_FINDING_WRONG_FREE)->detail), "cuMemFreeHost");
    expect_block((uintptr_t)pinned, 64, GMC_BLOCK_PINNED);
    OK(cuMemFreeHost(pinned));

    CUdeviceptr too_large_to_hold = allocate(64 << 20);
    OK(cuMemFree(too_large_to_hold));
    assert_int_equal(cuMemFree(too_large_to_hold), CUDA_ERROR_INVALID_VALUE);
    expect_finding(GMC_FINDING_DOUBLE_FREE);
}

static void expect_refused(CUresult result, enum gmc_finding_kind kind, enum gmc_access access, size_t size)
{
    assert_int_equal(result, CUDA_ERROR_INVALID_VALUE);
    const struct gmc_host_finding *finding = expect_finding(kind);
    assert_int_equal(finding->access, access);
    assert_int_equal(finding->size, size);
}

static void bad_copies(void)
{
    const enum gmc_finding_kind past = GMC_FINDING_COPY_OUT_OF_BOUNDS;
    start();
    CUdeviceptr block = allocate(400);
    OK(cuMemcpyHtoD(block, host, 400));
    expect_refused(cuMemcpyHtoD(block, host, 401), past, GMC_ACCESS_WRITE, 401);
    expect_refused(cuMemcpyDtoH(host, block + 400, 1), past, GMC_ACCESS_READ, 1);
    expect_refused(cuMemcpyDtoH(host, block - 4, 8), past, GMC_ACCESS_READ, 8);
    assert_int_equal(heard_last(GMC_REQUEST_FINDING)->finding.block.start, block);
    OK(cuMemsetD32Async(block, 0, 100, NULL));
    expect_refused(cuMemsetD32Async(block, 0, 101, NULL), past, GMC_ACCESS_WRITE, 404);
    OK(cuMemsetD2D16(block, 120, 0, 20, 4));
    expect_refused(cuMemsetD2D16(block, 120, 0, 21, 4), past, GMC_ACCESS_WRITE, 402);

    void *pinned = NULL;
    OK(cuMemHostAlloc(&pinned, 64, 0));
    expect_refused(cuMemcpyHtoAAsync(NULL, 0, pinned, 65, NULL), past, GMC_ACCESS_READ, 65);
    expect_refused(cuMemcpyAtoHAsync(pinned, NULL, 0, 66, NULL), past, GMC_ACCESS_WRITE, 66);

    CUDA_MEMCPY3D box = {.srcMemoryType = CU_MEMORYTYPE_HOST,
                         .srcHost = host,
                         .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                         .dstDevice = block,
                         .dstPitch = 20,
                         .dstHeight = 5,
                         .dstZ = 2,
                         .WidthInBytes = 20,
                         .Height = 5,
                         .Depth = 2};
    OK(cuMemcpy3D(&box));
    box.dstY = 1;
    expect_refused(cuMemcpy3D(&box), past, GMC_ACCESS_WRITE, 200);
    OK(cuMemFree(block));
    expect_refused(cuMemcpyHtoDAsync(block, host, 4, NULL), GMC_FINDING_COPY_AFTER_FREE, GMC_ACCESS_WRITE, 4);
}

static void order_after(CUstream later, CUstream earlier)
{
    CUevent event = NULL;
    OK(cuEventCreate(&event, 0));
    OK(cuEventRecord(event, earlier));
    OK(cuStreamWaitEvent(later, event, 0));
}

static void stream_order_races(void)
{
    CUdeviceptr block = 0;
    start();
    CUstream a = new_stream(), b = new_stream();
    OK(cuMemAllocAsync(&block, 64, a));
    launch_in(b, fill, block);
    assert_string_equal(text_of(expect_finding(GMC_FINDING_USE_BEFORE_ALLOC)->detail), "fill");
    OK(cuMemFreeAsync(block, a));
    assert_string_equal(text_of(expect_finding(GMC_FINDING_USE_AFTER_ASYNC_FREE)->api), "cuLaunchKernel");

    OK(cuMemAllocAsync(&block, 64, a));
    OK(cuMemsetD32Async(block, 0, 16, b));
    expect_finding(GMC_FINDING_USE_BEFORE_ALLOC);
}

static void ordered_streams_are_clean(void)
{
    CUdeviceptr block = 0;
    CUstream blocking = NULL;
    start();
    CUstream a = new_stream(), b = new_stream(), c = new_stream();
    OK(cuMemAllocAsync(&block, 64, a));
    order_after(c, a);
    order_after(b, c);
    launch_in(b, fill, block);
    OK(cuStreamSynchronize(b));
    OK(cuMemFreeAsync(block, a));

    OK(cuStreamCreate(&blocking, 0));
    OK(cuMemAllocAsync(&block, 64, NULL));
    launch_in(blocking, fill, block);
    OK(cuMemFreeAsync(block, NULL));

    OK(cuMemAllocAsync(&block, 64, a));
    OK(cuCtxSynchronize());
    launch_in(b, fill, block);
    order_after(a, b);
    OK(cuMemFreeAsync(block, a));
}

static void an_api_error_is_reported_once(void)
{
    struct fill_arguments arguments = {0};
    CUdeviceptr block = 0;
    OK(cuInit(0));
    assert_int_equal(cuMemAlloc(&block, 8), CUDA_ERROR_INVALID_CONTEXT);
    start();
    assert_int_equal(cuModuleGetFunction(&(CUfunction){0}, module, "absent"), CUDA_ERROR_NOT_FOUND);
    for (volatile int i = 0; i < 3; i++)
        assert_int_equal(cuLaunchKernel(fill, 1, 1, 1, 2048, 1, 1, 0, NULL, FILL_PARAMS(arguments), NULL), 1);
    assert_string_equal(text_of(expect_finding(GMC_FINDING_API_ERROR)->api), "cuLaunchKernel");
    assert_int_equal(the_journal()->counters.checked_launches, 0);
}

static void running_out_of_memory(void)
{
    start();
    assert_int_equal(cuMemAlloc(&(CUdeviceptr){0}, SIZE_MAX), CUDA_ERROR_OUT_OF_MEMORY);
}

static void expect_out_of_memory(void)
{
    assert_true(the_journal()->has_postponed);
    assert_string_equal(text_of(the_journal()->postponed.result_name), "CUDA_ERROR_OUT_OF_MEMORY");
}

static void recovering_from_it(void)
{
    running_out_of_memory();
    allocate(8);
    assert_false(the_journal()->has_postponed);
}

static void a_dead_context_is_reported_once(void)
{
    start();
    launch(0);
    OK(cuCtxSynchronize());
    launch(0);
    struct gmc_launch last = launch_in(NULL, function_of(KERNEL_RECURSIVE), 0).launch;
    double_state.sticky = CUDA_ERROR_ILLEGAL_INSTRUCTION;
    assert_int_equal(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_INSTRUCTION);
    assert_int_equal(cuMemAlloc(&(CUdeviceptr){0}, 8), CUDA_ERROR_ILLEGAL_INSTRUCTION);
    const struct gmc_host_finding *finding = expect_finding(GMC_FINDING_GPU_FAILURE);
    assert_int_equal(finding->result, CUDA_ERROR_ILLEGAL_INSTRUCTION);
    assert_int_equal(finding->launch, 3);
    assert_int_equal(finding->size, 2);
    assert_int_equal(finding->kernel, KERNEL_RECURSIVE);
    assert_int_equal(finding->launch_stack, last.stack);
    assert_int_equal(finding->idle_launch, 1);
    assert_true(finding->mixed);
}

static const struct gmc_host_finding *fail_with(CUresult result)
{
    double_state.sticky = result;
    assert_int_equal(cuCtxSynchronize(), result);
    return expect_finding(GMC_FINDING_GPU_FAILURE);
}

static void a_bad_address_is_blamed_on_the_launch_that_was_not_checked(void)
{
    start();
    launch(0);
    launch_in(NULL, function_of(KERNEL_EXCLUDED), 0);
    launch(0);
    const struct gmc_host_finding *finding = fail_with(CUDA_ERROR_ILLEGAL_ADDRESS);
    assert_int_equal(finding->kernel, KERNEL_EXCLUDED);
    assert_int_equal(finding->launch, 2);
    assert_int_equal(finding->size, 1);
}

static void a_kernel_without_a_plan_is_named(void)
{
    struct double_image image = double_image(IMAGE_TO_DECLINE);
    use_device(0);
    OK(cuModuleLoadData(&module, &image));
    launch_in(NULL, function_of(KERNEL_FILL), 0);
    assert_string_equal(text_of(fail_with(CUDA_ERROR_INVALID_PC)->kernel_name), "fill");
}

static void a_copy_to_the_host_clears_earlier_launches(void)
{
    start();
    CUdeviceptr block = allocate(8);
    launch_in(NULL, function_of(KERNEL_RECURSIVE), 0);
    OK(cuMemcpyDtoH(host, block, 8));
    launch(0);
    OK(cuMemcpyHtoD(block, host, 8));
    launch(0);
    const struct gmc_host_finding *finding = fail_with(CUDA_ERROR_ILLEGAL_INSTRUCTION);
    assert_int_equal(finding->size, 2);
    assert_false(finding->mixed);
}

static void core_dumps(struct gmc_settings *settings)
{
    settings->flags |= GMC_SETTING_CORE_DUMPS;
}

static void the_error_that_a_core_dump_hides_is_restored(void)
{
    start();
    launch(0);
    OK(cuCtxSynchronize());
    launch(0);
    double_dump_core(CUDA_ERROR_ILLEGAL_INSTRUCTION, "core", 4);
    assert_int_equal(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_INSTRUCTION);
    assert_int_equal(expect_finding(GMC_FINDING_GPU_FAILURE)->size, 1);
    OK(cuDevicePrimaryCtxReset_v2(0));
    OK(cuCtxSynchronize());
}

static void dying_unobserved(void)
{
    start();
    launch(0);
    double_state.sticky = CUDA_ERROR_LAUNCH_FAILED;
}

static void expect_failure_at_exit(void)
{
    assert_int_equal(expect_finding(GMC_FINDING_GPU_FAILURE)->result, CUDA_ERROR_LAUNCH_FAILED);
}

static void leak_check(struct gmc_settings *settings)
{
    settings->flags |= GMC_SETTING_LEAK_CHECK;
}

static CUdeviceptr freed_late;

static void free_late(void)
{
    OK(cuMemFree(freed_late));
}

static void leaks(void)
{
    assert_int_equal(atexit(free_late), 0);
    start();
    launch(allocate(1000));
    OK(cuMemFree(allocate(10)));
    OK(cuDevicePrimaryCtxReset_v2(0));
    assert_int_equal(expect_finding(GMC_FINDING_LEAK)->block.size, 1000);
    freed_late = allocate(20);
    allocate(30);
}

static void expect_leak_at_exit(void)
{
    assert_int_equal(expect_finding(GMC_FINDING_LEAK)->block.size, 30);
}

static void heap_leaks(void)
{
    start();
    struct gmc_heap *heap = (void *)(launch(0).launch.state + GMC_HEAP_OFFSET);
    heap->highest = 0x3000;
    heap->blocks[0][0] = (struct gmc_heap_block){0x1000 | GMC_HEAP_FREED, 16};
    heap->blocks[GMC_HEAP_BUCKETS - 1][GMC_HEAP_WAYS - 1] = (struct gmc_heap_block){0x2000, 48};
}

static void expect_heap_leak(void)
{
    const struct gmc_block *block = &expect_finding(GMC_FINDING_LEAK)->block;
    assert_int_equal(block->kind, GMC_BLOCK_HEAP);
    assert_int_equal(block->start, 0x2000);
    assert_int_equal(block->size, 48);
}

static void release_after_the_driver_has_shut_down(void)
{
    double_state.sticky = CUDA_ERROR_DEINITIALIZED;
    cuDevicePrimaryCtxRelease_v2(0);
}

static void heap_leaks_and_a_late_release(void)
{
    assert_int_equal(atexit(release_after_the_driver_has_shut_down), 0);
    heap_leaks();
}

static void heap_leaks_at_a_reset(void)
{
    heap_leaks();
    OK(cuDevicePrimaryCtxReset_v2(0));
    expect_heap_leak();
}

/* Does what the slow path does for an address that is in no block. */
static void record_unknown(uint64_t address)
{
    struct gmc_launch launched = launch(0).launch;
    struct gmc_fault_log *log = (void *)launched.faults;
    struct gmc_fault *fault = log->faults;
    while (fault->ready)
        fault++;
    *fault = (struct gmc_fault){.ready = 1,
                                .kind = GMC_FAULT_UNKNOWN_ADDRESS,
                                .launch = launched.number,
                                .clock = launched.since,
                                .address = address,
                                .lowest = address,
                                .highest = address};
    log->changed = 1;
}

static bool judged_valid(uint64_t address)
{
    size_t flushes = heard_count(GMC_REQUEST_FLUSH);
    record_unknown(address);
    assert_int_equal(cuCtxSynchronize(), double_state.sticky);
    assert_int_equal(heard_count(GMC_REQUEST_FLUSH), flushes + 1);
    assert_int_equal(heard_last(GMC_REQUEST_VERDICT)->verdict.address, address);
    return heard_last(GMC_REQUEST_VERDICT)->verdict.valid;
}

static void unknown_addresses_are_judged(void)
{
    start();
    CUdeviceptr block = allocate(64), unseen = double_allocate_unseen(CHUNK);
    OK(cuCtxSynchronize());
    assert_int_equal(heard_count(GMC_REQUEST_FLUSH), 0);
    assert_true(judged_valid(unseen + 8));
    assert_int_equal(claim(unseen + CHUNK - 1), GMC_CLAIM_VALID);
    assert_false(judged_valid(block + 65536));
    assert_int_equal(heard_last(GMC_REQUEST_VERDICT)->verdict.nearest.start, block);

    /* The hardware accepts this one, so it is the driver's own, until a block takes its place. */
    CUdeviceptr hidden = unseen + CHUNK + 8192;
    assert_true(judged_valid(hidden));
    assert_int_equal(claim(hidden), GMC_CLAIM_VALID);
    expect_block(allocate(8192), 8192, GMC_BLOCK_DEVICE);
}

static void the_hardware_has_the_last_word(void)
{
    start();
    record_unknown((uintptr_t)host);
    double_state.sticky = CUDA_ERROR_ILLEGAL_ADDRESS;
    assert_int_equal(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
    expect_finding(GMC_FINDING_GPU_FAILURE);
    assert_false(heard_last(GMC_REQUEST_VERDICT)->verdict.valid);
}

static void an_event_of_a_launch_orders_streams(void)
{
    CUdeviceptr first = 0, second = 0;
    CUlaunchAttribute attribute = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT};
    CUevent *event = &attribute.value.programmaticEvent.event;
    start();
    CUstream a = new_stream(), b = new_stream();
    OK(cuEventCreate(event, 0));
    OK(cuMemAllocAsync(&first, 64, a));
    OK(cuEventRecord(*event, a));
    OK(cuMemAllocAsync(&second, 64, a));
    struct fill_arguments arguments = {.traced = first};
    OK(cuLaunchKernelEx(&(CUlaunchConfig){.hStream = a, .attrs = &attribute, .numAttrs = 1}, fill,
                        FILL_PARAMS(arguments), NULL));
    OK(cuStreamWaitEvent(b, *event, 0));
    launch_in(b, fill, second);
}

#if CUDA_VERSION >= 12080
static void bad_batches(void)
{
    const enum gmc_finding_kind past = GMC_FINDING_COPY_OUT_OF_BOUNDS;
    CUresult (*copy)(size_t, CUDA_MEMCPY3D_BATCH_OP *, unsigned long long, CUstream) =
        dlsym(RTLD_DEFAULT, "cuMemcpy3DBatchAsync_v2");
    start();
    CUdeviceptr block = allocate(400);
    CUDA_MEMCPY3D_BATCH_OP copies[2] = {{.src = {CU_MEMCPY_OPERAND_TYPE_POINTER, .op.ptr = {.ptr = (uintptr_t)host}},
                                         .dst = {CU_MEMCPY_OPERAND_TYPE_POINTER, .op.ptr = {.ptr = block}},
                                         .extent = {10, 4, 10}}};
    copies[1] = copies[0];
    OK(copy(2, copies, 0, NULL));
    copies[1].dst.op.ptr.rowLength = 11;
    copies[1].dst.op.ptr.layerHeight = 5;
    expect_refused(copy(2, copies, 0, NULL), past, GMC_ACCESS_WRITE, (9 * 5 + 3) * 11 + 10);

    CUDA_ARRAY3D_DESCRIPTOR array = {.Format = CU_AD_FORMAT_HALF, .NumChannels = 4};
    copies[1] = (CUDA_MEMCPY3D_BATCH_OP){.src = copies[0].dst,
                                         .dst = {CU_MEMCPY_OPERAND_TYPE_ARRAY, .op.array.array = (CUarray)&array},
                                         .extent = {25, 2, 1}};
    OK(copy(2, copies, 0, NULL));
    copies[1].extent.width++;
    expect_refused(copy(2, copies, 0, NULL), past, GMC_ACCESS_READ, 416);

    CUmemDecompressParams packed[2] = {{.srcNumBytes = 400,
                                        .dstNumBytes = 999,
                                        .dstActBytes = (void *)(block + 396),
                                        .src = (void *)block,
                                        .dst = (void *)allocate(8)}};
    packed[1] = packed[0];
    OK(cuMemBatchDecompressAsync(packed, 2, 0, NULL, NULL));
    packed[1].dstActBytes++;
    expect_refused(cuMemBatchDecompressAsync(packed, 2, 0, NULL, NULL), past, GMC_ACCESS_WRITE, 4);
    packed[1].srcNumBytes++;
    expect_refused(cuMemBatchDecompressAsync(packed, 2, 0, NULL, NULL), past, GMC_ACCESS_READ, 401);
}
#endif

static void bad_stream_memory_operations(void)
{
    __typeof__(driver.cuStreamWriteValue32) write_32 = dlsym(RTLD_DEFAULT, "cuStreamWriteValue32_v2");
    __typeof__(driver.cuStreamWaitValue64) wait_64 = dlsym(RTLD_DEFAULT, "cuStreamWaitValue64_v2");
    __typeof__(driver.cuStreamBatchMemOp) batch = dlsym(RTLD_DEFAULT, "cuStreamBatchMemOp_v2");
    const enum gmc_finding_kind past = GMC_FINDING_COPY_OUT_OF_BOUNDS;
    start();
    CUdeviceptr block = allocate(12), too_large_to_hold = allocate(64 << 20);
    OK(write_32(NULL, block + 8, 0, 0));
    expect_refused(write_32(NULL, block + 12, 0, 0), past, GMC_ACCESS_WRITE, 4);
    expect_refused(wait_64(NULL, block + 8, 0, 0), past, GMC_ACCESS_READ, 8);

    CUstreamBatchMemOpParams operations[] = {
        {.operation = CU_STREAM_MEM_OP_BARRIER},
        {.writeValue = {.operation = CU_STREAM_MEM_OP_WRITE_VALUE_64, .address = too_large_to_hold}}};
    OK(batch(NULL, 2, operations, 0));
    OK(cuMemFree(too_large_to_hold));
    expect_refused(batch(NULL, 2, operations, 0), GMC_FINDING_COPY_AFTER_FREE, GMC_ACCESS_WRITE, 8);

    operations[1].writeValue.address = block + 8;
    struct node_params node = {.type = CU_GRAPH_NODE_TYPE_BATCH_MEM_OP,
                               .values = {.count = 2, .paramArray = operations}};
    expect_refused(cuGraphAddBatchMemOpNode(NULL, NULL, NULL, 0, &node.values), past, GMC_ACCESS_WRITE, 8);
    expect_refused(cuGraphBatchMemOpNodeSetParams(NULL, &node.values), past, GMC_ACCESS_WRITE, 8);
    expect_refused(cuGraphExecBatchMemOpNodeSetParams(NULL, NULL, &node.values), past, GMC_ACCESS_WRITE, 8);
    CUresult (*set_node)(CUgraphNode, struct node_params *) = dlsym(RTLD_DEFAULT, "cuGraphNodeSetParams");
    expect_refused(set_node(NULL, &node), past, GMC_ACCESS_WRITE, 8);
}

static void dying_unobserved_during_a_capture(void)
{
    start();
    OK(cuStreamBeginCapture_v2(new_stream(), CU_STREAM_CAPTURE_MODE_GLOBAL));
    dying_unobserved();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENARIO(bad_frees),
        SCENARIO(bad_copies),
        SCENARIO(stream_order_races),
        SCENARIO(ordered_streams_are_clean),
        SCENARIO(an_api_error_is_reported_once),
        SCENARIO(running_out_of_memory, .after = expect_out_of_memory),
        SCENARIO(recovering_from_it),
        SCENARIO(a_dead_context_is_reported_once),
        SCENARIO(dying_unobserved, .after = expect_failure_at_exit),
        SCENARIO(leaks, .after = expect_leak_at_exit, .configure = leak_check),
        SCENARIO(a_bad_address_is_blamed_on_the_launch_that_was_not_checked),
        SCENARIO(a_kernel_without_a_plan_is_named),
        SCENARIO(a_copy_to_the_host_clears_earlier_launches),
        SCENARIO(the_error_that_a_core_dump_hides_is_restored, .configure = core_dumps),
        SCENARIO(heap_leaks, .after = expect_heap_leak, .configure = leak_check),
        SCENARIO(heap_leaks_and_a_late_release, .after = expect_heap_leak, .configure = leak_check),
        SCENARIO(heap_leaks_at_a_reset, .configure = leak_check),
        SCENARIO(unknown_addresses_are_judged),
        SCENARIO(the_hardware_has_the_last_word),
        SCENARIO(an_event_of_a_launch_orders_streams),
        SCENARIO(bad_stream_memory_operations),
#if CUDA_VERSION >= 12080
        SCENARIO(bad_batches),
#endif
        SCENARIO(dying_unobserved_during_a_capture, .after = expect_failure_at_exit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
