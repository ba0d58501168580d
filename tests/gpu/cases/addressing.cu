// The ways in which an instruction forms its address, and accesses that only look invalid.
#include "case.h"

__global__ void sum_four(int *out, const int *in)
{
    const int *own = in + 4 * threadIdx.x;
    int sum = own[0];
    sum += own[1];
    sum += own[2];
    sum += own[3]; // FAULT out-of-bounds global read 4 thread=31 offset=508
    out[threadIdx.x] = sum;
}

// The four loads share a base register, and only the last one is guilty.
CASE(shared_base_register)
{
    int *in = counting(128 - bad), *out = allocate(32);
    sum_four<<<1, 32>>>(out, in); // LAUNCHED
    finish();
    EXPECT_EQUAL(fetch(out + 30), 121 + 122 + 123 + 124);
    EXPECT_EQUAL(fetch(out + 31), 125 + 126 + 127 + (bad ? 0 : 128));
}

CASE(shared_base_register_with_guards)
{
    int *values = allocate(40);
    run_block(32, [=] __device__ {
        volatile int *own = values + threadIdx.x;
        own[0] = 1;
        if (threadIdx.x < 8 + 2 * bad)
            own[32] = 2; // FAULT out-of-bounds global write 4 count=2
        if (threadIdx.x < unknown_zero())
            own[100000] = 3;
    });
    EXPECT_EQUAL(fetch(values + 31), 1);
    EXPECT_EQUAL(fetch(values + 39), 2);
}

CASE(base_outside_and_immediate_inside)
{
    int *values = counting(32), *out = allocate(32), *below = values - 300000, *above = values + 300000;
    run_block(32, [=] __device__ {
        int low = (below + threadIdx.x + bad)[300000];   // FAULT out-of-bounds global read 4 offset=128
        int high = (above + threadIdx.x + bad)[-300000]; // FAULT out-of-bounds global read 4 offset=128
        out[threadIdx.x] = low + high;
    });
    EXPECT_EQUAL(fetch(out), bad ? 4 : 2);
    EXPECT_EQUAL(fetch(out + 31), bad ? 0 : 64);
}

CASE(misaligned_base_and_aligned_sum)
{
    char *bytes = (char *)counting(4) + 1 + bad;
    int *out = counting(1);
    run_thread([=] __device__ {
        *out = *(int *)(bytes + 3); // FAULT misaligned global read 4 offset=5
    });
    EXPECT_EQUAL(fetch(out), bad ? 0 : 2);
    // SAYS 4-byte alignment
}

// The checks leave out the test of alignment where a pointer argument decides it, or the arithmetic does.
CASE(misaligned_argument_with_an_aligned_index)
{
    char *bytes = (char *)counting(40) + 2 * bad;
    int *out = counting(32);
    run_block(32, [=] __device__ {
        out[threadIdx.x] = ((int *)bytes)[threadIdx.x]; // FAULT misaligned global read 4 count=32
    });
    EXPECT_EQUAL(fetch(out + 31), bad ? 0 : 32);
}

CASE(stride_that_loses_the_alignment)
{
    char *bytes = (char *)counting(64);
    int *out = allocate(1);
    run_thread([=] __device__ {
        char *at = bytes;
        int sum = 0;
#pragma unroll 1
        for (int turn = 0; turn < 3 + bad; turn++, at += turn == 3 ? 6 : 8)
            sum += *(int *)at; // FAULT misaligned global read 4 offset=22
        *out = sum;
    });
    EXPECT_EQUAL(fetch(out), 1 + 3 + 5);
}

__global__ void copy_slab(int *out, const int *biased, size_t first, int last)
{
    out[threadIdx.x] = biased[first + min(threadIdx.x, last)]; // FAULT out-of-bounds global read 4 total=3 offset=124
}

// No argument points near the array. The second launch passes by the cache of lookups, and the third by a lead.
CASE(pointer_biased_out_of_sight)
{
    const size_t first = size_t(1) << 38;
    int *values = counting(31), *out = allocate(32);
    for (int launch = 0; launch < 3; launch++) {
        copy_slab<<<1, 32>>>(out, values - first, first, 30 + bad);
        if (launch == 1)
            finish();
    }
    EXPECT_EQUAL(fetch(out + 30), 31);
    EXPECT_EQUAL(fetch(out + 31), bad ? 0 : 31);
}

__global__ void copy_from(int *out, const int *biased, ptrdiff_t first)
{
    out[threadIdx.x] = biased[first + threadIdx.x];
}

