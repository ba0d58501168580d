/* Blocks of every kind: padding, quarantine, history, and what queries say of them. */
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <string.h>

#include "steps.h"

enum { MIB = 1 << 20, PAGE = 2 * MIB };

static void every_allocator_pads(void)
{
    CUdeviceptr block = 0;
    size_t pitch = 0;
    void *pinned = NULL;
    start();
    const size_t sizes[] = {1, 37, 512, 4000, 70000, MIB, PAGE, 5 * MIB + 4};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        expect_block(allocate(sizes[i]), sizes[i], GMC_BLOCK_DEVICE);
    OK(cuMemAllocManaged(&block, 1200, CU_MEM_ATTACH_GLOBAL));
    expect_block(block, 1200, GMC_BLOCK_MANAGED);
    OK(cuMemHostAlloc(&pinned, 150, 0));
    expect_block((uintptr_t)pinned, 150, GMC_BLOCK_PINNED);
    OK(cuMemAllocAsync(&block, 1024, NULL));
    expect_block(block, 1024, GMC_BLOCK_STREAM_ORDERED);
    OK(cuMemAllocPitch(&block, &pitch, 20000, 3, 4));
    expect_block(block, 3 * pitch, GMC_BLOCK_DEVICE);
    assert_int_equal(claim(block + 4 * pitch - 1), GMC_CLAIM_PADDING);
}

static void an_index_below_a_block_names_that_block(void)
{
    start();
    CUdeviceptr blocks[] = {allocate(400), allocate(512)};
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        assert_int_equal(claim(blocks[i] - 4), GMC_CLAIM_PADDING);
        assert_int_equal(claimant.start, blocks[i]);
    }
    expect_block(blocks[0], 400, GMC_BLOCK_DEVICE);
}

static void registered_memory_is_guarded_to_its_page(void)
{
    static _Alignas(4096) char page[4096];
    start();
    OK(cuMemHostRegister(page, 400, 0));
    expect_block((uintptr_t)page, 400, GMC_BLOCK_REGISTERED);
    OK(cuMemHostRegister(page + 2000, 100, 0));
    assert_int_equal(claim((uintptr_t)page + 2000), GMC_CLAIM_VALID);
    assert_int_equal(claim((uintptr_t)page + 399), GMC_CLAIM_VALID);
    OK(cuMemHostUnregister(page + 2000));
    OK(cuMemHostUnregister(page));
    assert_int_equal(claim((uintptr_t)page), GMC_CLAIM_NONE);
}

static void pageable_memory_is_not_guarded(void)
{
    static _Alignas(4096) char page[4096];
    double_state.pageable = true;
    start();
    OK(cuMemHostRegister(page, 400, 0));
    assert_int_equal(claim((uintptr_t)page + 400), GMC_CLAIM_NONE);
}

static void a_freed_block_is_held_back(void)
{
    start();
    CUdeviceptr block = allocate(512);
    struct double_added before = launch(block);
    size_t waits = double_state.waits;
    OK(cuMemFree(block));
    assert_int_equal(double_state.waits, waits + 1);
    assert_int_not_equal(allocate(512), block);

    struct double_added after = launch(block);
    assert_int_equal(claim_in(&before, block), GMC_CLAIM_VALID);
    assert_int_equal(claim_in(&after, block), GMC_CLAIM_FREED);
    assert_int_not_equal(claimant.free_stack, claimant.alloc_stack);
    assert_int_equal(after.pointer.size, 0);
}

static void only_the_free_of_a_cached_block_ends_the_epoch(void)
{
    start();
    CUdeviceptr cached = allocate(100), unseen = allocate(100), queued = 0;
    OK(cuMemAllocAsync(&queued, 100, NULL));
    struct gmc_launch first = launch(0).launch;
    ((struct gmc_index *)first.index)->cached[gmc_cached_slot(cached)] = 1;
    OK(cuMemFree(unseen));
    assert_int_equal(launch(0).launch.epoch, first.epoch);
    OK(cuMemFree(cached));
    uint32_t second = launch(0).launch.epoch;
    assert_int_not_equal(second, first.epoch);
    assert_int_equal(launch(0).launch.epoch, second);
    OK(cuMemFreeAsync(queued, NULL)); /* launches that have not run yet may still cache it */
    assert_int_not_equal(launch(0).launch.epoch, second);
}

