// Calls, indirect branches, loops and divergence.
#include "case.h"

static __device__ __noinline__ int load_element(const int *values, int index)
{
    return values[index]; // FAULT out-of-bounds global read 4 reports=2
}

static __device__ __forceinline__ int load_doubled(const int *values, int index)
{
    return 2 * load_element(values, index); // CALLER
}

static __device__ __noinline__ int load_plus_one(const int *values, int index)
{
    return 1 + load_doubled(values, index); // CALLER
}

// One instruction with two guilty callers and an innocent one gives two reports.
CASE(one_report_for_each_caller)
{
    int *values = counting(10), *out = allocate(3);
    run_thread([=] __device__ {
        out[0] = load_plus_one(values, 0) / 2;
        out[1] = load_element(values, 9 + bad);  // CALLER
        out[2] = load_plus_one(values, 9 + bad); // CALLER
    });
    EXPECT(download(out, 3) == (bad ? std::vector{1, 0, 1} : std::vector{1, 10, 21}));
}

static __device__ __noinline__ unsigned fold(const int *values, int index, int last)
{
    if (index == last)
        return values[index];                      // FAULT out-of-bounds global read 4
    unsigned rest = fold(values, index + 1, last); // CALLER
    return scramble(rest) + index;
}

CASE(recursion)
{
    int *values = counting(8);
    unsigned *out = allocate<unsigned>(1), expected = bad ? 0 : 8;
    run_thread([=] __device__ {
        *out = fold(values, 3, 7 + bad); // CALLER
    });
    for (int index = 6 + bad; index >= 3; index--)
        expected = scramble(expected) + index;
    EXPECT_EQUAL(fetch(out), expected);
}

struct Branch {
    Branch *left, *right;
    unsigned value;
};

// Loads are in flight where the paths with and without a call meet.
static __host__ __device__ __noinline__ void visit(const Branch *at, unsigned key, unsigned *sum)
{
    if (!at)
        return;
    if ((at->value ^ key) & 7)
        visit(at->left, key, sum);
    *sum = *sum * 3 + at->value;
    if ((at->value ^ key) & 56)
        visit(at->right, key, sum);
    *sum ^= key;
}

CASE(recursion_that_diverges)
{
    const int count = 31, threads = 4096;
    auto tree_at = [](Branch *base, Branch *tree) {
        for (int i = 0; i < count; i++)
            tree[i] = {i < count / 2 ? base + 2 * i + 1 : nullptr, i < count / 2 ? base + 2 * i + 2 : nullptr,
                       scramble(i)};
    };
    Branch on_host[count], *root = allocate<Branch>(count);
    tree_at(root, on_host);
    CHECK(cudaMemcpy(root, on_host, sizeof on_host, cudaMemcpyHostToDevice));
    unsigned *out = allocate<unsigned>(threads);
    run_grid(threads / 256, 256, 0, [=] __device__ {
        unsigned sum = 0;
        visit(root, scramble(thread_index()), &sum);
        out[thread_index()] = sum;
    });
    std::vector<unsigned> expected(threads);
    tree_at(on_host, on_host);
    for (int i = 0; i < threads; i++)
        visit(on_host, scramble(i), &expected[i]);
    EXPECT(download(out, threads) == expected);
}

static __device__ __noinline__ int pick_first(const int *values, int)
{
    return values[0];
}

static __device__ __noinline__ int pick_last(const int *values, int count)
{
    return values[count - 1]; // FAULT out-of-bounds global read 4 count=16
}

__device__ int (*pickers[2])(const int *, int) = {pick_first, pick_last};

CASE(function_pointers)
{
    int *values = counting(10), *out = allocate(32);
    run_block(32, [=] __device__ {
        out[threadIdx.x] = 100 + pickers[threadIdx.x % 2](values, 10 + bad); // CALLER
    });
    EXPECT_EQUAL(fetch(out + 30), 101);
    EXPECT_EQUAL(fetch(out + 31), bad ? 100 : 110);
}

struct Source {
    __device__ virtual int at(int index) const = 0;
};

struct Negated : Source {
    __device__ int at(int index) const override
    {
        return -index;
    }
};

struct Stored : Source {
    const int *values;

    __device__ int at(int index) const override
    {
        return values[index]; // FAULT out-of-bounds global read 4 thread=31
    }
};

CASE(virtual_calls)
{
    int *values = counting(32), *out = allocate(32);
    run_block(32, [=] __device__ {
        Negated negated;
        Stored stored;
        stored.values = values;
        const Source *source = generic(threadIdx.x % 2 ? (Source *)&stored : &negated);
        out[threadIdx.x] = source->at(threadIdx.x + bad); // CALLER
    });
    EXPECT_EQUAL(fetch(out + 30), -30 - bad);
    EXPECT_EQUAL(fetch(out + 31), bad ? 0 : 32);
}