CASE(pointer_biased_into_its_neighbour)
{
    int *neighbour = allocate(64), *values = counting(32), *out = allocate(32);
    copy_from<<<1, 32>>>(out, neighbour + 8, values - (neighbour + 8));
    EXPECT_EQUAL(fetch(out + 31), 32);
}

__global__ void add_previous_row(int *const *rows, int count)
{
    int *previous = nullptr;
#pragma unroll 1
    for (int i = 0; i < count; i++) {
        int *row = rows[i];
        if (previous)
            row[threadIdx.x] += previous[threadIdx.x];
        previous = row;
    }
}

CASE(pointer_from_an_earlier_turn_of_its_load)
{
    std::vector<int *> rows = {counting(32), counting(32), counting(32)};
    add_previous_row<<<1, 32>>>(upload(rows), 3);
    EXPECT_EQUAL(fetch(rows[2] + 31), 96);
}

static __device__ __noinline__ void exchange(int *&a, int *&b)
{
    int *kept = a;
    a = b;
    b = kept;
}

__device__ int fallback[32];

CASE(pointers_that_are_exchanged_or_chosen)
{
    int *first = counting(32), *second = allocate(32), count = 16;
    run_block(32, [=] __device__ {
        int *from = second, *to = first;
        exchange(*generic(&from), to);
        to[threadIdx.x] = from[threadIdx.x];
        (threadIdx.x < count ? first : fallback)[threadIdx.x] = 0;
    });
    EXPECT_EQUAL(fetch(second + 31), 32);
    EXPECT_EQUAL(fetch(first + 15) + fetch(first + 16), 17);
}

CASE(pointer_one_past_the_end)
{
    int *end = counting(128) + 128, *out = allocate(32);
    counting(128);
    run_block(32, [=] __device__ { out[threadIdx.x] = end[-1 - 4 * int(threadIdx.x)]; });
    EXPECT_EQUAL(fetch(out + 31), 4);
}

CASE(difference_between_allocations)
{
    int *first = allocate(64), *second = counting(64), *out = allocate(64);
    run_block(64, [=] __device__ {
        ptrdiff_t distance = (second - first) * (1 + unknown_zero());
        out[threadIdx.x] = first[distance + threadIdx.x];
    });
    EXPECT_EQUAL(fetch(out + 63), 64);
}

CASE(pointers_swapped_by_xor)
{
    int *first = allocate(32), *second = allocate(32);
    run_block(32, [=] __device__ {
        uintptr_t at = uintptr_t(first), both = at ^ uintptr_t(second);
        for (int turn = 0; turn < 7 + unknown_zero(); turn++, at ^= both)
            reinterpret_cast<int *>(at)[threadIdx.x]++;
    });
    EXPECT_EQUAL(10 * fetch(first + 31) + fetch(second + 31), 43);
}

CASE(pointers_passed_between_lanes)
{
    std::vector<int *> rows;
    for (int lane = 0; lane < 32; lane++)
        rows.push_back(counting(lane + 1));
    int **table = upload(rows), *out = allocate(32);
    run_block(32, [=] __device__ {
        uintptr_t own = uintptr_t(table[threadIdx.x]);
        int sum = 0;
        for (int lane = 0; lane < 32; lane++)
            sum += reinterpret_cast<int *>(__shfl_sync(~0U, own, lane))[lane];
        out[threadIdx.x] = sum;
    });
    EXPECT_EQUAL(fetch(out + 7), 32 * 33 / 2);
}

#ifndef __CUDACC_DEBUG__
__global__ void add_into(int *sums, int shift, const int *first, const int *second)
{
    int value = first[threadIdx.x];
    value += second[threadIdx.x + shift]; // FAULT out-of-bounds global read 4 argument=4
    sums[threadIdx.x] = value;
}

CASE(argument_that_the_pointer_came_from, traced)
{
    int *sums = allocate(32);
    add_into<<<1, 32>>>(sums, bad, counting(32), counting(32));
    EXPECT_EQUAL(fetch(sums + 31), bad ? 32 : 64);
}

__global__ void poke(int *values, ptrdiff_t index)
{
    values[index] = 77; // FAULT cross-allocation global write 4 offset=400 bytes=800
}

CASE(index_into_another_allocation, traced)
{
    int *own = allocate(300), *other = allocate(200);
    poke<<<1, 1>>>(own, bad ? other + 100 - own : 299);
    finish();
    EXPECT_EQUAL(fetch(other + 100), bad ? 77 : 0);
}
#endif