static void the_quarantine_is_bounded_and_yields(void)
{
    size_t free_before = 0, free_after = 0, total = 0;
    start();
    OK(cuMemGetInfo(&free_before, &total));
    CUdeviceptr first = allocate(100000);
    OK(cuMemFree(first));
    for (int i = 0; i < 1000; i++)
        OK(cuMemFree(allocate(50000)));
    assert_int_equal(claim(first), GMC_CLAIM_NONE);
    assert_in_range(double_state.used_bytes - (total - free_before), MIB, DOUBLE_MEMORY_BYTES / 100);
    OK(cuMemGetInfo(&free_after, &total));
    assert_in_range(free_before - free_after, 0, 512);
    allocate(free_after / PAGE * PAGE);
}

static void padding_stays_within_its_budget(void)
{
    start();
    size_t count = DOUBLE_MEMORY_BYTES / PAGE * 8 / 10;
    for (size_t i = 0; i < count; i++)
        allocate(PAGE);
    assert_true(double_state.used_bytes <= count * PAGE * 103 / 100 + 128 * MIB);
}

static void wide_padding(struct gmc_settings *settings)
{
    settings->padding = 100000;
}

static void padding_can_be_chosen(void)
{
    start();
    assert_int_equal(claim(allocate(8) + 8 + 99999), GMC_CLAIM_PADDING);
}

static void queries_hide_padding_and_quarantine(void)
{
    CUdeviceptr base = 0;
    size_t size = 0;
    start();
    CUdeviceptr block = allocate(100);
    OK(cuMemGetAddressRange(&base, &size, block + 99));
    assert_int_equal(base, block);
    assert_int_equal(size, 100);
    OK(cuPointerGetAttributes(1, &(CUpointer_attribute){CU_POINTER_ATTRIBUTE_RANGE_SIZE}, &(void *){&size}, block));
    assert_int_equal(size, 100);
    assert_int_equal(cuMemGetAddressRange(&base, &size, block + 100), CUDA_ERROR_NOT_FOUND);
    OK(cuMemFree(block));
    assert_int_equal(cuPointerGetAttribute(&size, CU_POINTER_ATTRIBUTE_RANGE_SIZE, block), CUDA_ERROR_INVALID_VALUE);
}

static void without_quarantine(struct gmc_settings *settings)
{
    settings->quarantine = 0;
}

static void a_queued_launch_keeps_its_view(void)
{
    CUdeviceptr first = 0, second = 0;
    start();
    OK(cuMemAllocAsync(&first, 600, NULL));
    OK(cuMemFreeAsync(first, NULL));
    OK(cuCtxSynchronize());
    struct double_added late = launch(first);
    OK(cuMemAllocAsync(&second, 520, NULL));
    assert_int_equal(claim_in(&late, first), GMC_CLAIM_FREED);
    struct double_added queued = launch(second);
    OK(cuMemFreeAsync(second, NULL));
    OK(cuMemAllocAsync(&second, 513, NULL));
    assert_int_equal(second, first);
    assert_int_equal(claim_in(&queued, first + 519), GMC_CLAIM_VALID);
    assert_int_equal(claim(first + 519), GMC_CLAIM_PADDING);
}

static void adjacent_mappings_are_one_block(void)
{
    CUdeviceptr base = 0;
    start();
    OK(cuMemAddressReserve(&base, 4 * PAGE, 0, 0, 0));
    for (int i = 0; i < 3; i++)
        OK(cuMemMap(base + (i * 2 % 3) * PAGE, PAGE, 0, 1, 0));
    assert_int_equal(launch(base + 2 * PAGE).pointer.size, 3 * PAGE);
    assert_int_equal(claim(base + 3 * PAGE), GMC_CLAIM_POOL);
    OK(cuMemUnmap(base + PAGE, PAGE));
    assert_int_equal(claim(base + PAGE), GMC_CLAIM_FREED);
    assert_int_equal(launch(base).pointer.size, PAGE);
    assert_int_equal(launch(base + 2 * PAGE).pointer.size, PAGE);
    OK(cuMemUnmap(base, PAGE));
    OK(cuMemUnmap(base + 2 * PAGE, PAGE));
    OK(cuMemAddressFree(base, 4 * PAGE));
    assert_int_equal(claim(base + PAGE), GMC_CLAIM_NONE);
}

