// What the GPU tests and the benchmarks share: a status check, and an array in device memory.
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

// An exactly sized cudaMalloc allocation, zeroed.
template <class T> struct DeviceArray {
    T *data = nullptr;
    size_t count;

    explicit DeviceArray(size_t count) : count(count)
    {
        CHECK(cudaMalloc(&data, bytes()));
        CHECK(cudaMemset(data, 0, bytes()));
        CHECK(cudaStreamSynchronize(0));
    }
    DeviceArray(DeviceArray &&other) : data(other.data), count(other.count)
    {
        other.data = nullptr;
    }
    ~DeviceArray()
    {
        cudaFree(data);
    }
    operator T *() const
    {
        return data;
    }
    size_t bytes() const
    {
        return count * sizeof(T);
    }
};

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
