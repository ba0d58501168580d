// Dense linear algebra and all-pairs kernels, bound by arithmetic or shared memory. Matrices are square, by rows.
#include "bench.h"

#include <cuda_pipeline_primitives.h>
#include <mma.h>

__global__ void gemv(float *y, const float *a, const float *x, int n)
{
    int row = thread_index() / 32, lane = threadIdx.x % 32;
    float sum = 0;
    for (int column = lane; column < n; column += 32)
        sum += a[(size_t)row * n + column] * x[column];
    for (int distance = 16; distance > 0; distance /= 2)
        sum += __shfl_down_sync(~0U, sum, distance);
    if (lane == 0)
        y[row] = sum;
}

BENCHMARK(kernels, gemv)
{
    const int n = 12288;
    auto a = random_reals(n * n, 1), x = random_reals(n, 2);
    DeviceArray<float> y(n);
    measure(y, [&] { gemv<<<n / 8, 256>>>(y, a, x, n); });
}

template <class In, class Out>
static void measure_gemm(void (*kernel)(Out *, const In *, const In *, int), int n, int tile, dim3 block)
{
    auto a = random_reals<In>(n * n, 1), b = random_reals<In>(n * n, 2);
    DeviceArray<Out> c(n * n);
    measure(c, [&] { kernel<<<dim3(n / tile, n / tile), block>>>(c, a, b, n); });
}

__global__ void gemm_naive(float *c, const float *a, const float *b, int n)
{
    int column = thread_index(), row = blockIdx.y * blockDim.y + threadIdx.y;
    float sum = 0;
    for (int k = 0; k < n; k++)
        sum += a[row * n + k] * b[k * n + column];
    c[row * n + column] = sum;
}

BENCHMARK(kernels, gemm_naive)
{
    measure_gemm(gemm_naive, 1024, 16, dim3(16, 16));
}

