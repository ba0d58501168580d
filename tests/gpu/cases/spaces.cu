// Loads and stores of every size in every space, at the edges of what is valid.
#include "case.h"

enum Space { GLOBAL, SHARED, LOCAL };
constexpr const char *SPACE_NAMES[] = {"global", "shared", "local"};
constexpr int BYTES = 64;

#ifdef __CUDACC_DEBUG__
constexpr int REST_OF_FRAME = 1024; // other variables lie after a local array
#else
constexpr int REST_OF_FRAME = 0;
#endif

static __device__ __forceinline__ void copy_bytes(uint8_t *to, const uint8_t *from, int count)
{
#pragma unroll 1
    for (int i = 0; i < count; i++)
        to[i] = from[i];
}

// Works on a copy of `memory` in the given space: reads a T from one offset, and writes the old *value at the other.
template <class T, Space SPACE, bool GENERIC>
__global__ void exchange(uint8_t *memory, int bytes, int read_at, int write_at, T *value)
{
    __shared__ __align__(16) uint8_t shared[BYTES];
    __align__(16) uint8_t local[BYTES];
    uint8_t *buffer = SPACE == GLOBAL ? memory : SPACE == SHARED ? shared : local;
    copy_bytes(buffer, memory, bytes);
    uint8_t *target = GENERIC ? generic(buffer) : buffer;
    T replacement = *value;
    // FAULT out-of-bounds global,shared,local read 1,2,4,8,16 reports=2
    // FAULT misaligned global,shared,local read 2,4,8,16 reports=2
    *value = *(T *)(target + read_at);
    // FAULT out-of-bounds global,shared,local write 1,2,4,8,16 reports=2
    // FAULT misaligned global,shared,local write 2,4,8,16 reports=2
    *(T *)(target + write_at) = replacement;
    copy_bytes(memory, buffer, bytes);
}

// An invalid read gives zero, and an invalid write changes nothing.
template <class T, Space SPACE, bool GENERIC> static void check_exchange(int offset, bool valid)
{
    uint8_t *memory = counting<uint8_t>(BYTES), *value = upload(std::vector<uint8_t>(sizeof(T), 0xee));
    std::vector<uint8_t> expected_memory = download(memory, BYTES), expected_value(sizeof(T));
    if (valid) {
        memcpy(expected_value.data(), &expected_memory[offset], sizeof(T));
        memset(&expected_memory[offset], 0xee, sizeof(T));
    }
    exchange<T, SPACE, GENERIC><<<1, 1>>>(memory, BYTES, offset, offset, (T *)value);
    finish();
    bool read_right = download(value, sizeof(T)) == expected_value;
    if (!read_right || download(memory, BYTES) != expected_memory)
        printf("FAILED wrong result of a %s of %zu bytes at offset %d in %s memory%s\n", read_right ? "write" : "read",
               sizeof(T), offset, SPACE_NAMES[SPACE], GENERIC ? ", by a generic pointer" : "");
}

template <Space SPACE, bool GENERIC, class... T> static void check_sizes(int bad)
{
    const int past_end = BYTES + (SPACE == LOCAL ? REST_OF_FRAME : 0);
    (check_exchange<T, SPACE, GENERIC>(bad ? past_end : BYTES - sizeof(T), !bad), ...);
    (check_exchange<T, SPACE, GENERIC>(bad ? sizeof(T) / 2 : 0, !bad || sizeof(T) == 1), ...);
}

template <Space... SPACE> static void check_spaces(int bad)
{
    (check_sizes<SPACE, false, uint8_t, uint16_t, uint32_t, uint64_t, uint4>(bad), ...);
    (check_sizes<SPACE, true, uint8_t, uint16_t, uint32_t, uint64_t, uint4>(bad), ...);
}

CASE(every_size_and_space)
{
    check_spaces<GLOBAL, SHARED, LOCAL>(bad);
}

CASE(signed_loads)
{
    int8_t *bytes = upload<int8_t>({1, 2, -3});
    int16_t *halves = upload<int16_t>({1, 2, -300});
    int *out = counting(2);
    run_thread([=] __device__ {
        out[0] = bytes[2 + bad];  // FAULT out-of-bounds global read 1 offset=3 bytes=3
        out[1] = halves[2 + bad]; // FAULT out-of-bounds global read 2 offset=6 bytes=6
    });
    EXPECT_EQUAL(fetch(out), bad ? 0 : -3);
    EXPECT_EQUAL(fetch(out + 1), bad ? 0 : -300);
}