CASE(pointer_chosen_at_run_time)
{
    int *small = counting(16), *large = counting(64), *out = allocate(32);
    run_block(32, [=] __device__ {
        const int *source = threadIdx.x < 16 + bad ? small : large;
        out[threadIdx.x] = source[threadIdx.x]; // FAULT out-of-bounds global read 4 thread=16 bytes=64
    });
    EXPECT_EQUAL(fetch(out + 16), bad ? 0 : 17);
    EXPECT_EQUAL(fetch(out + 31), 32);
}

// Lanes of one warp reach three different spaces with one instruction.
CASE(space_chosen_at_run_time)
{
    int *global = counting(4), *out = allocate(32);
    run_block(32, [=] __device__ {
        __shared__ int shared[4];
        int local[4] = {20, 21, 22, 23};
        if (threadIdx.x < 4)
            shared[threadIdx.x] = 10 + threadIdx.x;
        __syncthreads();
        int *source = threadIdx.x % 3 == 0 ? global : threadIdx.x % 3 == 1 ? shared : local;
        out[threadIdx.x] = source[3 + (bad && threadIdx.x == 4)]; // FAULT out-of-bounds shared read 4 thread=4
    });
    for (int lane = 0; lane < 32; lane++)
        EXPECT_EQUAL(fetch(out + lane), bad && lane == 4 ? 0 : lane % 3 ? lane % 3 * 10 + 3 : 4);
}

CASE(each_lane_has_its_own_allocation)
{
    std::vector<int *> rows;
    for (int lane = 0; lane < 32; lane++)
        rows.push_back(counting(lane + 1));
    int **table = upload(rows), *out = allocate(32);
    run_block(32, [=] __device__ {
        const int *row = table[threadIdx.x];
        int column = threadIdx.x + (bad && threadIdx.x % 8 == 7);
        out[threadIdx.x] = row[column]; // FAULT out-of-bounds global read 4 count=4
    });
    for (int lane = 0; lane < 32; lane++)
        EXPECT_EQUAL(fetch(out + lane), bad && lane % 8 == 7 ? 0 : lane + 1);
}

// The load overwrites its own address register, and the zero that it gets ends the walk.
CASE(load_into_the_base_register)
{
    void **cells = allocate<void *>(3);
    void *links[3] = {cells + 1, cells + 2, bad ? cells + 3 : nullptr};
    CHECK(cudaMemcpy(cells, links, sizeof links, cudaMemcpyHostToDevice));
    int *steps = allocate(1);
    run_thread([=] __device__ {
        int count = 0;
#pragma unroll 1
        for (void **at = generic(cells); at; count++)
            at = (void **)*at; // FAULT out-of-bounds global read 8 offset=24
        *steps = count;
    });
    EXPECT_EQUAL(fetch(steps), 3 + bad);
}

CASE(rows_of_shared_memory_in_a_loop)
{
    int *out = allocate(32), rows = 4 + bad;
    run_grid(1, 32, 4 * 32 * sizeof(int), [=] __device__ {
        volatile int *column = dynamic_shared() + threadIdx.x;
        int sum = 0;
#pragma unroll 1
        for (int row = 0; row < rows; row++) {
            int at = 32 * (row ^ 1);
            column[at] = 1 + row; // FAULT out-of-bounds shared write 4 count=32
            __syncthreads();
            sum += column[at]; // FAULT out-of-bounds shared read 4 count=32
        }
        out[threadIdx.x] = sum;
    });
    EXPECT_EQUAL(fetch(out + 31), 10);
}

CASE(cache_operators)
{
    int *values = counting(8), *out = allocate(1);
    run_thread([=] __device__ {
        int *last = values + 7 + bad;
        int sum = __ldg(last);        // FAULT out-of-bounds global read 4
        sum += __ldcs(last);          // FAULT out-of-bounds global read 4
        sum += __ldcv(last);          // FAULT out-of-bounds global read 4
        sum += *(volatile int *)last; // FAULT out-of-bounds global read 4
        *out = sum;
    });
    EXPECT_EQUAL(fetch(out), bad ? 0 : 32);
    run_thread([=] __device__ {
        __stwt(values + 7 + bad, 1); // FAULT out-of-bounds global write 4
    });
}

CASE(cache_policy_and_ordering)
{
    int *values = counting(8), *out = allocate(1);
    run_thread([=] __device__ {
        int *last = values + 7 + bad, hinted, acquired;
        uint64_t policy;
        asm volatile("createpolicy.fractional.L2::evict_last.b64 %0, 1.0;" : "=l"(policy));
        // FAULT out-of-bounds global read 4
        asm volatile("ld.global.L2::cache_hint.b32 %0, [%1], %2;" : "=r"(hinted) : "l"(last), "l"(policy));
        // FAULT out-of-bounds global read 4
        asm volatile("ld.acquire.sys.b32 %0, [%1];" : "=r"(acquired) : "l"(last) : "memory");
        // FAULT out-of-bounds global write 4
        asm volatile("st.release.gpu.b32 [%0], %1;" ::"l"(last), "r"(1) : "memory");
        *out = hinted + acquired;
    });
    EXPECT_EQUAL(fetch(out), bad ? 0 : 16);
}