template <class T, int TILE> __global__ void gemm_tiled(T *c, const T *a, const T *b, int n)
{
    __shared__ T a_tile[TILE][TILE], b_tile[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y, column = blockIdx.x * TILE + x, row = blockIdx.y * TILE + y;
    T sum = 0;
    for (int start = 0; start < n; start += TILE) {
        a_tile[y][x] = a[row * n + start + x];
        b_tile[y][x] = b[(start + y) * n + column];
        __syncthreads();
        for (int k = 0; k < TILE; k++)
            sum += a_tile[y][k] * b_tile[k][x];
        __syncthreads();
    }
    c[row * n + column] = sum;
}

BENCHMARK(kernels, gemm_tiled)
{
    measure_gemm(gemm_tiled<float, 32>, 1280, 32, dim3(32, 32));
}

BENCHMARK(kernels, gemm_tiled_double)
{
    measure_gemm(gemm_tiled<double, 16>, 1024, 16, dim3(16, 16));
}

// 256 threads compute 128 x 128 results, 8 x 8 each. In double precision that takes most of the register file.
template <class T> __global__ void __launch_bounds__(256) gemm_blocked(T *c, const T *a, const T *b, int n)
{
    __shared__ T a_tile[8][128], b_tile[8][128];
    int x = threadIdx.x % 16, y = threadIdx.x / 16, left = blockIdx.x * 128, top = blockIdx.y * 128;
    T sums[8][8] = {};
    for (int start = 0; start < n; start += 8) {
        for (int i = threadIdx.x; i < 8 * 128; i += 256) {
            a_tile[i % 8][i / 8] = a[(top + i / 8) * n + start + i % 8];
            b_tile[i / 128][i % 128] = b[(start + i / 128) * n + left + i % 128];
        }
        __syncthreads();
#pragma unroll
        for (int k = 0; k < 8; k++)
            for (int i = 0; i < 8; i++)
                for (int j = 0; j < 8; j++)
                    sums[i][j] += a_tile[k][y * 8 + i] * b_tile[k][j * 16 + x];
        __syncthreads();
    }
    for (int i = 0; i < 8; i++)
        for (int j = 0; j < 8; j++)
            c[(top + y * 8 + i) * n + left + j * 16 + x] = sums[i][j];
}

BENCHMARK(kernels, gemm_blocked)
{
    measure_gemm(gemm_blocked<float>, 2048, 128, 256);
}

BENCHMARK(kernels, gemm_blocked_double)
{
    measure_gemm(gemm_blocked<double>, 1408, 128, 256);
}

namespace wmma = nvcuda::wmma;

// One warp's 32 x 32 results on the tensor cores.
struct WarpTile {
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> sums[2][2];

    __device__ WarpTile()
    {
        for (int i = 0; i < 4; i++)
            wmma::fill_fragment(sums[i / 2][i % 2], 0);
    }
    __device__ void accumulate(const half *a, int a_stride, const half *b, int b_stride)
    {
        wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> rows[2];
        wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> columns[2];
        for (int i = 0; i < 2; i++) {
            wmma::load_matrix_sync(rows[i], a + 16 * i * a_stride, a_stride);
            wmma::load_matrix_sync(columns[i], b + 16 * i, b_stride);
        }
        for (int i = 0; i < 4; i++)
            wmma::mma_sync(sums[i / 2][i % 2], rows[i / 2], columns[i % 2], sums[i / 2][i % 2]);
    }
    __device__ void store(float *c, int stride)
    {
        for (int i = 0; i < 4; i++)
            wmma::store_matrix_sync(c + i / 2 * 16 * stride + i % 2 * 16, sums[i / 2][i % 2], stride,
                                    wmma::mem_row_major);
    }
};

__global__ void gemm_tensor_cores(float *c, const half *a, const half *b, int n)
{
    int warp = threadIdx.x / 32, top = blockIdx.y * 64 + warp / 2 * 32, left = blockIdx.x * 64 + warp % 2 * 32;
    WarpTile tile;
    for (int k = 0; k < n; k += 16)
        tile.accumulate(a + top * n + k, n, b + k * n + left, n);
    tile.store(c + top * n + left, n);
}

BENCHMARK(kernels, gemm_tensor_cores)
{
    measure_gemm(gemm_tensor_cores, 2048, 64, 128);
}

// Double-buffered through cp.async.
__global__ void gemm_pipelined(float *c, const half *a, const half *b, int n)
{
    __shared__ __align__(32) half a_tiles[2][64][40], b_tiles[2][32][72];
    int warp = threadIdx.x / 32, top = blockIdx.y * 64, left = blockIdx.x * 64;
    auto fetch = [&](int stage, int start) {
        for (int i = threadIdx.x; i < 256; i += 128) {
            __pipeline_memcpy_async(&a_tiles[stage][i / 4][i % 4 * 8], &a[(top + i / 4) * n + start + i % 4 * 8], 16);
            __pipeline_memcpy_async(&b_tiles[stage][i / 8][i % 8 * 8], &b[(start + i / 8) * n + left + i % 8 * 8], 16);
        }
    };
    WarpTile tile;
    fetch(0, 0);
    __pipeline_commit();
    for (int start = 0, stage = 0; start < n; start += 32, stage ^= 1) {
        if (start + 32 < n)
            fetch(stage ^ 1, start + 32);
        __pipeline_commit();
        __pipeline_wait_prior(1);
        __syncthreads();
        for (int k = 0; k < 32; k += 16)
            tile.accumulate(&a_tiles[stage][warp / 2 * 32][k], 40, &b_tiles[stage][k][warp % 2 * 32], 72);
        __syncthreads();
    }
    tile.store(c + (top + warp / 2 * 32) * n + left + warp % 2 * 32, n);
}

BENCHMARK(kernels, gemm_cp_async)
{
    measure_gemm(gemm_pipelined, 3072, 64, 128);
}

__global__ void gravity(float4 *forces, const float4 *bodies, int n)
{
    __shared__ float4 tile[128];
    float4 self = bodies[thread_index()], force = {};
    for (int start = 0; start < n; start += 128) {
        tile[threadIdx.x] = bodies[start + threadIdx.x];
        __syncthreads();
        for (int j = 0; j < 128; j++) {
            float dx = tile[j].x - self.x, dy = tile[j].y - self.y, dz = tile[j].z - self.z;
            float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 1e-4f), pull = tile[j].w * inverse * inverse * inverse;
            force.x += dx * pull;
            force.y += dy * pull;
            force.z += dz * pull;
        }
        __syncthreads();
    }
    forces[thread_index()] = force;
}

BENCHMARK(kernels, n_body)
{
    const int n = 32768;
    auto bodies = random_reals(4 * n, 1);
    DeviceArray<float4> forces(n);
    measure(forces, [&] { gravity<<<n / 128, 128>>>(forces, (float4 *)bodies.data, n); });
}

__global__ void nearest_centre(int *labels, const float *points, const float *centres, int n, int dimensions, int k)
{
    int i = thread_index(), best = 0;
    float best_distance = INFINITY;
    for (int centre = 0; centre < k; centre++) {
        float distance = 0;
        for (int d = 0; d < dimensions; d++) {
            float difference = points[d * n + i] - centres[centre * dimensions + d];
            distance += difference * difference;
        }
        if (distance < best_distance)
            best = centre, best_distance = distance;
    }
    labels[i] = best;
}

BENCHMARK(kernels, k_means)
{
    const int n = 1 << 21, dimensions = 20, k = 24;
    auto points = random_reals(n * dimensions, 1), centres = random_reals(k * dimensions, 2);
    DeviceArray<int> labels(n);
    measure(labels, [&] { nearest_centre<<<n / 256, 256>>>(labels, points, centres, n, dimensions, k); });
}
