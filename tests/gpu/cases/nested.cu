// Launches from the device. They have a program of their own, since they affect a whole linked module.
#include "case.h"

__global__ void child(int *values, int shift)
{
    __shared__ int staged[32];
    staged[31 - threadIdx.x] = 32 - threadIdx.x;
    __syncthreads();
    values[threadIdx.x + shift] = staged[threadIdx.x]; // FAULT out-of-bounds global write 4 thread=31
}

__global__ void parent(int *values, int shift)
{
    child<<<1, 32>>>(values, shift);
}

CASE(dynamic_parallelism)
{
    int *values = allocate(32);
    parent<<<1, 1>>>(values, bad);
    finish();
    EXPECT_EQUAL(fetch(values + 31), 32 - bad);
}
