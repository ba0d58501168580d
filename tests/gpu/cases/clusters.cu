// Barriers in shared memory, other blocks' shared memory, and warp-group matrix products.
#include "copies.h"

// Dropping an operation on a barrier could leave its waiters hanging, so gmemcheck may end these kernels instead.
CASE(mbarrier_past_the_end, fatal)
{
    int *out = allocate(1);
    lambda_kernel<<<1, 1, 16>>>([=] __device__ {
        unsigned last = shared_address(aligned_shared()) + 8;
        barrier_init(last, 1);
        barrier_arrive(last + 8 * bad); // FAULT out-of-bounds shared - 8
        if (!bad)
            barrier_wait(last);
        *out = 1;
    });
    cudaDeviceSynchronize();
    EXPECT(bad || fetch(out) == 1);
}

CASE(cp_async_arrives_at_an_mbarrier)
{
    int *values = counting(32), *out = allocate(32);
    run_grid(1, 32, 128, [=] __device__ {
        __shared__ uint64_t storage;
        unsigned barrier = shared_address(&storage);
        if (threadIdx.x == 0)
            barrier_init(barrier, 32);
        __syncthreads();
        int t = threadIdx.x;
        copy_async<4>(aligned_shared() + t, values + t + bad); // FAULT out-of-bounds global read 4 thread=31
        asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(barrier) : "memory");
        barrier_wait(barrier);
        out[t] = aligned_shared()[31 - t];
    });
    EXPECT_EQUAL(fetch(out + 31), 1 + bad);
}

CASE(shared_memory_of_another_block)
{
    int *out = allocate(64);
    launch_pair_of_blocks(32, 128, [=] __device__ {
        int *own = filled_shared(32), *other = (int *)__cluster_map_shared_rank(own, 1 - blockIdx.x);
        int index = threadIdx.x + (bad && blockIdx.x == 1);
        cluster_sync();
        int value = other[index]; // FAULT out-of-bounds shared read 4 thread=31 block=1
        cluster_sync();
        other[index] = value + 1000; // FAULT out-of-bounds shared write 4 thread=31 block=1
        cluster_sync();
        atomicExch(other + index, value + 2000); // FAULT out-of-bounds shared atomic 4 thread=31 block=1
        cluster_sync();
        out[thread_index()] = own[threadIdx.x];
    });
    EXPECT_EQUAL(fetch(out), bad ? 101 : 2101);
    EXPECT_EQUAL(fetch(out + 63), 2132);
}

// In a cluster, even a block's own shared addresses carry its rank.
CASE(own_shared_memory_in_a_cluster)
{
    int *out = allocate(64);
    launch_pair_of_blocks(32, 128, [=] __device__ {
        int *own = filled_shared(32);
        out[thread_index()] = own[threadIdx.x + bad * blockIdx.x]; // FAULT out-of-bounds shared read 4 block=1
    });
    EXPECT_EQUAL(fetch(out + 31), 132);
    EXPECT_EQUAL(fetch(out + 63), bad ? 0 : 132);
}

// Each block sends 1000 to the other's last word, by `send`. The first block's goes astray in a bad run.
template <class F> static void check_sending(int bad, int expected, F send)
{
    int *out = allocate(2);
    launch_pair_of_blocks(1, 16, [=] __device__ {
        int *own = filled_shared(4), other = 1 - blockIdx.x;
        unsigned barrier = barrier_for_bytes(4);
        cluster_sync();
        send(in_block(shared_address(own + 3 + bad * other), other), 1000, in_block(barrier, other));
        barrier_wait(barrier);
        out[blockIdx.x] = own[3];
        cluster_sync();
    });
    cudaDeviceSynchronize();
    EXPECT(bad || download(out, 2) == std::vector(2, expected));
}

CASE(st_async, fatal)
{
    check_sending(bad, 1000, [] __device__(unsigned to, int value, unsigned barrier) {
        store_async(to, value, barrier); // FAULT out-of-bounds shared write 4 block=0
    });
}

CASE(red_async, fatal)
{
    check_sending(bad, 1104, [] __device__(unsigned to, int value, unsigned barrier) {
        add_async(to, value, barrier); // FAULT out-of-bounds shared - 4 block=0
    });
}

#if !defined(__CUDACC_DEBUG__)
// Multiplies matrices of ones, 64 x 16 by 16 x 8, and faults while the product is in flight.
CASE(wgmma)
{
    float *values = counting<float>(128), *out = allocate<float>(128);
    run_grid(1, 128, 4096, [=] __device__ {
        for (int i = threadIdx.x; i < 1024; i += 128)
            aligned_shared()[i] = 0x3c003c00;
        asm volatile("fence.proxy.async;" ::: "memory");
        __syncthreads();
        uint64_t matrix = shared_address(aligned_shared()) >> 4 & 0x3fff | 8 << 16 | uint64_t(16) << 32;
        float4 sums = {};
        asm volatile("wgmma.fence.sync.aligned;\n"
                     "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;\n"
                     "wgmma.commit_group.sync.aligned;"
                     : "+f"(sums.x), "+f"(sums.y), "+f"(sums.z), "+f"(sums.w)
                     : "l"(matrix)
                     : "memory");
        float value = ((volatile float *)values)[threadIdx.x + bad]; // FAULT out-of-bounds global read 4 thread=127
        asm volatile("wgmma.wait_group.sync.aligned 0;" : "+f"(sums.x), "+f"(sums.y), "+f"(sums.z), "+f"(sums.w));
        out[threadIdx.x] = value + sums.x + sums.y + sums.z + sums.w;
    });
    EXPECT_EQUAL(fetch(out), 64 + 1 + bad);
    EXPECT_EQUAL(fetch(out + 127), bad ? 64 : 64 + 128);
}
#endif
