// Running a STORE_KERNEL through the driver API, on the last element of a buffer or on the one after it.
#pragma once

#include "case.h"

#include <cuda.h>

inline CUfunction function_in(CUmodule module, const char *name)
{
    CUfunction function;
    CHECK(cuModuleGetFunction(&function, module, name));
    return function;
}

inline void check_store(CUfunction function, int bad)
{
    CUdeviceptr out;
    int index = 9 + bad, last;
    void *arguments[] = {&out, &index};
    CHECK(cuMemAlloc(&out, 10 * sizeof(int)));
    CHECK(cuMemsetD32(out, 0, 10));
    CHECK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr));
    CHECK(cuMemcpyDtoH(&last, out + 9 * sizeof(int), sizeof last));
    EXPECT_EQUAL(last, bad ? 0 : STORED);
    CHECK(cuMemFree(out));
}

inline void check_module(CUmodule module, const char *name, int bad)
{
    check_store(function_in(module, name), bad);
    CHECK(cuModuleUnload(module));
}

inline void check_image(const void *image, const char *name, int bad)
{
    CHECK(cudaSetDevice(0));
    CUmodule module;
    CHECK(cuModuleLoadData(&module, image));
    check_module(module, name, bad);
}