// brx.idx always becomes a jump through a table, which a switch statement may not. Its arms give 100, *word, and 200
// plus the word before.
#define JUMP(result, choice, word)                                                \
    asm volatile("{ arms: .branchtargets first, second, third;"                   \
                 "brx.idx %1, arms;"                                              \
                 "first: mov.b32 %0, 100; bra done;"                              \
                 "second: ld.volatile.global.b32 %0, [%2]; bra done;"             \
                 "third: ld.volatile.global.u8 %0, [%2+-4]; add.s32 %0, %0, 200;" \
                 "done: }"                                                        \
                 : "=&r"(result)                                                  \
                 : "r"(choice), "l"(word))

CASE(jump_table)
{
    int *values = counting(8), *out = allocate(30);
    run_block(30, [=] __device__ {
        int result;
        JUMP(result, threadIdx.x % 3, values + 7 + bad); // FAULT out-of-bounds global read 4 count=10
        out[threadIdx.x] = result;
    });
    EXPECT(download(out + 27, 3) == (bad ? std::vector{100, 0, 208} : std::vector{100, 8, 207}));
}

CASE(last_iteration_of_a_loop)
{
    int *values = counting(1000), *out = allocate(1), count = 1000 + bad;
    run_thread([=] __device__ {
        int sum = 0;
        for (int i = 0; i < count; i++)
            sum += values[i]; // FAULT out-of-bounds global read 4 offset=4000
        *out = sum;
    });
    EXPECT_EQUAL(fetch(out), 500500);
}

CASE(first_iteration_of_a_falling_loop)
{
    int *values = allocate(100), top = 99 + bad;
    run_thread([=] __device__ {
        for (int i = top; i >= 0; i--)
            values[i] = i + 1; // FAULT out-of-bounds global write 4 offset=400
    });
    EXPECT(download(values, 100) == download(counting(100), 100));
}

// The loop's bound lies far past the buffer, but the loop leaves before it gets there.
CASE(loop_that_leaves_early)
{
    int *values = counting(50), *out = allocate(1), bound = 1 << 20;
    run_thread([=] __device__ {
        int i = 0;
#pragma unroll 1
        for (; i < bound; i++) {
            int value = values[i]; // FAULT out-of-bounds global read 4 offset=200
            if (value == 50 + bad || value == 0)
                break;
        }
        *out = i;
    });
    EXPECT_EQUAL(fetch(out), 49 + bad);
}

CASE(loop_that_never_runs)
{
    int *nothing = nullptr, *out = counting(1), count = 0;
    run_thread([=] __device__ {
        int sum = 0;
        for (int i = 0; i < count; i++)
            sum += nothing[i];
        *out = sum;
    });
    EXPECT_EQUAL(fetch(out), 0);
}

CASE(grid_stride_loop)
{
    const int size = 100003;
    int *values = allocate(size), count = size + 5 * bad;
    run_grid(7, 96, 0, [=] __device__ {
#pragma unroll 1
        for (int i = thread_index(); i < count; i += gridDim.x * blockDim.x)
            values[i] = i + 1; // FAULT out-of-bounds global write 4 count=5
    });
    EXPECT(download(values, size) == download(counting(size), size));
}

CASE(thread_and_block_in_three_dimensions)
{
    int *values = allocate(1);
    run_grid(dim3(3, 4, 5), dim3(5, 6, 7), 0, [=] __device__ {
        bool guilty_thread = threadIdx.x == 4 && threadIdx.y == 2 && threadIdx.z == 6;
        bool guilty_block = blockIdx.x == 1 && blockIdx.y == 3 && blockIdx.z == 2;
        values[bad && guilty_thread && guilty_block] = 1; // FAULT out-of-bounds global write 4 thread=4:2:6 block=1:3:2
    });
}

// A warp that the slow path left split would show in the active mask, and in sums that rely on lockstep.
CASE(warp_stays_together_after_a_fault)
{
    int *values = counting(32), *sums = allocate(32);
    unsigned *masks = allocate<unsigned>(32);
    run_block(32, [=] __device__ {
        __shared__ volatile int partial[48];
        int lane = threadIdx.x, index = bad && lane % 5 == 0 ? 32 + lane : lane;
        partial[32 + lane % 16] = 0;
        partial[lane] = values[index]; // FAULT out-of-bounds global read 4 count=7
        masks[lane] = __activemask();
        for (int distance = 16; distance > 0; distance /= 2)
            partial[lane] = partial[lane] + partial[lane + distance];
        sums[lane] = partial[0];
    });
    EXPECT(download(masks, 32) == std::vector(32, ~0U));
    EXPECT_EQUAL(fetch(sums + 31), bad ? 528 - 112 : 528);
}

