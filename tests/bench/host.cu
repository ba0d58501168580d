// Costs outside kernels: starting, launching, allocating, and the device memory that the checker takes.
#include "bench.h"

#include <algorithm>
#include <chrono>
#include <vector>

static __global__ void increment(float *out, const float *in, int n)
{
    int i = thread_index();
    if (i < n)
        out[i] = in[i] + 1;
}

// The host's time for one call of `action`: the median over batches, with the GPU drained between them.
static double host_microseconds(int batch, const std::function<void()> &action)
{
    double times[15];
    for (double &time : times) {
        auto start = std::chrono::steady_clock::now();
        for (int i = 0; i < batch; i++)
            action();
        time = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / batch;
        finish();
    }
    std::sort(std::begin(times), std::end(times));
    return times[7];
}

static double used_mebibytes()
{
    size_t available, total;
    finish();
    CHECK(cudaMemGetInfo(&available, &total));
    return (total - available) / 0x1p20;
}

// The runner times the whole process.
BENCHMARK(startup, startup)
{
    DeviceArray<float> values(32);
    increment<<<1, 32>>>(values, values, 32);
    finish();
}

// First in its group, so that nothing is in quarantine. The 4 GiB are 256 MiB of small arrays and the rest large.
BENCHMARK(host, device_mib_holding_4_gib)
{
    std::vector<DeviceArray<float>> arrays;
    for (int i = 0; i < 256; i++)
        arrays.emplace_back(1 << 18);
    for (int i = 0; i < 60; i++)
        arrays.emplace_back(16 << 20);
    increment<<<1, 32>>>(arrays.front(), arrays.back(), 32);
    print_result(used_mebibytes(), 0);
}

BENCHMARK(host, launch)
{
    DeviceArray<float> out(32), in(32);
    print_result(host_microseconds(200, [&] { increment<<<1, 32>>>(out, in, 32); }), 0);
}

BENCHMARK(host, launch_and_wait)
{
    DeviceArray<float> out(32), in(32);
    auto launch_and_wait = [&] {
        increment<<<1, 32>>>(out, in, 32);
        finish();
    };
    print_result(host_microseconds(100, launch_and_wait), 0);
}

static void measure_malloc_free(size_t bytes, int batch)
{
    DeviceArray<char> neighbour(bytes); // or the driver would map and unmap a page for each small pair
    auto pair = [&] {
        void *block;
        CHECK(cudaMalloc(&block, bytes));
        CHECK(cudaFree(block));
    };
    print_result(host_microseconds(batch, pair), 0);
}

BENCHMARK(host, malloc_free_1_kib)
{
    measure_malloc_free(1024, 200);
}

BENCHMARK(host, malloc_free_16_mib)
{
    measure_malloc_free(16 << 20, 10);
}

constexpr int CROWD = 100000, ROW = 64;

// Each warp sums one row, many times over.
static __global__ void sum_rows(float *sums, const float *const *rows, int row_count)
{
    const float *row = rows[thread_index() / 32 % row_count];
    float sum = 0;
    for (int i = threadIdx.x % 32; i < ROW; i += 32)
        sum += row[i];
    sums[thread_index()] = sum;
}

// The allocations stay live until the process ends.
static const std::vector<float *> &crowd()
{
    static std::vector<float *> rows;
    while (rows.size() < CROWD)
        CHECK(cudaMalloc(&rows.emplace_back(), ROW * sizeof(float)));
    return rows;
}

static void measure_rows(const std::vector<float *> &pointers)
{
    const int threads = 48 << 20;
    DeviceArray<float *> rows(CROWD);
    CHECK(cudaMemcpy(rows, pointers.data(), rows.bytes(), cudaMemcpyHostToDevice));
    float **table = rows;
    auto filled = generate<float>(CROWD * ROW, [=] __device__(int i) { return table[i / ROW][i % ROW] = i % 97; });
    DeviceArray<float> sums(threads);
    measure(sums, [&] { sum_rows<<<threads / 256, 256>>>(sums, rows, CROWD); });
}

BENCHMARK(crowd, rows_in_1_allocation)
{
    DeviceArray<float> whole(CROWD * ROW);
    std::vector<float *> pointers;
    for (int i = 0; i < CROWD; i++)
        pointers.push_back(whole + i * ROW);
    measure_rows(pointers);
}

BENCHMARK(crowd, rows_in_100k_allocations)
{
    measure_rows(crowd());
}

// A free in stream order empties the cache of valid ranges, so each of these launches fills it again.
BENCHMARK(crowd, rows_after_each_free)
{
    const int threads = 48 << 20;
    auto whole = random_reals(ROW, 1);
    float *row = whole;
    auto rows = generate<float *>(1, [=] __device__(int) { return row; });
    DeviceArray<float> sums(threads);
    measure(sums, [&] {
        void *block;
        CHECK(cudaMallocAsync(&block, 4, 0));
        CHECK(cudaFreeAsync(block, 0));
        sum_rows<<<threads / 256, 256>>>(sums, rows, 1);
    });
}

BENCHMARK(crowd, stream_among_100k)
{
    const int n = 64 << 20;
    crowd();
    auto in = random_reals(n, 1);
    DeviceArray<float> out(n);
    measure(out, [&] { increment<<<blocks_for(n), 256>>>(out, in, n); });
}

BENCHMARK(crowd, malloc_free_among_100k)
{
    crowd();
    measure_malloc_free(1024, 200);
}
