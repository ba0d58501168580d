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

__global__ void listed_child(int *values, int shift)
{
    values[shift] = 5; // FAULT out-of-bounds global write 4
}

__device__ void (*children[])(int *, int) = {listed_child, child};

// Only the host launches this one, so it has bounds of its own.
__global__ void choosing_parent(int *values, const int *choice, int shift)
{
    children[*choice]<<<1, 1>>>(values, shift);
}

CASE(child_from_a_table)
{
    int *values = allocate(1);
    choosing_parent<<<1, 1>>>(values, allocate(1), bad);
    finish();
    EXPECT_EQUAL(fetch(values), bad ? 0 : 5);
}
