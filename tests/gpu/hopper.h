// One-line wrappers of the PTX for barriers and clusters.
#pragma once

#include "case.h"

#define DEVICE_INLINE static __device__ __forceinline__

DEVICE_INLINE void barrier_init(unsigned barrier, int arrivals)
{
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
    asm volatile("fence.proxy.async;" ::: "memory");
}

DEVICE_INLINE void barrier_arrive(unsigned barrier)
{
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

DEVICE_INLINE void barrier_arrive_expecting(unsigned barrier, int bytes)
{
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

DEVICE_INLINE void barrier_wait(unsigned barrier)
{
    for (int done = 0; !done;)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0; selp.b32 %0, 1, 0, p; }"
                     : "=r"(done)
                     : "r"(barrier)
                     : "memory");
}

// With -G or -rdc the compiler ignores the alignment of dynamic shared memory, so the static part must provide it.
#if defined(__CUDACC_DEBUG__) || defined(__CUDACC_RDC__)
constexpr int BARRIER_WORDS = 128 / sizeof(uint64_t);
#else
constexpr int BARRIER_WORDS = 1;
#endif

// A barrier that completes when that many bytes have been copied. Only one thread may call it.
DEVICE_INLINE unsigned barrier_for_bytes(int bytes)
{
    __shared__ uint64_t storage[BARRIER_WORDS];
    unsigned barrier = shared_address(storage);
    barrier_init(barrier, 1);
    barrier_arrive_expecting(barrier, bytes);
    return barrier;
}

DEVICE_INLINE void bulk_stores_wait()
{
    asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
}

// Tensor copies need this alignment. It also rounds up the static shared memory of every kernel in the same file.
DEVICE_INLINE int *aligned_shared()
{
    extern __shared__ __align__(128) int aligned_words[];
    return aligned_words;
}

// Fills dynamic shared memory with 101, 102 and so on, for the whole block and its asynchronous copies to see.
DEVICE_INLINE int *filled_shared(int count)
{
#pragma unroll 1
    for (int i = threadIdx.x; i < count; i += blockDim.x)
        aligned_shared()[i] = 101 + i;
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
    return aligned_shared();
}

DEVICE_INLINE void cluster_sync()
{
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

DEVICE_INLINE unsigned in_block(unsigned address, int rank)
{
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
    return address;
}

template <class F> void launch_pair_of_blocks(int threads, size_t shared_bytes, F body)
{
    cudaLaunchAttribute cluster = {};
    cluster.id = cudaLaunchAttributeClusterDimension;
    cluster.val.clusterDim = {2, 1, 1};
    cudaLaunchConfig_t config = {2, threads, shared_bytes, 0, &cluster, 1};
    CHECK(cudaLaunchKernelEx(&config, lambda_kernel<F>, body));
}
