// The driver API, and every way in which it takes code. This file is also built into the images that it loads.
#include "driver.h"

#include <dlfcn.h>

#include <fstream>
#include <iterator>
#include <string>

static std::string read_image(const char *name)
{
    std::ifstream file(beside_program(name), std::ios::binary);
    CHECK(!file);
    return {std::istreambuf_iterator<char>(file), {}};
}

static void check_library(CUlibrary library, const char *name, int bad)
{
    CUkernel kernel;
    CHECK(cuLibraryGetKernel(&kernel, library, name));
    check_store((CUfunction)kernel, bad);
    CUfunction function;
    CHECK(cuKernelGetFunction(&function, kernel));
    check_store(function, 0);
    CHECK(cuLibraryUnload(library));
}

STORE_KERNEL(from_cubin) // FAULT out-of-bounds global write 4

CASE(module_from_cubin)
{
    check_image(read_image("loaders.cubin").data(), "from_cubin", bad);
}

STORE_KERNEL(from_ptx) // FAULT out-of-bounds global write 4

CASE(module_from_ptx)
{
    check_image(read_image("loaders.ptx").c_str(), "from_ptx", bad);
}

STORE_KERNEL(from_ptx_with_options) // FAULT out-of-bounds global write 4

CASE(module_from_ptx_with_options)
{
    CHECK(cudaSetDevice(0));
    CUjit_option options[] = {CU_JIT_OPTIMIZATION_LEVEL, CU_JIT_MAX_REGISTERS};
    void *values[] = {(void *)1, (void *)32};
    CUmodule module;
    CHECK(cuModuleLoadDataEx(&module, read_image("loaders.ptx").c_str(), 2, options, values));
    check_module(module, "from_ptx_with_options", bad);
}

STORE_KERNEL(from_file) // FAULT out-of-bounds global write 4

CASE(module_from_file)
{
    CHECK(cudaSetDevice(0));
    CUmodule module;
    CHECK(cuModuleLoad(&module, beside_program("loaders.fatbin")));
    check_module(module, "from_file", bad);
}

STORE_KERNEL(from_fatbin) // FAULT out-of-bounds global write 4

CASE(module_from_fatbin)
{
    CHECK(cudaSetDevice(0));
    CUmodule module;
    CHECK(cuModuleLoadFatBinary(&module, read_image("loaders.fatbin").data()));
    check_module(module, "from_fatbin", bad);
}

STORE_KERNEL(from_library) // FAULT out-of-bounds global write 4

