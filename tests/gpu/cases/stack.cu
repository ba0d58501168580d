// The stack, named arrays, and exceptions that no check prevents.
#include "case.h"

#include <cassert>

// Without -G or -rdc the compiler merges the callee's frame into the kernel's, where it stays valid.
#if defined(__CUDACC_DEBUG__) || defined(__CUDACC_RDC__)
static __device__ __noinline__ void remember_local(int **place, int count)
{
    int values[64];
    for (int i = 0; i < count; i++)
        values[i] = i;
    *place = generic(values);
    asm volatile("" ::: "memory");
}

CASE(use_after_scope)
{
    int *fallback = counting(4), *out = allocate(1), count = 64;
    run_thread([=] __device__ {
        int *pointer;
        remember_local(&pointer, count);
        const int *values = bad ? pointer : fallback;
        *out = values[3]; // FAULT use-after-scope local read 4
    });
    EXPECT_EQUAL(fetch(out), bad ? 0 : 4);
}
#endif

static __device__ __noinline__ void fill_callers_array(int *values, int count)
{
#pragma unroll 1
    for (int i = 0; i < count; i++)
        values[i] = i + 1;
}

CASE(callee_uses_its_callers_array)
{
    int *out = allocate(1), count = 16;
    run_thread([=] __device__ {
        int values[16];
        fill_callers_array(generic(values), count);
        *out = values[count - 1];
    });
    EXPECT_EQUAL(fetch(out), 16);
}

CASE(far_past_the_top_of_the_stack)
{
    int *out = counting(1), count = 16, index = bad ? 4096 : 15;
    run_thread([=] __device__ {
        int values[16];
        fill_callers_array(values, count);
        *out = values[index]; // FAULT out-of-bounds local read 4
    });
    EXPECT_EQUAL(fetch(out), bad ? 0 : 16);
}

// It comes close to the default limit of 1,024 bytes, below which the checks need room too.
CASE(alloca_near_the_limit)
{
    int *out = allocate(1), count = 200;
    run_thread([=] __device__ {
        volatile int *values = (int *)alloca(count * sizeof(int));
        values[count - 1] = 5;
        out[bad] = values[count - 1]; // FAULT out-of-bounds global write 4
    });
    EXPECT_EQUAL(fetch(out), bad ? 0 : 5);
}

struct Large {
    int values[80];
};

static __device__ __noinline__ int look_back(Large large, int index, int count)
{
    int own[3];
    fill_callers_array(generic(own), count);
    return large.values[index - 1] + large.values[index - 4] + own[count - 1];
}

CASE(structure_passed_on_the_stack)
{
    int *out = allocate(1), count = 3, index = 80;
    run_thread([=] __device__ {
        int few[4], many[32];
        Large large;
        fill_callers_array(large.values, index);
        few[count] = 1;
        many[count * 10] = 2;
        *out = look_back(large, index, count) + few[count] + many[count * 10];
    });
    EXPECT_EQUAL(fetch(out), 80 + 77 + 3 + 1 + 2);
}

static __device__ __noinline__ int through_a_small_array(int value)
{
    __shared__ int small[8];
    small[threadIdx.x % 8] = value;
    __syncthreads();
    return small[7 - threadIdx.x % 8];
}

// Its dynamic shared memory starts where other kernels have that array.
CASE(extern_array_at_the_offset_of_another_kernels_array)
{
    int *out = allocate(64);
    run_block(8, [=] __device__ { out[threadIdx.x] = through_a_small_array(1); });
    run_block(8, [=] __device__ { out[threadIdx.x] += through_a_small_array(2); });
    run_grid(1, 64, 64 * sizeof(int), [=] __device__ {
        extern __shared__ int rest[];
        rest[threadIdx.x] = 4;
        __syncthreads();
        out[threadIdx.x] += rest[63 - threadIdx.x];
    });
    EXPECT_EQUAL(fetch(out) + fetch(out + 63), 7 + 4);
}

CASE(alloca_moves_the_stack_pointer)
{
    int *out = allocate(1), count = 24;
    run_thread([=] __device__ {
        int *values = (int *)alloca(count * sizeof(int));
        fill_callers_array(values, count);
        *out = values[count - 1];
    });
    EXPECT_EQUAL(fetch(out), 24);
}

static __device__ __noinline__ unsigned descend(int depth)
{
    return depth ? scramble(descend(depth - 1)) + depth : 0; // FAULT stack-overflow line=-
}

CASE(stack_overflow, alone, every_build)
{
    CHECK(cudaDeviceSetLimit(cudaLimitStackSize, 4096));
    unsigned *out = allocate<unsigned>(1), expected = 0;
    int depth = bad ? 5000 : 20;
    enqueue(0, [=] __device__ { *out = descend(depth); });
    EXPECT_EQUAL(cudaDeviceSynchronize() != cudaSuccess, bad);
    for (int level = 1; level <= depth; level++)
        expected = scramble(expected) + level;
    EXPECT(bad || fetch(out) == expected);
    // SAYS 4,?096
    // SAYS cudaLimitStackSize
    // SAYS descend
}

