// malloc, free, new and delete in kernels.
#include "case.h"

CASE(heap_bounds)
{
    int *out = allocate(64);
    run_block(64, [=] __device__ {
        int count = 1 + threadIdx.x % 9, over = bad && threadIdx.x == 40;
        volatile int *block = (int *)malloc(count * sizeof(int));
        block[count - 1 + over] = 5;                // FAULT out-of-bounds global write 4 thread=40 offset=20 bytes=20
        out[threadIdx.x] = block[count - 1 + over]; // FAULT out-of-bounds global read 4 thread=40 offset=20 bytes=20
        free((void *)block);
    });
    EXPECT_EQUAL(fetch(out + 39), 5);
    EXPECT_EQUAL(fetch(out + 40), bad ? 0 : 5);
}

CASE(heap_block_outlives_its_kernel)
{
    int **holder = allocate<int *>(1), *out = allocate(1);
    run_thread([=] __device__ { *holder = new int[10]{1, 2, 3}; });
    auto release = [=] __device__ { delete[] * holder; };
    if (bad)
        run_thread(release);
    run_thread([=] __device__ {
        const int *block = *holder;
        *out = block[2]; // FAULT use-after-free global read 4 offset=8 bytes=40
    });
    if (!bad)
        run_thread(release);
    EXPECT_EQUAL(fetch(out), bad ? 0 : 3);
}

// The read before the free leaves the block in whatever the checks cache.
CASE(heap_use_after_free_in_one_kernel)
{
    int *out = allocate(2);
    run_thread([=] __device__ {
        volatile int *first = (int *)malloc(64), *second = (int *)malloc(64), *kept = bad ? first : second;
        first[1] = second[1] = 9;
        out[0] = kept[1];
        free((void *)first);
        out[1] = kept[1]; // FAULT use-after-free global read 4
        free((void *)second);
    });
    EXPECT(download(out, 2) == (std::vector{9, bad ? 0 : 9}));
}

// The other warp has long been waiting at the barrier, with the address at hand.
CASE(heap_block_is_freed_before_a_barrier)
{
    int **holder = allocate<int *>(1), *values = counting(64), *out = allocate(64);
    run_thread([=] __device__ { *holder = new int[4]{1, 2, 3, 4}; });
    run_block(64, [=] __device__ {
        const volatile int *block = *holder;
        int sum = block[0];
        __syncthreads();
        if (bad && threadIdx.x == 0)
            free((void *)block);
        sum += *(volatile int *)(values + threadIdx.x);
        __syncthreads();
        out[threadIdx.x] = sum + block[1]; // FAULT use-after-free global read 4 count=64
    });
    if (!bad)
        run_thread([=] __device__ { free(*holder); });
    EXPECT_EQUAL(fetch(out + 63), bad ? 65 : 67);
}

static __global__ void read_everywhere(int *out, int *const *holder, int index)
{
    out[thread_index()] = (*holder)[index]; // FAULT use-after-free global read 4 count=8448 offset=36
}

// Every multiprocessor has had the block's last 16 bytes in its cache.
CASE(cached_heap_block_is_freed_between_kernels)
{
    int **holder = allocate<int *>(1), *out = allocate(264 * 32);
    run_thread([=] __device__ { *holder = new int[10]{0, 0, 0, 0, 0, 0, 0, 0, 0, 7}; });
    auto release = [=] __device__ { delete[] * holder; };
    for (int round = 0; round < 3; round++) {
        if (bad && round == 2)
            run_thread(release);
        read_everywhere<<<264, 32>>>(out, holder, 9);
    }
    if (!bad)
        run_thread(release);
    EXPECT_EQUAL(fetch(out + 8000), bad ? 0 : 7);
}

// In all, this takes several times what the heap holds.
CASE(heap_is_reused)
{
    int *failures = allocate(1);
    run_grid(4, 64, 0, [=] __device__ {
        for (int round = 0; round < 100; round++) {
            int count = 1 + scramble(thread_index() * 100 + round) % 512;
            volatile int *block = (int *)malloc(count * sizeof(int));
            if (!block || uintptr_t(block) % 16 || (block[count - 1] = round, block[count - 1] != round))
                atomicAdd(failures, 1);
            free((void *)block);
        }
        free(generic((void *)nullptr));
    });
    EXPECT_EQUAL(fetch(failures), 0);
}

CASE(heap_double_free)
{
    run_thread([=] __device__ {
        void *block = generic(malloc(32));
        free(block);
        free(bad ? generic(block) : nullptr); // FAULT double-free
    });
}

CASE(heap_invalid_free)
{
    int *from_the_host = allocate(8);
    run_thread([=] __device__ {
        char *block = generic((char *)malloc(64));
        free(bad ? block + 16 : nullptr);    // FAULT invalid-free
        free(bad ? from_the_host : nullptr); // FAULT invalid-free
        free(block);
    });
}

CASE(heap_exhausted)
{
    size_t bytes = bad ? 1 << 30 : 1024;
    run_thread([=] __device__ {
        volatile int *block = (int *)malloc(bytes);
        block[3] = 1; // FAULT out-of-bounds global write 4
        free((void *)block);
    });
    // SAYS cudaLimitMallocHeapSize
}

CASE(leaks, "--leak-check full")
{
    void *blocks[3], **holder = allocate<void *>(1);
    for (void *volatile &block : blocks)
        CHECK(cudaMalloc((void **)&block, 1000));         // FAULT leak reports=+
    run_thread([=] __device__ { *holder = malloc(48); }); // FAULT leak line=- bytes=48
    if (bad)
        return;
    for (void *block : blocks)
        CHECK(cudaFree(block));
    run_thread([=] __device__ { free(*holder); });
    // SAYS LEAK SUMMARY: 3048 bytes leaked in 4 allocations
}
