/* Loading code, and every way of launching it. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "steps.h"

enum { FLAG_BITS = (1 << GMC_LAUNCH_STREAM_SHIFT) - 1 }; /* without the tag of the stream */

static const char ptx[] = ".version 8.0\n.entry fill() {}\n";

static void expect_arguments(const struct fill_arguments *arguments, size_t traced_size, size_t untraced_size)
{
    const struct double_run *run = double_last_run();
    struct gmc_bound bound = gmc_bound_within(arguments->traced, traced_size, 4, 8);
    assert_true(run->rewritten);
    assert_memory_equal(run->own, arguments, sizeof *arguments);
    assert_memory_equal(&run->added.global, &bound, sizeof bound);
    assert_int_equal(run->added.spare.start, arguments->untraced);
    assert_int_equal(run->added.spare.size, untraced_size);
    assert_int_equal(run->added.variable.size, DOUBLE_VARIABLE_BYTES);
}

static void every_launch_gets_the_added_argument(void)
{
    start();
    struct fill_arguments arguments = {allocate(100), 1, 2, allocate(200)};
    size_t size = sizeof arguments;
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_BUFFER_POINTER, &arguments,
                     CU_LAUNCH_PARAM_END};
    __typeof__(&cuLaunchKernel) per_thread = dlsym(RTLD_DEFAULT, "cuLaunchKernel_ptsz");
    CUlaunchConfig config = {0};
    for (int way = 0; way < 5; way++) {
        arguments.count++;
        void **params = FILL_PARAMS(arguments);
        OK(way == 0   ? cuLaunchKernel(fill, 1, 1, 1, 1, 1, 1, 0, NULL, params, NULL)
           : way == 1 ? cuLaunchKernel(fill, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, extra)
           : way == 2 ? per_thread(fill, 1, 1, 1, 1, 1, 1, 0, NULL, params, NULL)
           : way == 3 ? cuLaunchCooperativeKernel(fill, 1, 1, 1, 1, 1, 1, 0, NULL, params)
                      : cuLaunchKernelEx(&config, fill, params, NULL));
        expect_arguments(&arguments, 100, 200);
        assert_int_equal(double_last_run()->added.launch.number, way + 1);
    }
}

static void shared_memory_follows_the_launch(void)
{
    start();
    struct fill_arguments arguments = {0};
    const struct double_added *added = &double_last_run()->added;
    CUlaunchConfig config = {.sharedMemBytes = 100,
                             .attrs = &(CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION}};
    OK(cuLaunchKernelEx(&config, fill, FILL_PARAMS(arguments), NULL));
    struct gmc_bound bound = gmc_bound_shared(1024, 164, 0, 4);
    assert_memory_equal(&added->shared, &bound, sizeof bound);
    assert_int_equal(added->launch.shared_mask, UINT32_MAX);
    config.numAttrs = 1;
    OK(cuLaunchKernelEx(&config, fill, FILL_PARAMS(arguments), NULL));
    assert_int_equal(added->launch.shared_mask, 0xffffff);
}

static void pointers_beside_a_block_resolve(void)
{
    start();
    CUdeviceptr first = allocate(1024), second = allocate(1024);
    assert_int_equal(launch(first + 1024).global.low, first - 4);
    assert_int_equal(launch(second - 4).global.low, second - 4);
    assert_int_equal(launch(second - 4).pointer.size, 0);
    assert_int_equal(launch(second - 4).spare.start, second);
    assert_int_equal(launch(first).launch.loose_pointers | launch(0).launch.loose_pointers, 0);
    assert_int_equal(launch(first + 8).launch.loose_pointers, 1);
    assert_int_equal(launch(second - 4).launch.loose_pointers, 1);
    assert_int_equal(launch(42).global.high, 0);
    assert_int_equal(launch(first + 1).global.high, 0); /* its rule wants an even pointer */
    CUdeviceptr unseen = double_allocate_unseen(512);
    allocate(1024);
    assert_int_equal(launch(unseen + 8).global.high, 0);
}