static void an_import_lasts_until_its_last_close(void)
{
    start();
    CUdeviceptr theirs = double_allocate_unseen(4096), ours = 0;
    CUipcMemHandle handle = {0};
    memcpy(&handle, &theirs, sizeof theirs);
    OK(cuIpcOpenMemHandle_v2(&ours, handle, 0));
    OK(cuIpcOpenMemHandle_v2(&ours, handle, 0));
    OK(cuIpcCloseMemHandle(ours));
    assert_int_equal(launch(ours).pointer.size, 4096);
    OK(cuIpcCloseMemHandle(ours));
    assert_int_equal(launch(ours).pointer.size, 0);
}

static void contexts_share_blocks_and_end_apart(void)
{
    start();
    CUdeviceptr on_first = allocate(64);
    struct gmc_launch first = launch(0).launch;
    use_device(1);
    struct double_image image = double_image(IMAGE_ORIGINAL);
    OK(cuModuleLoadData(&module, &image));
    fill = function_of(KERNEL_FILL);
    CUdeviceptr on_second = allocate(64);
    expect_block(on_first, 64, GMC_BLOCK_DEVICE);
    assert_int_not_equal(launch(0).launch.faults, first.faults);
    assert_int_not_equal(launch(0).launch.state, first.state);

    OK(cuDevicePrimaryCtxReset_v2(0));
    assert_int_equal(heard_last(GMC_REQUEST_LOG_END)->log.id, 1);
    assert_int_equal(heard_count(GMC_REQUEST_UNLOAD), 1);
    assert_int_equal(claim(on_first), GMC_CLAIM_NONE);
    expect_block(on_second, 64, GMC_BLOCK_DEVICE);
    start();
    expect_block(allocate(8), 8, GMC_BLOCK_DEVICE);
    assert_int_equal(heard_last(GMC_REQUEST_LOG)->log.id, 3);
}

static void the_index_grows(void)
{
    enum { COUNT = 100000 };
    static CUdeviceptr blocks[COUNT];
    start();
    for (int i = 0; i < COUNT; i++)
        blocks[i] = allocate(64);
    for (int i = 0; i < COUNT; i += 97)
        expect_block(blocks[i], 64, GMC_BLOCK_DEVICE);
}

static void churn(int rounds)
{
    for (int i = 0; i < rounds; i++) {
        CUdeviceptr block = 0;
        OK(cuMemAllocAsync(&block, 64, NULL));
        launch(block);
        OK(cuMemFreeAsync(block, NULL));
    }
}

static void history_is_bounded(void)
{
    start();
    struct double_added ancient = launch(0);
    churn(200000);
    size_t heap = mallinfo2().uordblks, journal = the_journal()->used;
    churn(200000);
    assert_true(mallinfo2().uordblks <= heap + MIB / 4);
    assert_true(the_journal()->used <= journal + 4096);
    assert_true(((struct gmc_index *)ancient.launch.index)->horizon > ancient.launch.since);
    assert_true(((struct gmc_index *)ancient.launch.index)->horizon < launch(0).launch.since);
}

/* Whatever the order of allocations and frees, the index agrees with a plain list. */
static void the_index_agrees_with_a_model(void)
{
    struct {
        CUdeviceptr start;
        size_t size;
    } live[200] = {{0}};
    unsigned seed = 1;
    start();
    for (int round = 0; round < 30000; round++) {
        __typeof__(&*live) slot = &live[rand_r(&seed) % COUNT_OF(live)];
        if (slot->start) {
            expect_block(slot->start, slot->size, GMC_BLOCK_DEVICE);
            OK(cuMemFree(slot->start));
            assert_int_not_equal(claim(slot->start), GMC_CLAIM_VALID);
        }
        slot->size = 1 + rand_r(&seed) % (1 << rand_r(&seed) % 19);
        slot->start = allocate(slot->size);
    }
}

static CUdeviceptr allocate_and_free_in(CUstream stream, size_t size)
{
    CUdeviceptr block = 0;
    OK(cuMemAllocAsync(&block, size, stream));
    OK(cuMemFreeAsync(block, stream));
    return block;
}

static void stream_ordered_blocks_are_held_back(void)
{
    start();
    launch(0);
    CUstream stream = new_stream();
    size_t idle = double_state.used_bytes, waits = double_state.waits;
    CUdeviceptr stale = allocate_and_free_in(stream, 100);
    assert_int_not_equal(allocate_and_free_in(stream, 100), stale);
    assert_int_equal(claim(stale), GMC_CLAIM_FREED);
    assert_int_equal(cuMemFreeAsync(stale, stream), CUDA_ERROR_INVALID_VALUE);
    expect_finding(GMC_FINDING_DOUBLE_FREE);

    for (int i = 0; i < 1000; i++)
        allocate_and_free_in(stream, MIB / 2);
    assert_true(double_state.used_bytes - idle <= DOUBLE_MEMORY_BYTES / 128);
    assert_int_equal(double_state.waits, waits);
    OK(cuStreamDestroy(stream));
    assert_int_equal(double_state.used_bytes, idle);

    allocate_and_free_in(NULL, 4 * MIB);
    allocate((DOUBLE_MEMORY_BYTES - idle) / (2 * MIB) * (2 * MIB));
}