CASE(library_from_memory)
{
    CHECK(cudaSetDevice(0));
    CUlibrary library;
    CHECK(cuLibraryLoadData(&library, read_image("loaders.fatbin").data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    check_library(library, "from_library", bad);
}

STORE_KERNEL(from_library_file) // FAULT out-of-bounds global write 4

CASE(library_from_ptx_file)
{
    CHECK(cudaSetDevice(0));
    CUlibrary library;
    CHECK(cuLibraryLoadFromFile(&library, beside_program("loaders.ptx"), nullptr, nullptr, 0, nullptr, nullptr, 0));
    check_library(library, "from_library_file", bad);
}

static void check_linked(CUjitInputType type, const char *file, const char *name, int bad)
{
    CHECK(cudaSetDevice(0));
    CUlinkState link;
    void *cubin;
    CHECK(cuLinkCreate(0, nullptr, nullptr, &link));
    CHECK(cuLinkAddFile(link, type, beside_program(file), 0, nullptr, nullptr));
    CHECK(cuLinkComplete(link, &cubin, nullptr));
    check_image(cubin, name, bad);
    CHECK(cuLinkDestroy(link));
}

STORE_KERNEL(from_linked_ptx) // FAULT out-of-bounds global write 4

CASE(linked_from_ptx)
{
    check_linked(CU_JIT_INPUT_PTX, "loaders.ptx", "from_linked_ptx", bad);
}

STORE_KERNEL(from_linked_cubin) // FAULT out-of-bounds global write 4

CASE(linked_from_relocatable_cubin)
{
    check_linked(CU_JIT_INPUT_CUBIN, "loaders.relocatable", "from_linked_cubin", bad);
}

STORE_KERNEL(reloaded) // FAULT out-of-bounds global write 4 total=5

CASE(loaded_and_unloaded_repeatedly)
{
    for (int i = 0; i < 5; i++)
        check_image(read_image("loaders.cubin").data(), "reloaded", bad);
}

extern "C" __global__ void tell_architecture(int *out)
{
#ifdef __CUDA_ARCH__
    *out = __CUDA_ARCH__;
#endif
}

CASE(same_image_as_the_driver_chooses)
{
    for (const char *name : {"loaders.fatbin", "loaders.old.fatbin"}) {
        int *out = allocate(1);
        CUmodule module;
        CHECK(cuModuleLoadData(&module, read_image(name).data()));
        void *arguments[] = {&out};
        CHECK(cuLaunchKernel(function_in(module, "tell_architecture"), 1, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr));
        SAME_AS_NATIVE(fetch(out));
        CHECK(cuModuleUnload(module));
    }
}

STORE_KERNEL(with_packed_arguments) // FAULT out-of-bounds global write 4

CASE(arguments_in_one_buffer)
{
    struct {
        int *out, index;
    } packed = {allocate(10), 9 + bad};
    size_t size = 12, offset, parameter_size;
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
    CUfunction function;
    CHECK(cudaGetFuncBySymbol(&function, (void *)with_packed_arguments));
    CHECK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, extra));
    EXPECT_EQUAL(fetch(packed.out + 9), bad ? 0 : STORED);
#if CUDA_VERSION >= 12040
    // Programs count a kernel's parameters by asking until this fails.
    SAME_AS_NATIVE(cuFuncGetParamInfo(function, 1, &offset, &parameter_size));
    SAME_AS_NATIVE(cuFuncGetParamInfo(function, 2, &offset, &parameter_size));
#endif
}

STORE_KERNEL(through_dlsym) // FAULT out-of-bounds global write 4 bytes=40

CASE(entry_points_from_dlsym)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    CUfunction function;
    CUdeviceptr out;
    int index = 9 + bad;
    void *arguments[] = {&out, &index};
    CHECK(cudaGetFuncBySymbol(&function, (void *)through_dlsym));
    auto allocate_block = (decltype(&cuMemAlloc))dlsym(driver, "cuMemAlloc_v2");
    auto launch = (decltype(&cuLaunchKernel))dlsym(driver, "cuLaunchKernel_ptsz");
    CHECK(allocate_block(&out, 40));                                     // ALLOCATED
    CHECK(launch(function, 1, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr)); // LAUNCHED
    finish();
    EXPECT(bad || fetch((int *)out + 9) == STORED);
    CHECK(cuMemFree(out));
    dlclose(driver);
}

STORE_KERNEL(in_two_contexts) // FAULT out-of-bounds global write 4 total=2

// No runtime call is made, and the library is loaded before any context exists.
CASE(driver_api_alone_with_two_contexts, alone)
{
    CUlibrary library;
    CUkernel kernel;
    CUcontext contexts[2];
    CHECK(cuInit(0));
    CHECK(cuLibraryLoadFromFile(&library, beside_program("loaders.cubin"), nullptr, nullptr, 0, nullptr, nullptr, 0));
    CHECK(cuLibraryGetKernel(&kernel, library, "in_two_contexts"));
    for (CUcontext &context : contexts) {
#if CUDA_VERSION >= 13000
        CHECK(cuCtxCreate(&context, nullptr, 0, 0));
#else
        CHECK(cuCtxCreate(&context, 0, 0));
#endif
        check_store((CUfunction)kernel, bad);
    }
    CHECK(cuCtxDestroy(contexts[1]));
    CHECK(cuCtxSetCurrent(contexts[0]));
    check_store((CUfunction)kernel, 0);
    CHECK(cuCtxDestroy(contexts[0]));
}

STORE_KERNEL(loaded_eagerly) // FAULT out-of-bounds global write 4

CASE(eager_loading, alone)
{
    setenv("CUDA_MODULE_LOADING", "EAGER", 1);
    int *out = allocate(1);
    loaded_eagerly<<<1, 1>>>(out, bad);
    EXPECT_EQUAL(fetch(out), bad ? 0 : STORED);
}