static void a_biased_pointer_gets_the_bounds_of_where_it_led(void)
{
    start();
    CUdeviceptr neighbour = allocate(1024), target = allocate(1024);
    struct double_added first = launch(neighbour + 8);
    assert_int_equal(first.global.low, neighbour - 4);
    assert_int_equal(launch(neighbour).pointer.lead, 0);
    ((struct gmc_index *)first.launch.index)->leads[first.pointer.lead] =
        (struct gmc_lead){target + 16, neighbour, first.launch.since};

    struct double_added second = launch(neighbour + 8);
    assert_int_equal(second.global.low, target - 4);
    assert_int_equal(second.pointer.start, neighbour);
    assert_true(second.pointer.led);
    assert_int_equal(launch(neighbour + 16).global.low, neighbour - 4);
    OK(cuMemFree(target));
    assert_int_equal(launch(neighbour + 8).global.low, neighbour - 4);
}

static void variables_are_blocks(void)
{
    CUdeviceptr variable = 0;
    size_t size = 0;
    start();
    OK(cuModuleGetGlobal(&variable, &size, module, "table"));
    assert_int_equal(size, DOUBLE_VARIABLE_BYTES);
    CUmodule first = module;
    start();
    expect_block(variable, size, GMC_BLOCK_VARIABLE);
    assert_string_equal(text_of(claimant.name), "table");
    OK(cuModuleUnload(first));
    assert_int_equal(heard_last(GMC_REQUEST_UNLOAD)->unload.module, 1);
    assert_int_equal(claim(variable), GMC_CLAIM_NONE);
}

static void a_library_loads_before_any_context(void)
{
    CUlibrary library = NULL;
    CUkernel kernel = NULL;
    OK(cuInit(0));
    OK(cuLibraryLoadData(&library, ptx, NULL, NULL, 0, NULL, NULL, 0));
    assert_true(double_state.linked_with_line_info);
    assert_int_equal(heard_last(GMC_REQUEST_IMAGE)->image.source, 1);
    OK(cuLibraryGetKernel(&kernel, library, "fill"));
    use_device(1);
    fill = (CUfunction)kernel;
    expect_block(allocate(8), 8, GMC_BLOCK_DEVICE);
    assert_int_equal(launch(0).launch.module, 2);
}

static void jit_options_are_honoured(void)
{
    void *log_size = (void *)100;
    use_device(0);
    OK(cuModuleLoadDataEx(&module, ptx, 1, &(CUjit_option){CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES}, &log_size));
    assert_null(log_size);
    assert_int_equal(cuModuleLoadData(&module, ".version 8.0 nonsense"), CUDA_ERROR_INVALID_IMAGE);
    assert_int_equal(heard_last(GMC_REQUEST_UNLOAD)->unload.module, 3);
    launch_in(NULL, function_of(KERNEL_FILL), 0);
    assert_true(double_last_run()->rewritten);
}

static void files_and_enumerated_handles_work(void)
{
    struct double_image image = double_image(IMAGE_ORIGINAL);
    int fd = memfd_create("image", 0);
    assert_int_equal(write(fd, &image, sizeof image), sizeof image);
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
    use_device(0);
    CUresult (*load)(CUmodule *, const char *) = dlsym(RTLD_DEFAULT, "cuModuleLoad");
    CUresult (*enumerate)(CUfunction *, unsigned, CUmodule) = dlsym(RTLD_DEFAULT, "cuModuleEnumerateFunctions");
    OK(load(&module, path));
    assert_string_equal(text_of(heard_last(GMC_REQUEST_IMAGE)->image.origin), path);
    OK(enumerate(&fill, 1, module));
    expect_block(allocate(8), 8, GMC_BLOCK_DEVICE);
}

