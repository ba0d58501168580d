/* What the host finds by itself, and its verdicts on what the GPU could not judge. */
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
    assert_string_equal(text_of(expect_finding(GMC_FINDING_API_ERROR)->result_name), "CUDA_ERROR_OUT_OF_MEMORY");
}

static void recovering_from_it(void)
{
    running_out_of_memory();
    allocate(8);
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
        SCENARIO(unknown_addresses_are_judged),
        SCENARIO(the_hardware_has_the_last_word),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
