// Hardware exceptions that no check prevents.
#include "case.h"

// In a warp that has diverged, a thread that is not in the mask makes this an illegal instruction.
static __device__ __noinline__ int meet(unsigned mask)
{
    return __shfl_sync(mask, threadIdx.x, 0); // FAULT exception thread=5 block=1
}

static __device__ __noinline__ int meet_unless_left_out(int bad)
{
    return 2 * meet(bad ? 1 : 1 << 5); // CALLER
}

static __global__ void lonely(int *out, int bad)
{
    if (thread_index() == 37)
        *out = meet_unless_left_out(bad); // CALLER
    __syncthreads();
}

CASE(illegal_instruction_is_located, "--locate-exceptions", every_build)
{
    int *out = allocate(1);
    lonely<<<2, 32>>>(out, bad); // LAUNCHED
    lambda_kernel<<<1, 1>>>([=] __device__ { *out = 1; });
    EXPECT_EQUAL(cudaDeviceSynchronize(), bad ? cudaErrorIllegalInstruction : cudaSuccess);
    // SAYS illegal instruction
}

static __global__ void lonely_again(int *out, unsigned mask)
{
    if (threadIdx.x == 5)
        *out = __shfl_sync(mask, threadIdx.x, 0); // FAULT exception line=-
    __syncthreads();
}

CASE(illegal_instruction_names_its_launch, fatal, native_bad)
{
    int *out = allocate(1);
    enqueue(0, [=] __device__ { *out = 1; });
    EXPECT_EQUAL(fetch(out), 1);
    lonely_again<<<1, 32>>>(out, bad ? 1 : 1 << 5); // LAUNCHED
    SAME_AS_NATIVE(cudaDeviceSynchronize());
    // SAYS in kernel lonely_again
}