static void managed_memory_attaches_by_its_own_size(void)
{
    CUdeviceptr block = 0;
    size_t size = 1200;
    start();
    OK(cuMemAllocManaged(&block, size, CU_MEM_ATTACH_HOST));
    OK(cuStreamAttachMemAsync(new_stream(), block, size, CU_MEM_ATTACH_SINGLE));
    assert_int_equal(cuStreamAttachMemAsync(NULL, block, size - 1, CU_MEM_ATTACH_GLOBAL), CUDA_ERROR_INVALID_VALUE);
    OK(cuModuleGetGlobal(&block, &size, module, "table"));
    OK(cuStreamAttachMemAsync(NULL, block, size, CU_MEM_ATTACH_GLOBAL));
}

static void a_primary_context_ends_with_its_last_green_one(void)
{
    CUresult (*create)(CUcontext *, void *, CUdevice, unsigned) = dlsym(RTLD_DEFAULT, "cuGreenCtxCreate");
    CUresult (*destroy)(CUcontext) = dlsym(RTLD_DEFAULT, "cuGreenCtxDestroy");
    CUcontext first = NULL, second = NULL;
    OK(cuInit(0));
    OK(create(&first, NULL, 0, 0));
    OK(create(&second, NULL, 0, 0));
    OK(cuCtxSetCurrent(first));
    allocate(8);
    OK(destroy(first));
    assert_int_equal(heard_count(GMC_REQUEST_LOG_END), 0);
    OK(destroy(second));
    assert_int_equal(heard_count(GMC_REQUEST_LOG_END), 1);
    start();
    expect_block(allocate(8), 8, GMC_BLOCK_DEVICE);
}

static CUdeviceptr quarantined;

/* Running out of memory empties the quarantine. */
static void *reuse_and_run_out(void *unused)
{
    CUdeviceptr base = 0;
    size_t size = 0;
    use_device(1);
    assert_int_equal(allocate(7000), quarantined);
    assert_int_equal(cuMemAlloc(&base, SIZE_MAX), CUDA_ERROR_OUT_OF_MEMORY);
    OK(cuMemGetAddressRange(&base, &size, quarantined));
    allocate(8);
    return unused;
}

static void meanwhile_on_another_gpu(void)
{
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, reuse_and_run_out, NULL), 0);
    pthread_join(thread, NULL);
}

static void the_quarantine_frees_nothing_of_an_ending_context(void)
{
    start();
    quarantined = allocate(7000);
    OK(cuMemFree(quarantined));
    double_state.after_reset = meanwhile_on_another_gpu;
    OK(cuDevicePrimaryCtxReset_v2(0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENARIO(stream_ordered_blocks_are_held_back),
        SCENARIO(every_allocator_pads),
        SCENARIO(an_index_below_a_block_names_that_block),
        SCENARIO(registered_memory_is_guarded_to_its_page),
        SCENARIO(pageable_memory_is_not_guarded),
        SCENARIO(a_freed_block_is_held_back),
        SCENARIO(only_the_free_of_a_cached_block_ends_the_epoch),
        SCENARIO(the_quarantine_is_bounded_and_yields),
        SCENARIO(padding_stays_within_its_budget),
        SCENARIO(padding_can_be_chosen, .configure = wide_padding),
        SCENARIO(queries_hide_padding_and_quarantine),
        SCENARIO(a_queued_launch_keeps_its_view, .configure = without_quarantine),
        SCENARIO(adjacent_mappings_are_one_block),
        SCENARIO(an_import_lasts_until_its_last_close),
        SCENARIO(contexts_share_blocks_and_end_apart),
        SCENARIO(the_index_grows),
        SCENARIO(history_is_bounded),
        SCENARIO(the_index_agrees_with_a_model),
        SCENARIO(managed_memory_attaches_by_its_own_size),
        SCENARIO(a_primary_context_ends_with_its_last_green_one),
        SCENARIO(the_quarantine_frees_nothing_of_an_ending_context),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
