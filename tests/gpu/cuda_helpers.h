// What the GPU tests and the benchmarks share.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>

// Takes the status of any CUDA library, and ends the program unless it is 0.
#define CHECK(call) check_status((call), #call, __FILE__, __LINE__)

inline void check_status(int status, const char *call, const char *file, int line)
{
    if (status == 0)
        return;
    printf("FAILED %s:%d: %s returned %d\n", file, line, call, status);
    exit(3);
}

inline void finish()
{
    CHECK(cudaGetLastError());
    CHECK(cudaDeviceSynchronize());
}

__device__ __forceinline__ int thread_index()
{
    return blockIdx.x * blockDim.x + threadIdx.x;
}

__device__ __forceinline__ unsigned shared_address(const void *pointer)
{
    return __cvta_generic_to_shared(pointer);
}

__host__ __device__ inline uint32_t scramble(uint32_t x)
{
    x = (x ^ x >> 16) * 0x7feb352dU;
    x = (x ^ x >> 15) * 0x846ca68bU;
    return x ^ x >> 16;
}
