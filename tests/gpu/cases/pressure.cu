// Kernels that leave the checks no room, and limits that must be the same with gmemcheck as without.
#include "case.h"

#include <cooperative_groups.h>

constexpr int ROUNDS = 4;

#ifdef __CUDA_ARCH__
#define DEVICE_PRAGMA(text) _Pragma(#text)
#else
#define DEVICE_PRAGMA(text)
#endif

// Keeps WORDS values and ten conditions alive across every call of `input`. The host runs it too, as the model.
#pragma nv_exec_check_disable
template <int WORDS, class F> __host__ __device__ __forceinline__ unsigned churn(unsigned seed, int rounds, F input)
{
    unsigned words[WORDS], result = 0;
    bool conditions[10];
    DEVICE_PRAGMA(unroll)
    for (int i = 0; i < WORDS; i++)
        words[i] = seed * (2 * i + 3) + i;
    DEVICE_PRAGMA(unroll)
    for (int i = 0; i < 10; i++)
        conditions[i] = scramble(seed + i) > 0x80000000U;
    DEVICE_PRAGMA(unroll 1)
    for (int round = 0; round < rounds; round++) {
        unsigned value = input(round);
        DEVICE_PRAGMA(unroll)
        for (int i = 0; i < WORDS; i++)
            words[i] = words[i] * 33 + (conditions[i % 10] ? value : words[(i + 1) % WORDS]);
    }
    DEVICE_PRAGMA(unroll)
    for (int i = 0; i < WORDS; i++)
        result = result * 31 + words[i];
    return result;
}

// Thread t reads element t + round, so one element too few fails the last thread in its last round.
template <int WORDS> static void expect_churned(const unsigned *out, int first, int threads, int elements)
{
    std::vector<unsigned> expected;
    for (int t = first; t < threads; t++)
        expected.push_back(
            churn<WORDS>(t, ROUNDS, [=](int round) { return t + round < elements ? t + round + 1 : 0; }));
    EXPECT(download(out + first, threads - first) == expected);
}

using ChurnKernel = void(unsigned *out, const int *in, int rounds);

template <int WORDS> static unsigned *check_churn(ChurnKernel *kernel, int threads, int bad, int first = 0)
{
    int elements = threads + ROUNDS - 1 - bad;
    unsigned *out = allocate<unsigned>(threads);
    kernel<<<1, threads>>>(out, counting(elements), ROUNDS);
    finish();
    expect_churned<WORDS>(out, first, threads, elements);
    return out;
}

template <class Kernel> static void print_limits(Kernel *kernel, int threads)
{
    cudaFuncAttributes attributes;
    CHECK(cudaFuncGetAttributes(&attributes, kernel));
    SAME_AS_NATIVE(attributes.numRegs);
    SAME_AS_NATIVE(attributes.maxThreadsPerBlock);
    SAME_AS_NATIVE(attributes.localSizeBytes);
    SAME_AS_NATIVE(attributes.sharedSizeBytes);
    SAME_AS_NATIVE(attributes.constSizeBytes);
    SAME_AS_NATIVE(attributes.maxDynamicSharedSizeBytes);
    int resident_blocks, best_grid, best_block;
    CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident_blocks, kernel, threads, 0));
    CHECK(cudaOccupancyMaxPotentialBlockSize(&best_grid, &best_block, kernel));
    SAME_AS_NATIVE(resident_blocks);
    SAME_AS_NATIVE(best_grid);
    SAME_AS_NATIVE(best_block);
}

__global__ void few_registers(unsigned *out, const int *in, int rounds)
{
    out[threadIdx.x] = churn<40>(threadIdx.x, rounds, [=](int round) {
        return in[threadIdx.x + round]; // FAULT out-of-bounds global read 4 thread=63
    });
}

CASE(no_spare_predicate)
{
    check_churn<40>(few_registers, 64, bad);
    print_limits(few_registers, 256);
}

__global__ void all_registers(unsigned *out, const int *in, int rounds)
{
    out[threadIdx.x] = churn<260>(threadIdx.x, rounds, [=](int round) {
        return in[threadIdx.x + round]; // FAULT out-of-bounds global read 4 thread=255
    });
}

