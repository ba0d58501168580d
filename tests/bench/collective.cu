// Kernels whose threads combine their work through shared memory, shuffles and atomics.
#include "bench.h"

#include <cooperative_groups.h>
#include <cuda_fp16.h>

__global__ void tree_sum(float *sums, const float *in, int n)
{
    extern __shared__ float partial[];
    int t = threadIdx.x, i = thread_index();
    partial[t] = i < n ? in[i] : 0;
    __syncthreads();
    for (int stride = blockDim.x / 2; stride > 0; stride /= 2) {
        if (t < stride)
            partial[t] += partial[t + stride];
        __syncthreads();
    }
    if (t == 0)
        sums[blockIdx.x] = partial[0];
}

BENCHMARK(kernels, tree_reduction)
{
    const int n = 48 << 20;
    auto in = random_reals(n, 1);
    DeviceArray<float> sums(blocks_for(n));
    measure(sums, [&] { tree_sum<<<blocks_for(n), 256, 256 * sizeof(float)>>>(sums, in, n); });
}

// The kernel does not know of clusters, yet its shared addresses carry each block's rank.
BENCHMARK(kernels, tree_reduction_in_clusters)
{
    const int n = 48 << 20;
    auto in = random_reals(n, 1);
    DeviceArray<float> sums(blocks_for(n));
    cudaLaunchAttribute cluster = {};
    cluster.id = cudaLaunchAttributeClusterDimension;
    cluster.val.clusterDim = {2, 1, 1};
    cudaLaunchConfig_t config = {blocks_for(n), 256, 256 * sizeof(float), 0, &cluster, 1};
    measure(sums, [&] { CHECK(cudaLaunchKernelEx(&config, tree_sum, sums.data, in.data, n)); });
}

// Each group of 8 lanes sums one short row.
__global__ void sum_by_tiles(float *sums, const float *in)
{
    auto tile = cooperative_groups::tiled_partition<8>(cooperative_groups::this_thread_block());
    float value = in[thread_index()];
    for (int round = 0; round < 2 + thread_index() / 8 % 2; round++)
        for (int distance = 4; distance > 0; distance /= 2)
            value += tile.shfl_xor(value, distance);
    if (tile.thread_rank() == 0)
        sums[thread_index() / 8] = value;
}

BENCHMARK(kernels, tile_shuffles)
{
    const int n = 48 << 20;
    auto in = random_reals(n, 1);
    DeviceArray<float> sums(n / 8);
    measure(sums, [&] { sum_by_tiles<<<blocks_for(n), 256>>>(sums, in); });
}

// Gives every thread of the block the combination of all their values.
template <class F> __device__ float block_reduce(float value, F combine)
{
    __shared__ float by_warp[32];
    for (int distance = 16; distance > 0; distance /= 2)
        value = combine(value, __shfl_xor_sync(~0U, value, distance));
    __syncthreads();
    if (threadIdx.x % 32 == 0)
        by_warp[threadIdx.x / 32] = value;
    __syncthreads();
    value = by_warp[0];
    for (int warp = 1; warp < blockDim.x / 32; warp++)
        value = combine(value, by_warp[warp]);
    return value;
}

__device__ float block_sum(float value)
{
    return block_reduce(value, [](float a, float b) { return a + b; });
}

__global__ void dot(float *sums, const float *a, const float *b, int n)
{
    float sum = 0;
    for (int i = thread_index(); i < n; i += gridDim.x * blockDim.x)
        sum += a[i] * b[i];
    sum = block_sum(sum);
    if (threadIdx.x == 0)
        sums[blockIdx.x] = sum;
}

BENCHMARK(kernels, dot_shuffle)
{
    const int n = 96 << 20;
    auto a = random_reals(n, 1), b = random_reals(n, 2);
    DeviceArray<float> sums(2048);
    measure(sums, [&] { dot<<<2048, 256>>>(sums, a, b, n); });
}

__global__ void softmax(float *out, const float *in, int columns)
{
    const float *row = in + (size_t)blockIdx.x * columns;
    float largest = -INFINITY, sum = 0;
    for (int i = threadIdx.x; i < columns; i += blockDim.x)
        largest = fmaxf(largest, row[i]);
    largest = block_reduce(largest, [](float a, float b) { return fmaxf(a, b); });
    for (int i = threadIdx.x; i < columns; i += blockDim.x)
        sum += __expf(row[i] - largest);
    sum = block_sum(sum);
    for (int i = threadIdx.x; i < columns; i += blockDim.x)
        out[(size_t)blockIdx.x * columns + i] = __expf(row[i] - largest) / sum;
}