// Lanes that ran ahead of the join would overwrite uniform registers that the others still need. Each lane in the
// branch has another allocation, so that they take different ways through the slow path.
CASE(lanes_wait_for_those_in_the_slow_path)
{
    std::vector<int *> rows;
    for (int lane = 0; lane < 32; lane++)
        rows.push_back(counting(lane == 31 ? 4 - bad : 4 << lane % 16));
    int **table = upload(rows), *sums = allocate(32);
    unsigned *masks = allocate<unsigned>(32);
    run_block(32, [=] __device__ {
        const int *row = table[threadIdx.x];
        int sum = 0, count = threadIdx.x % 2 * 4 + unknown_zero();
#pragma unroll 1
        for (int i = 0; i < count; i++)
            sum += row[i]; // FAULT out-of-bounds global read 4 thread=31
        masks[threadIdx.x] = __activemask();
        sums[threadIdx.x] = sum;
    });
    EXPECT(download(masks, 32) == std::vector(32, ~0U));
    EXPECT_EQUAL(fetch(sums + 31), bad ? 6 : 10);
}

CASE(faults_on_both_sides_of_a_branch)
{
    int *values = counting(32), *marks = allocate(32), *sums = allocate(64);
    run_block(64, [=] __device__ {
        int lane = threadIdx.x % 32, value = 0;
        if (lane % 2) {
#pragma unroll 1
            for (int i = lane / 2 * 2; i <= lane; i++)
                value += values[i + bad]; // FAULT out-of-bounds global read 4 count=2
            value += __shfl_xor_sync(0xaaaaaaaa, value, 2);
        } else {
            marks[lane + 1 + bad] = 1; // FAULT out-of-bounds global write 4 count=2
            value = __popc(__ballot_sync(0x55555555, true));
        }
        __syncthreads();
        sums[threadIdx.x] = __reduce_add_sync(~0U, value);
    });
    EXPECT_EQUAL(fetch(sums + 63), 2 * (528 - bad) + 16 * 16);
}

// Lanes of one warp wait for each other, so the holder of the lock must make progress through its fault.
CASE(fault_under_a_spin_lock)
{
    int *lock = allocate(1), *total = allocate(1), *values = counting(4);
    run_grid(2, 64, 0, [=] __device__ {
        while (atomicCAS(lock, 0, 1))
            __nanosleep(20);
        __threadfence();
        int value = values[3 + bad]; // FAULT out-of-bounds global read 4 count=128
        *(volatile int *)total = *(volatile int *)total + value + 1;
        __threadfence();
        atomicExch(lock, 0);
    });
    EXPECT_EQUAL(fetch(total), bad ? 128 : 640);
}

CASE(flood_is_one_report)
{
    int *values = counting(16), *out = allocate(1 << 20);
    auto spread = [=] __device__ {
        // FAULT out-of-bounds global read 4 count=1048576 total=3145728 span=60
        out[thread_index()] = 1 + values[threadIdx.x % 16 + 16 * bad];
    };
    for (int launch = 0; launch < 3; launch++)
        run_grid(4096, 256, 0, spread);
    EXPECT_EQUAL(fetch(out + (1 << 20) - 1), bad ? 1 : 17);
}

CASE(fault_in_one_of_many_launches)
{
    int *values = allocate(300);
    for (int launch = 0; launch < 300; launch++)
        enqueue(0, [=] __device__ {
            values[bad && launch == 177 ? 300 : launch] = 1; // FAULT out-of-bounds global write 4 total=1
        });
    finish();
    EXPECT_EQUAL(fetch(values + 177), !bad);
    EXPECT_EQUAL(fetch(values + 299), 1);
}

// The suppressed load never gives what the loop waits for, so gmemcheck must end the kernel.
CASE(endless_faulting_loop, fatal)
{
    volatile int *flags = counting(4);
    enqueue(0, [=] __device__ {
#pragma unroll 1
        while (flags[3 + bad] == 0) // FAULT out-of-bounds global read 4 count=- reports=+
            ;
    });
    EXPECT_EQUAL(cudaDeviceSynchronize() != cudaSuccess, bad);
}

CASE(device_printf)
{
    int *values = counting(4);
    run_thread([=] __device__ {
        int value = values[3 + bad]; // FAULT out-of-bounds global read 4
        printf("value printed %s %d %.1f\n", "by the device", value, 2.5);
    });
    // SAYS value printed by the device 0 2\.5
}
