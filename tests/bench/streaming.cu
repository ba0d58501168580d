// Kernels that sweep regular arrays, mostly bound by memory bandwidth.
#include "bench.h"

__global__ void copy_vectors(float4 *out, const float4 *in, int n)
{
    int i = thread_index();
    if (i < n)
        out[i] = in[i];
}

BENCHMARK(kernels, copy_float4)
{
    const int n = 96 << 20;
    auto in = random_reals(n, 1);
    DeviceArray<float4> out(n / 4);
    measure(out, [&] { copy_vectors<<<blocks_for(n / 4), 256>>>(out, (float4 *)in.data, n / 4); });
}

__global__ void saxpy(int n, float a, const float *x, float *y)
{
    int i = thread_index();
    if (i < n)
        y[i] = a * x[i] + y[i];
}

BENCHMARK(kernels, saxpy)
{
    const int n = 64 << 20;
    auto x = random_reals(n, 1), y = random_reals(n, 2);
    measure(y, [&] { saxpy<<<blocks_for(n), 256>>>(n, 0.5f, x, y); });
}

__global__ void triad(double *a, const double *b, const double *c, double scale, size_t n)
{
    for (size_t i = thread_index(); i < n; i += (size_t)gridDim.x * blockDim.x)
        a[i] = b[i] + scale * c[i];
}

BENCHMARK(kernels, triad_double)
{
    const int n = 32 << 20;
    auto b = random_reals<double>(n, 1), c = random_reals<double>(n, 2);
    DeviceArray<double> a(n);
    measure(a, [&] { triad<<<4096, 256>>>(a, b, c, 3.0, n); });
}

__global__ void to_gray(uint8_t *gray, const uint8_t *rgb, int pixels)
{
    int i = thread_index();
    if (i < pixels)
        gray[i] = (77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2]) >> 8;
}

BENCHMARK(kernels, rgb_to_gray)
{
    const int pixels = 64 << 20;
    auto rgb = random_below<uint8_t>(3 * pixels, 256, 1);
    DeviceArray<uint8_t> gray(pixels);
    measure(gray, [&] { to_gray<<<blocks_for(pixels), 256>>>(gray, rgb, pixels); });
}

struct Particle {
    float x, y, z, vx, vy, vz, mass;
};

__global__ void advance(Particle *particles, int n, float dt)
{
    int i = thread_index();
    if (i >= n)
        return;
    Particle &p = particles[i];
    p.vz -= dt * 9.81f * p.mass;
    p.x += dt * p.vx;
    p.y += dt * p.vy;
    p.z += dt * p.vz;
}

BENCHMARK(kernels, particle_structs)
{
    const int n = 12 << 20;
    auto fields = random_reals(7 * n, 1);
    measure(fields, [&] { advance<<<blocks_for(n), 256>>>((Particle *)fields.data, n, 0.01f); });
}

__global__ void jacobi(float *out, const float *in, int width, int height)
{
    int x = thread_index(), y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < 1 || y < 1 || x >= width - 1 || y >= height - 1)
        return;
    int at = y * width + x;
    out[at] = 0.25f * (in[at - 1] + in[at + 1] + in[at - width] + in[at + width]);
}

BENCHMARK(kernels, stencil_2d)
{
    const int n = 8192;
    auto in = random_reals(n * n, 1);
    DeviceArray<float> out(n * n);
    measure(out, [&] { jacobi<<<dim3(n / 32, n / 8), dim3(32, 8)>>>(out, in, n, n); });
}

__global__ void diffuse(double *out, const double *in, int n)
{
    int x = thread_index(), y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < 1 || y < 1 || x >= n - 1 || y >= n - 1)
        return;
    for (int z = 1; z < n - 1; z++) {
        int at = (z * n + y) * n + x;
        double around = in[at - 1] + in[at + 1] + in[at - n] + in[at + n] + in[at - n * n] + in[at + n * n];
        out[at] = 0.4 * in[at] + 0.1 * around;
    }
}

BENCHMARK(kernels, stencil_3d_double)
{
    const int n = 352;
    auto in = random_reals<double>(n * n * n, 1);
    DeviceArray<double> out(n * n * n);
    measure(out, [&] { diffuse<<<dim3(n / 32, n / 4), dim3(32, 4)>>>(out, in, n); });
}

__global__ void transpose(float *out, const float *in, int n)
{
    __shared__ float tile[32][33];
    int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 32 + threadIdx.y;
    for (int j = 0; j < 32; j += 8)
        tile[threadIdx.y + j][threadIdx.x] = in[(y + j) * n + x];
    __syncthreads();
    x = blockIdx.y * 32 + threadIdx.x;
    y = blockIdx.x * 32 + threadIdx.y;
    for (int j = 0; j < 32; j += 8)
        out[(y + j) * n + x] = tile[threadIdx.x][threadIdx.y + j];
}

BENCHMARK(kernels, transpose)
{
    const int n = 8192;
    auto in = random_reals(n * n, 1);
    DeviceArray<float> out(n * n);
    measure(out, [&] { transpose<<<dim3(n / 32, n / 32), dim3(32, 8)>>>(out, in, n); });
}

constexpr int RADIUS = 3, TAPS = 2 * RADIUS + 1, HALO_TILE = 16 + 2 * RADIUS;
__constant__ float filter[TAPS][TAPS];

