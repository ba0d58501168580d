// Each kernel stores through its first parameter, in a way that its test names.
#include <cstdint>

#define KERNEL(name, ...) extern "C" __global__ void name(__VA_ARGS__)

KERNEL(indexed, int *out)
{
    out[threadIdx.x] = 1;
}

KERNEL(guarded, int4 *out, unsigned count)
{
    if (threadIdx.x < count)
        out[threadIdx.x] = {1, 2, 3, 4};
}

KERNEL(displaced, char *out)
{
    *(int *)(out + 4 * threadIdx.x + 3) = 1;
}

KERNEL(by_bytes, char *out, int bytes)
{
    *(int *)(out + bytes) = 1;
}

template <int STRIDE> __device__ void stride(char *out, int count)
{
#pragma unroll 1
    for (int i = 0; i < count; i++, out += STRIDE)
        *(volatile int64_t *)out = i;
}

KERNEL(even_stride, char *out, int count)
{
    stride<24>(out, count);
}

KERNEL(odd_stride, char *out, int count)
{
    stride<12>(out, count);
}

KERNEL(either_offset, char *out)
{
    *(int *)(out + (threadIdx.x % 3 ? 4 : 6)) = 1;
}

KERNEL(masked_offset, char *out)
{
    *(int *)(out + (threadIdx.x & 0xfc)) = 1;
}

KERNEL(loosely_masked_offset, char *out)
{
    *(int *)(out + (threadIdx.x & 0xfe)) = 1;
}

KERNEL(second_parameter, int count, float *out)
{
    out[count] = 1;
}

KERNEL(loaded_pointer, int **out)
{
    out[0][threadIdx.x] = 1;
}