static void expect_unchecked(CUfunction function, const char *name, const char *reason)
{
    size_t announced = heard_count(GMC_REQUEST_UNCHECKED), launches = the_journal()->counters.unchecked_launches;
    launch_in(NULL, function, 0);
    launch_in(NULL, function, 0);
    assert_int_equal(heard_count(GMC_REQUEST_UNCHECKED), announced + 1);
    assert_int_equal(the_journal()->counters.unchecked_launches, launches + 2);
    const struct gmc_request *request = heard_last(GMC_REQUEST_UNCHECKED);
    assert_string_equal(text_of(request->unchecked.name), name);
    assert_true(reason ? strstr(text_of(request->unchecked.reason), reason) != NULL : !request->unchecked.reason);
}

static void what_is_not_checked_is_named(void)
{
    struct double_image declined = double_image(IMAGE_TO_DECLINE), spoiled = double_image(IMAGE_TO_SPOIL);
    CUlibrary library = NULL;
    CUkernel kernel = NULL;
    start();
    expect_unchecked(function_of(KERNEL_PARTIAL), "partial", NULL);
    OK(cuModuleLoadData(&module, &declined));
    expect_unchecked(function_of(KERNEL_FILL), "fill", NULL);
    OK(cuModuleLoadData(&module, &spoiled));
    expect_unchecked(function_of(KERNEL_FILL), "fill", "refused");
    double_state.second_sm = 80;
    setenv("CUDA_FORCE_PTX_JIT", "1", 1);
    OK(cuLibraryLoadData(&library, ptx, NULL, NULL, 0, NULL, NULL, 0));
    OK(cuLibraryGetKernel(&kernel, library, "fill"));
    expect_unchecked((CUfunction)kernel, "fill", "CUDA_VISIBLE_DEVICES");
    assert_int_equal(the_journal()->counters.checked_launches, 0);
}

static void queries_describe_the_original(void)
{
    int value = -1;
    size_t offset = 0;
    CUresult (*param_info)(CUfunction, size_t, size_t *, size_t *) = dlsym(RTLD_DEFAULT, "cuFuncGetParamInfo");
    start();
    OK(cuFuncGetAttribute(&value, CU_FUNC_ATTRIBUTE_NUM_REGS, fill));
    assert_int_equal(value, DOUBLE_REGISTERS);
    OK(cuFuncGetAttribute(&value, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, fill));
    assert_int_equal(value, 0);
    OK(param_info(fill, 2, &offset, &offset));
    assert_int_equal(param_info(fill, 3, &offset, &offset), CUDA_ERROR_INVALID_VALUE);
}

