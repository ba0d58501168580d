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
        *out = __shfl_sync(mask, threadIdx.x, 0); // FAULT exception thread=5
    __syncthreads();
}

CASE(thread_that_is_not_in_its_mask, fatal, native_bad, every_build)
{
    int *out = allocate(1);
    enqueue(0, [=] __device__ { *out = 1; });
    EXPECT_EQUAL(fetch(out), 1);
    lonely_again<<<1, 32>>>(out, bad ? 1 : 1 << 5); // LAUNCHED
    lambda_kernel<<<1, 1>>>([=] __device__ { *out = 2; });
    SAME_AS_NATIVE(cudaDeviceSynchronize());
    // SAYS not in the mask 0x00000001
}

static __global__ void meet_in_any_number(unsigned threads)
{
    asm volatile("bar.sync 1, %0;" ::"r"(threads)); // FAULT exception line=-
}

CASE(other_exception_names_its_launch, fatal, native_bad)
{
    meet_in_any_number<<<1, 64>>>(bad ? 33 : 64); // LAUNCHED
    SAME_AS_NATIVE(cudaDeviceSynchronize());
    // SAYS in kernel meet_in_any_number
}

using routine = int (*)();

static __device__ int answer()
{
    return 42;
}

static __device__ routine device_routine = answer;

static __device__ __noinline__ int call_through(routine given, bool uses_given)
{
    return 1 + (uses_given ? given : device_routine)(); // FAULT exception thread=3
}

static __global__ void dispatch(int *out, routine given, int bad)
{
    out[threadIdx.x] = call_through(given, bad && threadIdx.x == 3); // CALLER
}

CASE(call_through_a_null_pointer, fatal, every_build)
{
    int *out = allocate(8);
    dispatch<<<1, 8>>>(out, nullptr, bad); // LAUNCHED
    EXPECT_EQUAL(cudaDeviceSynchronize() != cudaSuccess, bad);
    EXPECT(bad || fetch(out + 3) == 43);
    // SAYS not to a device function
}

static int host_routine()
{
    return 7;
}

static __global__ void dispatch_again(int *out, routine given, int bad)
{
    *out = (bad ? given : device_routine)(); // FAULT exception
}

CASE(call_of_a_host_function, fatal, every_build)
{
    int *out = allocate(1);
    dispatch_again<<<1, 1>>>(out, host_routine, bad);
    EXPECT_EQUAL(cudaDeviceSynchronize() != cudaSuccess, bad);
    EXPECT(bad || fetch(out) == 42);
    // SAYS not to a device function
}
