// Atomics and reductions.
#include "case.h"

#include <cuda_fp16.h>

CASE(global_atomics)
{
    int *words = counting(8), *out = allocate(1);
    run_thread([=] __device__ {
        int *word = words + 7 + bad;
        unsigned long long *pair = (unsigned long long *)words + 2 + 2 * bad;
        int sum = atomicExch(word, 20);          // FAULT out-of-bounds global atomic 4
        sum += atomicCAS(word, 20, 30);          // FAULT out-of-bounds global atomic 4
        sum += atomicInc((unsigned *)word, 100); // FAULT out-of-bounds global atomic 4
        sum += atomicExch(pair, 40);             // FAULT out-of-bounds global atomic 8
        sum += atomicCAS(pair, 40, 50);          // FAULT out-of-bounds global atomic 8
        sum += atomicExch_system(word, 60);      // FAULT out-of-bounds global atomic 4
        *out = sum;
    });
    EXPECT_EQUAL(fetch(out), bad ? 0 : 8 + 20 + 30 + 5 + 40 + 31);
}

CASE(global_reductions)
{
    int *words = allocate(32);
    unsigned long long *pairs = allocate<unsigned long long>(32);
    float *floats = allocate<float>(32);
    double *doubles = allocate<double>(32);
    half2 *halves = allocate<half2>(32);
    run_block(32, [=] __device__ {
        int i = threadIdx.x + bad;
        atomicAdd(words + i, 1);            // FAULT out-of-bounds global atomic 4 thread=31
        atomicMax(pairs + i, 2);            // FAULT out-of-bounds global atomic 8 thread=31
        atomicAdd(floats + i, 3);           // FAULT out-of-bounds global atomic 4 thread=31
        atomicAdd(doubles + i, 4);          // FAULT out-of-bounds global atomic 8 thread=31
        atomicAdd(halves + i, half2(5, 5)); // FAULT out-of-bounds global atomic 4 thread=31 reports=+
    });
    EXPECT_EQUAL(fetch(words + 31) + fetch(pairs + 31) + fetch(floats + 31) + fetch(doubles + 31), 10);
}

CASE(floating_point_and_wide_atomics)
{
    float *floats = counting<float>(bad ? 7 : 8), *out = counting<float>(3);
    double *doubles = counting<double>(4);
    ulonglong2 *wide = allocate<ulonglong2>(2);
    run_thread([=] __device__ {
        out[0] = atomicAdd((float4 *)floats + 1, make_float4(1, 1, 1, 1)).x; // FAULT out-of-bounds global atomic 16
        out[1] = atomicAdd((float2 *)floats + 3, make_float2(1, 1)).x;       // FAULT out-of-bounds global atomic 8
        out[2] = atomicAdd(doubles + 3 + bad, 1.0);                          // FAULT out-of-bounds global atomic 8
        atomicExch(wide + 1 + bad, make_ulonglong2(1, 2));                   // FAULT out-of-bounds global atomic 16
    });
    EXPECT_EQUAL(fetch(out) + fetch(out + 1) + fetch(out + 2), bad ? 0 : 5 + 8 + 4);
    EXPECT_EQUAL(fetch(floats + 6), bad ? 7 : 9);
}

CASE(shared_atomics)
{
    int *out = allocate(32);
    run_grid(1, 32, 32 * sizeof(int), [=] __device__ {
        dynamic_shared()[threadIdx.x] = 1;
        __syncthreads();
        int *word = dynamic_shared() + threadIdx.x + bad;
        atomicAdd(word, 1);             // FAULT out-of-bounds shared atomic 4 thread=31
        int sum = atomicMax(word, 10);  // FAULT out-of-bounds shared atomic 4 thread=31
        sum += atomicCAS(word, 10, 20); // FAULT out-of-bounds shared atomic 4 thread=31
        sum += atomicExch(word, 30);    // FAULT out-of-bounds shared atomic 4 thread=31
        out[threadIdx.x] = sum;
    });
    EXPECT_EQUAL(fetch(out + 30), 32);
    EXPECT_EQUAL(fetch(out + 31), bad ? 0 : 32);
}