CASE(all_255_registers)
{
    check_churn<260>(all_registers, 256, bad);
    print_limits(all_registers, 256);
}

__global__ void __launch_bounds__(1024) full_block(unsigned *out, const int *in, int rounds)
{
    out[threadIdx.x] = churn<64>(threadIdx.x, rounds, [=](int round) {
        return in[threadIdx.x + round]; // FAULT out-of-bounds global read 4 thread=1023
    });
}

CASE(block_that_fills_the_register_file)
{
    check_churn<64>(full_block, 1024, bad);
    print_limits(full_block, 1024);
}

// Nothing in the cubin says that this kernel will be launched with all the threads that its registers allow.
__global__ void __maxnreg__(128) unannounced_block(unsigned *out, const int *in, int rounds)
{
    out[threadIdx.x] = churn<128>(threadIdx.x, rounds, [=](int round) {
        return in[threadIdx.x + round]; // FAULT out-of-bounds global read 4 thread=511
    });
}

CASE(largest_block_without_launch_bounds)
{
    check_churn<128>(unannounced_block, 512, bad);
    print_limits(unannounced_block, 512);
}

#if !defined(__CUDACC_DEBUG__) && !defined(__CUDACC_RDC__)
__global__ void __launch_bounds__(384, 1) trading_registers(unsigned *out, const int *in, int rounds)
{
    if (threadIdx.x < 128) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
        out[threadIdx.x] = churn<10>(threadIdx.x, rounds, [=](int round) {
            return in[threadIdx.x + round + 256]; // FAULT out-of-bounds global read 4 thread=127
        });
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 240;");
        out[threadIdx.x] = churn<225>(threadIdx.x, rounds, [=](int round) {
            return in[threadIdx.x + round]; // FAULT out-of-bounds global read 4 thread=383
        });
    }
}

CASE(warp_groups_that_trade_registers)
{
    unsigned *out = check_churn<225>(trading_registers, 384, bad, 128);
    auto input = [=](int round) { return bad && round == ROUNDS - 1 ? 0 : 384 + round; };
    EXPECT_EQUAL(fetch(out + 127), churn<10>(127, ROUNDS, input));

#ifndef PTX_ALONE // the driver's linker compiles this one differently from its loader
    print_limits(trading_registers, 384);
#endif
}
#endif

// Many loads are still in flight, into registers that a check may want to borrow, when the guilty one is issued.
__global__ void __maxnreg__(40) loads_in_flight(unsigned *out, const int *in, const int *small)
{
    int values[32];
#pragma unroll
    for (int i = 0; i < 32; i++)
        values[i] = in[i * 4096 + thread_index()];
    unsigned sum = small[threadIdx.x]; // FAULT out-of-bounds global read 4 count=16
#pragma unroll
    for (int i = 31; i >= 0; i--)
        sum = sum * 3 ^ values[i];
    out[thread_index()] = sum;
}

CASE(loads_in_flight)
{
    unsigned *out = allocate<unsigned>(4096);
    loads_in_flight<<<16, 256>>>(out, counting(32 * 4096), counting(256 - bad));
    finish();
    std::vector<unsigned> expected(4096);
    for (int t = 0; t < 4096; t++) {
        expected[t] = bad && t % 256 == 255 ? 0 : t % 256 + 1;
        for (int i = 31; i >= 0; i--)
            expected[t] = expected[t] * 3 ^ (i * 4096 + t + 1);
    }
    EXPECT(download(out, 4096) == expected);
}

// 32 registers are the most with which an SM holds all of its 2,048 threads.
template <bool COOPERATIVE>
__global__ void __launch_bounds__(256, 8) whole_gpu(unsigned *out, const int *in, int rounds, unsigned *arrived)
{
    unsigned result = churn<20>(threadIdx.x, rounds, [=](int round) {
        return in[threadIdx.x + round]; // FAULT out-of-bounds global read 4 count=- reports=2
    });
    if constexpr (COOPERATIVE) {
        cooperative_groups::this_grid().sync();
    } else if (threadIdx.x == 0) {
        atomicAdd(arrived, 1);
        while (*(volatile unsigned *)arrived < gridDim.x)
            __nanosleep(100);
    }
    out[threadIdx.x] = result;
}

