#include "steps.h"

CUmodule module;
CUfunction fill;
struct gmc_block claimant;

/* The double frees little, and a scenario ends with its process. */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void)
{
    return "leak:libcuda.so\n";
}

void use_device(CUdevice device)
{
    CUcontext context = NULL;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, device));
    OK(cuCtxSetCurrent(context));
}

CUfunction function_of(enum double_kernel kernel)
{
    CUfunction function = NULL;
    OK(cuModuleGetFunction(&function, module, double_kernel_names[kernel]));
    return function;
}

void start(void)
{
    static struct double_image image;
    image = double_image(IMAGE_ORIGINAL);
    use_device(0);
    OK(cuModuleLoadData(&module, &image));
    fill = function_of(KERNEL_FILL);
}

CUdeviceptr allocate(size_t size)
{
    CUdeviceptr address = 0;
    OK(cuMemAlloc(&address, size));
    return address;
}

CUstream new_stream(void)
{
    CUstream stream = NULL;
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

struct double_added launch_in(CUstream stream, CUfunction function, CUdeviceptr traced)
{
    struct fill_arguments arguments = {.traced = traced};
    OK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, FILL_PARAMS(arguments), NULL));
    return double_last_run()->added;
}

struct double_added launch(CUdeviceptr traced)
{
    return launch_in(NULL, fill, traced);
}

CUgraph capture_in(CUstream stream, CUdeviceptr traced)
{
    CUgraph graph = NULL;
    OK(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch_in(stream, fill, traced);
    OK(cuStreamEndCapture(stream, &graph));
    return graph;
}

CUgraphExec instantiate(CUgraph graph)
{
    CUgraphExec exec = NULL;
    OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    return exec;
}

struct double_added replay(CUgraphExec exec)
{
    OK(cuGraphLaunch(exec, NULL));
    return double_last_run()->added;
}

enum gmc_claim claim_in(const struct double_added *added, uint64_t address)
{
    const struct gmc_launch *launch = &added->launch;
    const struct gmc_block *found = NULL;
    assert_true(double_is_registered(launch->index, sizeof(struct gmc_index)));
    enum gmc_claim result = gmc_index_find((void *)launch->index, address, 1, launch->since, launch->until, &found);
    assert_true(!found || double_is_registered((uintptr_t)found, sizeof *found));
    claimant = found ? *found : (struct gmc_block){0};
    return result;
}

enum gmc_claim claim(uint64_t address)
{
    struct double_added added = launch(0);
    return claim_in(&added, address);
}

void expect_block(CUdeviceptr start, size_t size, enum gmc_block_kind kind)
{
    struct double_added added = launch(start + size / 2);
    assert_int_equal(added.pointer.start, start);
    assert_int_equal(added.pointer.size, size);
    assert_int_equal(claim_in(&added, start), GMC_CLAIM_VALID);
    assert_int_equal(claim_in(&added, start + size - 1), GMC_CLAIM_VALID);
    assert_int_equal(claim_in(&added, start + size), GMC_CLAIM_PADDING);
    assert_int_equal(claimant.start, start);
    assert_int_equal(claimant.size, size);
    assert_int_equal(claimant.kind, kind);
}