__global__ void convolve(float *out, const float *in, int n)
{
    __shared__ float tile[HALO_TILE][HALO_TILE];
    int left = blockIdx.x * 16, top = blockIdx.y * 16;
    for (int row = threadIdx.y; row < HALO_TILE; row += 16)
        for (int column = threadIdx.x; column < HALO_TILE; column += 16) {
            int x = min(max(left + column - RADIUS, 0), n - 1), y = min(max(top + row - RADIUS, 0), n - 1);
            tile[row][column] = in[y * n + x];
        }
    __syncthreads();
    float sum = 0;
    for (int i = 0; i < TAPS; i++)
        for (int j = 0; j < TAPS; j++)
            sum += filter[i][j] * tile[threadIdx.y + i][threadIdx.x + j];
    out[(top + threadIdx.y) * n + left + threadIdx.x] = sum;
}

BENCHMARK(kernels, convolution)
{
    const int n = 6144;
    auto in = random_reals(n * n, 1), weights = random_reals(TAPS * TAPS, 2);
    DeviceArray<float> out(n * n);
    CHECK(cudaMemcpyToSymbol(filter, weights, weights.bytes(), 0, cudaMemcpyDeviceToDevice));
    measure(out, [&] { convolve<<<dim3(n / 16, n / 16), dim3(16, 16)>>>(out, in, n); });
}

__global__ void price_options(float *call, const float *spot, const float *strike, const float *years, int n)
{
    const float rate = 0.02f, volatility = 0.3f;
    int i = thread_index();
    if (i >= n)
        return;
    float s = 5 + 25 * spot[i], k = 1 + 99 * strike[i], t = 0.25f + 10 * years[i];
    float spread = volatility * sqrtf(t);
    float d = (logf(s / k) + (rate + 0.5f * volatility * volatility) * t) / spread;
    call[i] = s * normcdff(d) - k * expf(-rate * t) * normcdff(d - spread);
}

BENCHMARK(kernels, black_scholes)
{
    const int n = 40 << 20;
    auto spot = random_reals(n, 1), strike = random_reals(n, 2), years = random_reals(n, 3);
    DeviceArray<float> call(n);
    measure(call, [&] { price_options<<<blocks_for(n), 256>>>(call, spot, strike, years, n); });
}

// D3Q27 lattice Boltzmann: 27 doubles stay in registers between the streaming and the collision.
__global__ void stream_and_collide(double *out, const double *in, int n, double omega)
{
    int x = threadIdx.x, y = blockIdx.x, z = blockIdx.y, cells = n * n * n;
    double f[27], density = 0, ux = 0, uy = 0, uz = 0;
#pragma unroll
    for (int q = 0; q < 27; q++) {
        int cx = q % 3 - 1, cy = q / 3 % 3 - 1, cz = q / 9 - 1;
        f[q] = in[q * cells + ((z - cz + n) % n * n + (y - cy + n) % n) * n + (x - cx + n) % n];
        density += f[q];
        ux += cx * f[q];
        uy += cy * f[q];
        uz += cz * f[q];
    }
    ux /= density, uy /= density, uz /= density;
#pragma unroll
    for (int q = 0; q < 27; q++) {
        int cx = q % 3 - 1, cy = q / 3 % 3 - 1, cz = q / 9 - 1;
        double weight = 8.0 / 27 / (1 << 2 * (cx * cx + cy * cy + cz * cz)), along = cx * ux + cy * uy + cz * uz;
        double settled = weight * density * (1 + 3 * along + 4.5 * along * along - 1.5 * (ux * ux + uy * uy + uz * uz));
        out[q * cells + (z * n + y) * n + x] = f[q] + omega * (settled - f[q]);
    }
}

BENCHMARK(kernels, lattice_boltzmann)
{
    const int n = 128;
    auto in = random_reals<double>(27 * n * n * n, 1);
    DeviceArray<double> out(in.count);
    measure(out, [&] { stream_and_collide<<<dim3(n, n), n>>>(out, in, n, 1.2); });
}

// Each block writes its tile with one bulk copy.
__global__ void store_tiles(unsigned *out)
{
    __shared__ alignas(128) unsigned tile[1024];
    for (int i = threadIdx.x; i < 1024; i += blockDim.x)
        tile[i] = blockIdx.x + i;
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
    if (threadIdx.x == 0)
        asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 4096;"
                     "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;"
                     :
                     : "l"(__cvta_generic_to_global(out + size_t(blockIdx.x) * 1024)),
                       "r"(unsigned(__cvta_generic_to_shared(tile)))
                     : "memory");
}

BENCHMARK(kernels, bulk_stores)
{
    const int tiles = 1 << 17;
    DeviceArray<unsigned> out(size_t(tiles) * 1024);
    measure(out, [&] { store_tiles<<<tiles, 128>>>(out); });
}

// Each block smooths its own row many times, between two buffers.
__global__ void smooth_rows(float *from, float *to, int width, int steps)
{
    size_t row = size_t(blockIdx.x) * width;
    for (int step = 0; step < steps; step++) {
        for (int i = threadIdx.x + 1; i < width - 1; i += blockDim.x)
            to[row + i] = (from[row + i - 1] + 2 * from[row + i] + from[row + i + 1]) / 4;
        __syncthreads();
        float *last = from;
        from = to, to = last;
    }
}

BENCHMARK(kernels, swapped_buffers)
{
    const int rows = 1056, width = 4096;
    auto first = random_reals(rows * width, 1), second = random_reals(rows * width, 2);
    measure(first, [&] { smooth_rows<<<rows, 256>>>(first, second, width, 20); });
}