template <bool COOPERATIVE> static void fill_the_gpu(int bad)
{
    int per_sm, sms, rounds = ROUNDS, elements = 256 + ROUNDS - 1 - bad, *in = counting(elements);
    CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&per_sm, whole_gpu<COOPERATIVE>, 256, 0));
    CHECK(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0));
    SAME_AS_NATIVE(per_sm);
    unsigned *out = allocate<unsigned>(256), *arrived = allocate<unsigned>(1);
    void *arguments[] = {&out, &in, &rounds, &arrived};
    if (COOPERATIVE)
        CHECK(cudaLaunchCooperativeKernel(whole_gpu<COOPERATIVE>, per_sm * sms, 256, arguments));
    else
        CHECK(cudaLaunchKernel(whole_gpu<COOPERATIVE>, per_sm * sms, 256, arguments));
    finish();
    expect_churned<20>(out, 0, 256, elements);
}

CASE(resident_grids_stay_resident)
{
    fill_the_gpu<true>(bad);
    fill_the_gpu<false>(bad);
}

template <int BYTES> struct Padding {
    int words[BYTES / 4];
};

template <int BYTES> __global__ void large_parameters(int *out, int index, const Padding<BYTES> padding)
{
    out[index] = padding.words[BYTES / 4 - 1]; // FAULT out-of-bounds global write 4 reports=3
}

template <int TOTAL> static void check_parameters(int bad)
{
    static Padding<TOTAL - 12> padding;
    padding.words[TOTAL / 4 - 4] = TOTAL;
    int *out = allocate(2);
    large_parameters<<<1, 1>>>(out, 1 + bad, padding);
    finish();
    EXPECT_EQUAL(fetch(out + 1), bad ? 0 : TOTAL);
}

// The old limit on a kernel's parameters, a size between the limits, and one near today's.
CASE(large_parameters)
{
    check_parameters<4096>(bad);
    check_parameters<8192>(bad);
    check_parameters<32000>(bad);
}

struct Pointers {
    int *to[120];
};

__global__ void many_pointers(const Pointers pointers, int index)
{
#pragma unroll
    for (int i = 0; i < 119; i++)
        pointers.to[i][0] = i;
    pointers.to[119][index] = 119; // FAULT out-of-bounds global write 4
}

CASE(more_pointers_than_bounds)
{
    Pointers pointers;
    for (int *&pointer : pointers.to)
        pointer = allocate(1);
    many_pointers<<<1, 1>>>(pointers, bad);
    finish();
    for (int i = 0; i < 120 - bad; i++)
        EXPECT_EQUAL(fetch(pointers.to[i]), i);
}

__global__ void all_shared_memory(int *out, int index, int last)
{
    dynamic_shared<volatile int>()[index] = 6; // FAULT out-of-bounds shared write 4
    *out = dynamic_shared<volatile int>()[last];
}

CASE(all_shared_memory)
{
    int bytes, *out = allocate(1);
    CHECK(cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0));
    CHECK(cudaFuncSetAttribute(all_shared_memory, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
    all_shared_memory<<<1, 1, bytes>>>(out, bytes / 4 - 1 + bad, bytes / 4 - 1);
    finish();
    EXPECT(bad || fetch(out) == 6);
    print_limits(all_shared_memory, 32);
}

__device__ __noinline__ int from_large_frame(int count, int index)
{
    int frame[2048];
#pragma unroll 1
    for (int i = 0; i < count; i++)
        frame[i] = i;
    return frame[index];
}

CASE(frame_larger_than_the_default_stack, alone)
{
    size_t stack_size;
    CHECK(cudaDeviceGetLimit(&stack_size, cudaLimitStackSize));
    SAME_AS_NATIVE(stack_size);
    int *out = allocate(1), count = 2048;
    run_thread([=] __device__ { *out = from_large_frame(count, count - 1); });
    EXPECT_EQUAL(fetch(out), 2047);
    CHECK(cudaDeviceSetLimit(cudaLimitStackSize, 16384));
    CHECK(cudaDeviceGetLimit(&stack_size, cudaLimitStackSize));
    SAME_AS_NATIVE(stack_size);
}
