// Thrust and CUB, on sizes that leave their tiles partly full.
#include "case.h"

#include <cub/device/device_histogram.cuh>
#include <thrust/execution_policy.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sort.h>
#include <thrust/transform.h>
#include <thrust/unique.h>

#include <algorithm>
#include <numeric>

constexpr int COUNT = 100003;

static std::vector<int> random_keys()
{
    std::vector<int> keys(COUNT);
    for (int i = 0; i < COUNT; i++)
        keys[i] = scramble(i) % 1000;
    return keys;
}

CASE(thrust_algorithms)
{
    std::vector<int> expected = random_keys();
    int *keys = upload(expected), *sums = allocate(COUNT);
    EXPECT_EQUAL(thrust::reduce(thrust::device, keys, keys + COUNT), std::reduce(expected.begin(), expected.end()));

    thrust::sort(thrust::device, keys, keys + COUNT);
    std::sort(expected.begin(), expected.end());
    EXPECT(download(keys, COUNT) == expected);

    thrust::inclusive_scan(thrust::device, keys, keys + COUNT, sums);
    std::partial_sum(expected.begin(), expected.end(), expected.begin());
    EXPECT(download(sums, COUNT) == expected);

    EXPECT_EQUAL(thrust::unique(thrust::device, keys, keys + COUNT) - keys, 1000);
}

CASE(cub_histogram)
{
    std::vector<int> host_keys = random_keys(), expected(100);
    for (int key : host_keys)
        expected[key / 10]++;
    int *keys = upload(host_keys), *bins = allocate(100);
    size_t bytes = 0;
    CHECK(cub::DeviceHistogram::HistogramEven(nullptr, bytes, keys, bins, 101, 0, 1000, COUNT));
    CHECK(cub::DeviceHistogram::HistogramEven(allocate_bytes(bytes), bytes, keys, bins, 101, 0, 1000, COUNT));
    EXPECT(download(bins, 100) == expected);
}

CASE(fault_in_a_thrust_functor)
{
    int *indices = counting(COUNT), *table = counting(COUNT + 1 - bad), *out = allocate(COUNT);
    thrust::transform(thrust::device, indices, indices + COUNT, out, [=] __device__(int index) -> int {
        return table[index]; // FAULT out-of-bounds global read 4
    });
    EXPECT_EQUAL(fetch(out + COUNT - 1), bad ? 0 : COUNT + 1);
}