CASE(guarded_load_keeps_its_default)
{
    int *values = counting(20), *out = allocate(32);
    run_block(32, [=] __device__ {
        int value = -1;
        if (threadIdx.x < 20 + bad)
            value = values[threadIdx.x]; // FAULT out-of-bounds global read 4 thread=20
        out[threadIdx.x] = value;
    });
    EXPECT_EQUAL(fetch(out + 20), bad ? 0 : -1);
    EXPECT_EQUAL(fetch(out + 21), -1);
}

CASE(prefetch_past_the_end)
{
    int *values = counting(8), *out = allocate(1);
    run_thread([=] __device__ {
        asm volatile("prefetch.global.L2 [%0];" ::"l"(values + 32));
        *out = values[7];
    });
    EXPECT_EQUAL(fetch(out), 8);
}

// ptxas reads the three words with one 16-byte load, and notes which bytes it uses.
CASE(widened_shared_load)
{
    int *out = allocate(32);
    run_grid(1, 32, bad ? 8 : 12, [=] __device__ {
        int *three = dynamic_shared();
        if (threadIdx.x < 3 - bad)
            three[threadIdx.x] = threadIdx.x + 1;
        __syncthreads();
        out[threadIdx.x] = three[0] + three[1] + three[2]; // FAULT out-of-bounds shared read - count=32
    });
    EXPECT(bad || fetch(out) == 6);
}

__constant__ int squares[4] = {0, 1, 4, 9};

CASE(constant_through_a_pointer)
{
    int *out = allocate(4);
    run_block(4, [=] __device__ { out[threadIdx.x] = generic(squares)[threadIdx.x]; });
    EXPECT_EQUAL(fetch(out + 3), 9);
}

// Constants have no padding between them, so optimized code shows an overflow only of the last one.
__constant__ int primes[6] = {2, 3, 5, 7, 11, 13};

CASE(indexed_constant)
{
    int *out = allocate(6);
    run_block(6, [=] __device__ {
        out[threadIdx.x] = primes[threadIdx.x + bad]; // FAULT out-of-bounds - read 4 thread=5 name=primes
    });
    EXPECT_EQUAL(fetch(out + 4), bad ? 13 : 11);
    EXPECT_EQUAL(fetch(out + 5), bad ? 0 : 13);
}

// The compiler loads the constant before the loop, in every thread.
CASE(constant_load_hoisted_past_its_condition)
{
    int *values = counting(8), *out = allocate(256), count = 8;
    run_block(256, [=] __device__ {
        int sum = 0;
#pragma unroll 1
        for (int i = 0; i < count; i++) {
            sum += values[i];
            if (threadIdx.x < 6)
                sum += primes[threadIdx.x] * values[i];
        }
        out[threadIdx.x] = sum;
    });
    EXPECT_EQUAL(fetch(out + 5) + fetch(out + 255), 15 * 36);
}

struct Table {
    int values[32];
};

__global__ void read_parameter(int *out, const __grid_constant__ Table table)
{
    out[threadIdx.x] = table.values[threadIdx.x] + generic(table.values)[31 - threadIdx.x];
}

CASE(parameter_by_index_and_address)
{
    int *out = allocate(32);
    Table table = {{3}};
    table.values[31] = 40;
    read_parameter<<<1, 32>>>(out, table);
    finish();
    EXPECT_EQUAL(fetch(out), 43);
    EXPECT_EQUAL(fetch(out + 31), 43);
}

CASE(texture_clamps)
{
    cudaResourceDesc resource = {};
    resource.resType = cudaResourceTypeLinear;
    resource.res.linear = {counting(64), cudaCreateChannelDesc<int>(), 64 * sizeof(int)};
    cudaTextureDesc description = {};
    cudaTextureObject_t texture;
    CHECK(cudaCreateTextureObject(&texture, &resource, &description, nullptr));
    int *out = counting(96);
    run_block(96, [=] __device__ { out[threadIdx.x] = tex1Dfetch<int>(texture, threadIdx.x); });
    EXPECT_EQUAL(fetch(out + 63), 64);
    SAME_AS_NATIVE(fetch(out + 64));
    CHECK(cudaDestroyTextureObject(texture));
}