static void recursion_gets_a_hidden_reserve(void)
{
    start();
    assert_int_equal(launch(0).launch.stack_size, DOUBLE_STACK_LIMIT);
    assert_int_equal(double_state.stack_limit, DOUBLE_STACK_LIMIT);
    for (size_t wanted = 2048, limit = 0; wanted >= 512; wanted /= 4) {
        OK(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, wanted));
        OK(cuLaunchKernel(function_of(KERNEL_RECURSIVE), 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
        assert_int_equal(double_last_run()->added.launch.stack_size, wanted);
        assert_int_equal(double_state.stack_limit, wanted + GMC_STACK_RESERVE);
        OK(cuCtxGetLimit(&limit, CU_LIMIT_STACK_SIZE));
        assert_int_equal(limit, wanted);
    }
}

static void skip_one_check_two(struct gmc_settings *settings)
{
    settings->launch_skip = 1;
    settings->launch_count = 2;
}

static void filters_make_launches_quiet(void)
{
    start();
    for (int i = 0; i < 4; i++) {
        assert_int_equal(launch_in(NULL, function_of(KERNEL_EXCLUDED), 0).launch.flags & FLAG_BITS, GMC_LAUNCH_QUIET);
        assert_int_equal(launch(0).launch.flags & FLAG_BITS, i == 1 || i == 2 ? 0 : GMC_LAUNCH_QUIET);
    }
    assert_int_equal(the_journal()->counters.checked_launches, 2);
    assert_int_equal(the_journal()->counters.filtered_launches, 6);
}

static void launches_do_not_wait(void)
{
    start();
    size_t waits = double_state.waits;
    launch(allocate(8));
    assert_int_equal(double_state.waits, waits);
}

static void blocking(struct gmc_settings *settings)
{
    settings->synchronize_every = 1;
}

static void blocking_launches_wait_outside_capture(void)
{
    start();
    CUstream stream = new_stream();
    size_t waits = double_state.waits;
    launch_in(stream, fill, 0);
    assert_int_equal(double_state.waits, waits + 1);
    OK(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch_in(stream, fill, 0);
    assert_int_equal(double_state.waits, waits + 1);
}

static void ptx_that_the_program_links_gets_line_information(void)
{
    char ptx[] = ".entry fill";
    CUlinkState link = NULL;
    use_device(0);
    OK(cuLinkCreate(0, NULL, NULL, &link));
    OK(cuLinkAddData(link, CU_JIT_INPUT_PTX, ptx, sizeof ptx, "ptx", 0, NULL, NULL));
    assert_true(double_state.linked_with_line_info);
    OK(cuLinkDestroy(link));
}

static CUlibrary load_for_two_kinds(unsigned second_sm)
{
    CUlibrary library = NULL;
    double_state.second_sm = second_sm;
    use_device(0);
    OK(cuLibraryLoadData(&library, ptx, NULL, NULL, 0, NULL, NULL, 0));
    OK(cuLibraryGetKernel((CUkernel *)&fill, library, "fill"));
    return library;
}

static void a_library_is_rewritten_for_each_kind_of_gpu(void)
{
    CUlibrary library = load_for_two_kinds(86);
    uint32_t ids[2];
    for (CUdevice device = 0; device < 2; device++) {
        use_device(device);
        CUdeviceptr block = allocate(8);
        expect_block(block, 8, GMC_BLOCK_DEVICE);
        struct double_added added = launch(block);
        ids[device] = double_last_run()->module;
        assert_int_equal(added.launch.module, ids[device]);
        assert_int_equal(added.variable.size, DOUBLE_VARIABLE_BYTES);

        CUgraphExec exec = instantiate(capture_in(new_stream(), block));
        OK(cuMemFree(block));
        use_device(!device);
        added = replay(exec);
        assert_int_equal(added.pointer.size, 0);
        assert_int_equal(added.launch.module, ids[device]);
    }
    assert_int_not_equal(ids[0], ids[1]);
    assert_int_equal(the_journal()->counters.unchecked_launches, 0);
    OK(cuLibraryUnload(library));
    assert_int_equal(heard_count(GMC_REQUEST_UNLOAD), 2);
}

static void an_unsupported_gpu_gets_the_original(void)
{
    load_for_two_kinds(61);
    expect_block(allocate(8), 8, GMC_BLOCK_DEVICE);
    assert_int_equal(the_journal()->counters.unchecked_launches, 0);
    use_device(1);
    expect_unchecked(fill, "fill", NULL);
    assert_false(double_last_run()->rewritten);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENARIO(ptx_that_the_program_links_gets_line_information),
        SCENARIO(every_launch_gets_the_added_argument),
        SCENARIO(shared_memory_follows_the_launch),
        SCENARIO(pointers_beside_a_block_resolve),
        SCENARIO(a_biased_pointer_gets_the_bounds_of_where_it_led),
        SCENARIO(variables_are_blocks),
        SCENARIO(a_library_loads_before_any_context),
        SCENARIO(jit_options_are_honoured),
        SCENARIO(files_and_enumerated_handles_work),
        SCENARIO(what_is_not_checked_is_named),
        SCENARIO(queries_describe_the_original),
        SCENARIO(recursion_gets_a_hidden_reserve),
        SCENARIO(filters_make_launches_quiet, .configure = skip_one_check_two),
        SCENARIO(launches_do_not_wait),
        SCENARIO(blocking_launches_wait_outside_capture, .configure = blocking),
        SCENARIO(a_library_is_rewritten_for_each_kind_of_gpu),
        SCENARIO(an_unsupported_gpu_gets_the_original),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
