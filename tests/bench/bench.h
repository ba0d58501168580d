// A benchmark prints one line: its name, a figure (microseconds, unless the name says otherwise) and a checksum.
#pragma once

#include "cuda_helpers.h"

#include <functional>

struct Benchmark {
    const char *group, *name;
    void (*run)();
    Benchmark *next = nullptr;

    Benchmark(const char *group, const char *name, void (*run)());
};

#define BENCHMARK(group, name)                                    \
    static void run_##name();                                     \
    static Benchmark benchmark_##name(#group, #name, run_##name); \
    static void run_##name()

// An exactly sized cudaMalloc allocation, zeroed.
template <class T> struct DeviceArray {
    T *data = nullptr;
    size_t count;

    explicit DeviceArray(size_t count) : count(count)
    {
        CHECK(cudaMalloc(&data, bytes()));
        CHECK(cudaMemset(data, 0, bytes()));
        CHECK(cudaStreamSynchronize(0));
    }
    DeviceArray(DeviceArray &&other) : data(other.data), count(other.count)
    {
        other.data = nullptr;
    }
    ~DeviceArray()
    {
        cudaFree(data);
    }
    operator T *() const
    {
        return data;
    }
    size_t bytes() const
    {
        return count * sizeof(T);
    }
};

void print_result(double figure, uint64_t checksum);

// Prints the median GPU time of `launch`, and a checksum of the output as its first call left it.
void measure(const void *output, size_t bytes, const std::function<void()> &launch);

template <class T> void measure(const DeviceArray<T> &output, const std::function<void()> &launch)
{
    measure(output.data, output.bytes(), launch);
}

inline unsigned blocks_for(size_t count, unsigned block = 256)
{
    return (count + block - 1) / block;
}

template <class T, class F> __global__ void generate_kernel(T *out, size_t count, F value_at)
{
    size_t i = thread_index();
    if (i < count)
        out[i] = value_at(i);
}

template <class T, class F> DeviceArray<T> generate(size_t count, F value_at)
{
    DeviceArray<T> array(count);
    generate_kernel<<<blocks_for(count), 256>>>(array.data, count, value_at);
    return array;
}

// Values from 0 up to 1.
template <class T = float> DeviceArray<T> random_reals(size_t count, uint32_t seed)
{
    return generate<T>(count, [=] __device__(uint32_t i) { return T((scramble(i + scramble(seed)) >> 8) / 0x1p24f); });
}

template <class T = int> DeviceArray<T> random_below(size_t count, uint32_t limit, uint32_t seed)
{
    return generate<T>(count, [=] __device__(uint32_t i) { return T(scramble(i + scramble(seed)) % limit); });
}