#ifdef __CUDACC_DEBUG__
__global__ void two_shared_arrays(int *out, int index)
{
    __shared__ int left[4][8], right[4][8];
    left[0][0] = right[0][0] = 1;
    left[index / 8][index % 8] = 2;  // FAULT out-of-bounds shared write 4 name=left[4][8]
    right[index / 8][index % 8] = 2; // FAULT out-of-bounds shared write 4 name=right[4][8]
    *out = left[0][0] + right[0][0];
}

CASE(from_one_shared_array_into_the_next)
{
    int *out = allocate(1);
    two_shared_arrays<<<1, 1>>>(out, 31 + bad);
    EXPECT_EQUAL(fetch(out), 2);
}

__constant__ int evens[4] = {2, 4, 6, 8}, odds[4] = {1, 3, 5, 7};

CASE(from_one_constant_array_into_the_next)
{
    int *out = allocate(1), index = 3 + bad;
    run_thread([=] __device__ {
        *out = evens[index]; // FAULT out-of-bounds constant read 4 name=evens[4]
        *out += odds[index]; // FAULT out-of-bounds constant read 4 name=odds[4]
    });
    EXPECT_EQUAL(fetch(out), bad ? 0 : 15);
}

CASE(pointer_past_one_local_array_is_not_one_to_the_next)
{
    int *out = allocate(1), back = 1;
    run_thread([=] __device__ {
        char small[8] = {};
        int near[8] = {}, far[8] = {};
        int *ends[] = {&near[8], &far[8]};
        (&small[8])[-back] = 1;
        (&near[8])[-back] = 2;
        (&far[8])[-back] = 4;
        *out = small[7] + ends[0][-back] + ends[1][-back];
    });
    EXPECT_EQUAL(fetch(out), 7);
}

__global__ void two_local_arrays(int *out, int index)
{
    int near[8] = {1}, far[8] = {1};
    near[index] = 2; // FAULT out-of-bounds local write 4 name=near[8]
    far[index] = 2;  // FAULT out-of-bounds local write 4 name=far[8]
    *out = near[0] + far[0];
}

CASE(from_one_local_array_into_the_next)
{
    int *out = allocate(1);
    two_local_arrays<<<1, 1>>>(out, 7 + bad);
    EXPECT_EQUAL(fetch(out), 2);
}
#endif

#if defined(__CUDACC_DEBUG__) || defined(__CUDACC_RDC__)
static __device__ __noinline__ int overrun_own_frame(int index, int probe)
{
    int own[16] = {};
    own[index] = -1; // FAULT out-of-bounds local write 4
    return own[probe];
}

CASE(from_a_callees_array_into_its_callers_frame, traced)
{
    int *out = allocate(1), count = 64;
    run_thread([=] __device__ {
        int values[64];
        fill_callers_array(generic(values), count);
        int sum = overrun_own_frame(bad ? 48 : 15, count / 64); // CALLER
        for (int i = 0; i < count; i++)
            sum += values[i];
        *out = sum;
    });
    EXPECT_EQUAL(fetch(out), 64 * 65 / 2);
}
#endif

static __device__ __noinline__ void insist(bool condition)
{
    if (!condition)
        __trap(); // FAULT trap thread=5 block=1
}

CASE(trap, fatal, every_build, native_bad)
{
    int *out = allocate(64);
    lambda_kernel<<<2, 32>>>([=] __device__ {
        insist(!bad || thread_index() != 37); // CALLER
        out[thread_index()] = 1;
    });
    SAME_AS_NATIVE(cudaDeviceSynchronize());
    EXPECT_EQUAL(cudaMemset(out, 0, 4) != cudaSuccess, bad); // an echo, which is not reported
}

CASE(failed_assert, fatal, every_build)
{
    CHECK(cudaSetDevice(0));
    lambda_kernel<<<1, 32>>>([=] __device__ {
        assert(threadIdx.x + bad < 32); // FAULT assert thread=31
    });
    EXPECT_EQUAL(cudaDeviceSynchronize(), bad ? cudaErrorAssert : cudaSuccess);
}

STORE_KERNEL(left_in)
STORE_KERNEL(filtered_out) // FAULT exception

CASE(fault_in_a_kernel_that_is_filtered_out, "--kernel-name-exclude kns=filtered_out")
{
    left_in<<<1, 1>>>(allocate(1), 0);
    filtered_out<<<1, 1>>>(bad ? (int *)0x123456789000 : allocate(1), 0);
    EXPECT_EQUAL(cudaDeviceSynchronize(), bad ? cudaErrorIllegalAddress : cudaSuccess);
    // SAYS filtered_out
}