// The compiler makes this a loop that retries until a compare-and-store succeeds, so a suppressed one must succeed.
CASE(shared_float_atomic_loop)
{
    float *out = allocate<float>(1);
    run_grid(1, 32, 32 * sizeof(float), [=] __device__ {
        float *floats = dynamic_shared<float>();
        floats[threadIdx.x] = 1;
        __syncthreads();
        atomicAdd(floats + threadIdx.x + bad, 2.0f); // FAULT out-of-bounds shared - 4 thread=31 reports=+
        __syncthreads();
        *out = floats[31];
    });
    EXPECT_EQUAL(fetch(out), 3);
}

template <bool SHARED> __global__ void swap_twice(int *out, int *global, int index)
{
    dynamic_shared()[3] = 4;
    int *word = generic(SHARED ? dynamic_shared() : global) + index;
    int first = atomicExch(word, 50);    // FAULT out-of-bounds global,shared atomic 4
    int second = atomicCAS(word, 50, 6); // FAULT out-of-bounds global,shared atomic 4
    *out = first + second;
}

CASE(generic_atomics)
{
    int *words = counting(4), *out = counting(2);
    swap_twice<false><<<1, 1, 4 * sizeof(int)>>>(out, words, 3 + bad);
    swap_twice<true><<<1, 1, 4 * sizeof(int)>>>(out + 1, words, 3 + bad);
    EXPECT(download(out, 2) == std::vector(2, bad ? 0 : 54));
}

// On a shared address the generic instruction declines, by a predicate, and the compiler's fallback loop takes over.
CASE(generic_float_atomics)
{
    float *floats = counting<float>(4), *out = allocate<float>(1);
    run_grid(1, 1, 4 * sizeof(float), [=] __device__ {
        float *shared = dynamic_shared<float>();
        shared[3] = 10;
        float sum = atomicAdd(generic(floats) + 3 + bad, 1); // FAULT out-of-bounds global - 4 reports=+
        sum += atomicAdd(generic(shared) + 3 + bad, 1);      // FAULT out-of-bounds shared - 4 reports=+
        *out = sum + shared[3];
    });
    EXPECT_EQUAL(fetch(out), bad ? 10 : 25);
}

CASE(misaligned_atomic)
{
    int *words = counting(4);
    run_thread([=] __device__ {
        atomicExch((unsigned long long *)(words + 2 - bad), 0); // FAULT misaligned global atomic 8 offset=4
    });
    EXPECT_EQUAL(fetch(words + 2), bad ? 3 : 0);
}

// These work on the whole word around their target, which here reaches two bytes past the buffer.
CASE(emulated_16_bit_atomics)
{
    unsigned short *shorts = counting<unsigned short>(3);
    half *halves = upload<half>({1.0f, 2.0f, 3.0f});
    run_thread([=] __device__ {
        atomicCAS(shorts + 2 + bad, 3, 9);  // FAULT out-of-bounds global - 2 offset=6 reports=+
        atomicAdd(halves + 2 + bad, 10.0f); // FAULT out-of-bounds global - 2 offset=6 reports=+
    });
    EXPECT_EQUAL(fetch(shorts + 2), bad ? 3 : 9);
    EXPECT_EQUAL(float(fetch(halves + 2)), bad ? 3 : 13);
}

// Both lines reach one instruction through the same two functions.
#ifdef __CUDACC_DEBUG__
CASE(two_lines_that_call_one_atomic)
{
    int *first = allocate(4), *second = allocate(4);
    run_thread([=] __device__ {
        atomicAdd(first + 3 + bad, 1);  // FAULT out-of-bounds global atomic 4
        atomicAdd(second + 3 + bad, 2); // FAULT out-of-bounds global atomic 4
    });
    EXPECT_EQUAL(fetch(second + 3), bad ? 0 : 2);
}
#endif