CASE(straddle_global_end)
{
    int *words = counting(bad ? 7 : 8);
    int4 *out = allocate<int4>(1);
    run_thread([=] __device__ {
        *out = ((int4 *)words)[1]; // FAULT out-of-bounds global read 16 offset=16 bytes=28
        ((int64_t *)words)[3] = 0; // FAULT out-of-bounds global write 8 offset=24 bytes=28
    });
    EXPECT_EQUAL(fetch(out).x, bad ? 0 : 5);
    EXPECT_EQUAL(fetch(words + 6), bad ? 7 : 0);
}

CASE(straddle_dynamic_shared_end)
{
    int *out = counting(1);
    run_grid(1, 1, bad ? 45 : 48, [=] __device__ {
        volatile int64_t *pairs = dynamic_shared<int64_t>();
        dynamic_shared<volatile int>()[10] = 7;
        pairs[5] = 9; // FAULT out-of-bounds shared write 8
        *out = dynamic_shared<volatile int>()[10];
    });
    EXPECT_EQUAL(fetch(out), bad ? 7 : 9);
}

CASE(static_and_dynamic_shared)
{
    int *out = counting(1);
    run_grid(1, 32, 32 * sizeof(int), [=] __device__ {
        __shared__ int fixed[32];
        fixed[threadIdx.x] = threadIdx.x;
        dynamic_shared()[threadIdx.x] = 100;
        __syncthreads();
        int value = dynamic_shared()[threadIdx.x + bad]; // FAULT out-of-bounds shared read 4 thread=31
        if (threadIdx.x == 31)
            *out = value + fixed[bad + 5];
        else
            fixed[0] = value;
    });
    EXPECT_EQUAL(fetch(out), bad ? 6 : 105);
}

CASE(before_shared_start)
{
    int *out = counting(32);
    run_block(32, [=] __device__ {
        __shared__ int tile[32];
        tile[threadIdx.x] = 5;
        __syncthreads();
        out[threadIdx.x] = tile[int(threadIdx.x) - bad]; // FAULT out-of-bounds shared read 4 thread=0
    });
    EXPECT_EQUAL(fetch(out), bad ? 0 : 5);
    EXPECT_EQUAL(fetch(out + 31), 5);
}

CASE(shared_size_differs_between_launches)
{
    auto fill = [] __device__ {
        dynamic_shared<volatile int>()[threadIdx.x] = 1; // FAULT out-of-bounds shared write 4 count=3
    };
    run_grid(1, 64, 4096, fill);
    run_grid(1, 64, (bad ? 61 : 64) * sizeof(int), fill);
    run_grid(1, 64, 256, fill);
}

CASE(before_global_start)
{
    counting(100);
    int *values = counting(100), *out = counting(1);
    run_thread([=] __device__ {
        *out = values[-bad]; // FAULT out-of-bounds global read 4 offset=-4 bytes=400
    });
    EXPECT(bad || fetch(out) == 1);
}

CASE(null_pointer)
{
    int *values = bad ? nullptr : counting(101), *out = counting(1);
    run_thread([=] __device__ {
        *out = values[100]; // FAULT out-of-bounds global read 4
        values[0] = 1;      // FAULT out-of-bounds global write 4
    });
    EXPECT_EQUAL(fetch(out), bad ? 0 : 101);
}

// Nothing proves this address invalid, so the access runs and the hardware ends the kernel.
CASE(wild_pointer, fatal)
{
    int *target = bad ? (int *)0x123456789000 : counting(1);
    enqueue(0, [=] __device__ {
        *target = 1; // FAULT out-of-bounds global write 4
    });
    EXPECT_EQUAL(cudaDeviceSynchronize() != cudaSuccess, bad);
}

CASE(whole_row_past_a_large_array)
{
    const int width = 2048, height = 2000;
    float *image = allocate<float>(width * height);
    run_grid(width / 256, 256, 0, [=] __device__ {
        image[(height - 1 + bad) * width + thread_index()] = 1; // FAULT out-of-bounds global write 4 count=2048
    });
}

// A bound that fits in 32 bits would be wrong here.
CASE(beyond_4_gib, alone)
{
    const size_t count = (size_t(4) << 30) / sizeof(int) + 100;
    int *values = allocate(count);
    run_thread([=] __device__ {
        values[99 + bad] = 1;
        values[count - 1 + bad] = 2; // FAULT out-of-bounds global write 4 bytes=4294967696
    });
    EXPECT_EQUAL(fetch(values + 99 + bad), 1);
    EXPECT_EQUAL(fetch(values + count - 1), bad ? 0 : 2);
}