BENCHMARK(kernels, softmax)
{
    const int rows = 16384, columns = 4000;
    auto in = random_reals(rows * columns, 1);
    DeviceArray<float> out(in.count);
    measure(out, [&] { softmax<<<rows, 256>>>(out, in, columns); });
}

__global__ void layer_norm(half *out, const half *in, const half *gain, const half *bias, int columns)
{
    in += (size_t)blockIdx.x * columns;
    out += (size_t)blockIdx.x * columns;
    float sum = 0, squares = 0;
    for (int i = threadIdx.x; i < columns; i += blockDim.x) {
        float x = in[i];
        sum += x;
        squares += x * x;
    }
    float mean = block_sum(sum) / columns, scale = rsqrtf(block_sum(squares) / columns - mean * mean + 1e-5f);
    for (int i = threadIdx.x; i < columns; i += blockDim.x)
        out[i] = (float(in[i]) - mean) * scale * float(gain[i]) + float(bias[i]);
}

BENCHMARK(kernels, layer_norm_half)
{
    const int rows = 24576, columns = 4096;
    auto in = random_reals<half>(rows * columns, 1);
    auto gain = random_reals<half>(columns, 2), bias = random_reals<half>(columns, 3);
    DeviceArray<half> out(in.count);
    measure(out, [&] { layer_norm<<<rows, 256>>>(out, in, gain, bias, columns); });
}

__global__ void block_scan(int *out, const int *in)
{
    __shared__ int buffers[2][512];
    int t = threadIdx.x, from = 0;
    buffers[0][t] = in[thread_index()];
    __syncthreads();
    for (int distance = 1; distance < blockDim.x; distance *= 2, from ^= 1) {
        buffers[from ^ 1][t] = buffers[from][t] + (t >= distance ? buffers[from][t - distance] : 0);
        __syncthreads();
    }
    out[thread_index()] = buffers[from][t];
}

BENCHMARK(kernels, prefix_sum)
{
    const int n = 32 << 20;
    auto in = random_below(n, 100, 1);
    DeviceArray<int> out(n);
    measure(out, [&] { block_scan<<<n / 512, 512>>>(out, in); });
}

__global__ void bitonic_sort(int *out, const int *in)
{
    __shared__ int keys[512];
    int t = threadIdx.x;
    keys[t] = in[thread_index()];
    __syncthreads();
    for (int size = 2; size <= blockDim.x; size *= 2)
        for (int distance = size / 2; distance > 0; distance /= 2) {
            int other = t ^ distance;
            if (other > t && (keys[t] > keys[other]) == ((t & size) == 0)) {
                int key = keys[t];
                keys[t] = keys[other];
                keys[other] = key;
            }
            __syncthreads();
        }
    out[thread_index()] = keys[t];
}

BENCHMARK(kernels, bitonic_sort)
{
    const int n = 8 << 20;
    auto in = random_below(n, 1 << 30, 1);
    DeviceArray<int> out(n);
    measure(out, [&] { bitonic_sort<<<n / 512, 512>>>(out, in); });
}

__global__ void histogram(unsigned *bins, const uint8_t *bytes, int n)
{
    __shared__ unsigned counts[256];
    counts[threadIdx.x] = 0;
    __syncthreads();
    for (int i = thread_index(); i < n; i += gridDim.x * blockDim.x)
        atomicAdd(&counts[bytes[i]], 1);
    __syncthreads();
    atomicAdd(&bins[threadIdx.x], counts[threadIdx.x]);
}

BENCHMARK(kernels, shared_histogram)
{
    const int n = 192 << 20;
    auto bytes = random_below<uint8_t>(n, 256, 1);
    DeviceArray<unsigned> bins(256);
    measure(bins, [&] { histogram<<<2048, 256>>>(bins, bytes, n); });
}

__global__ void scatter_add(float *totals, const int *targets, const float *values, int n)
{
    int i = thread_index();
    if (i < n)
        atomicAdd(&totals[targets[i]], values[i]);
}

BENCHMARK(kernels, atomic_scatter)
{
    const int n = 24 << 20, bins = 1 << 20;
    auto targets = random_below(n, bins, 1);
    auto values = random_below<float>(n, 16, 2); // small integers add exactly, in any order
    DeviceArray<float> totals(bins);
    measure(totals, [&] { scatter_add<<<blocks_for(n), 256>>>(totals, targets, values, n); });
}
