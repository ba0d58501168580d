// Usage: PROGRAM REPETITIONS GROUP [REGEX]. Runs the benchmarks of a group whose names match.
#include "bench.h"

#include <regex.h>

#include <algorithm>
#include <cstring>
#include <vector>

static Benchmark *first, **last = &first;
static const Benchmark *current;
static int repetitions;

Benchmark::Benchmark(const char *group, const char *name, void (*run)()) : group(group), name(name), run(run)
{
    *last = this;
    last = &next;
}

void print_result(double figure, uint64_t checksum)
{
    printf("result %s %.4f %016llx\n", current->name, figure, (unsigned long long)checksum);
    fflush(stdout);
}

static __global__ void checksum_kernel(const uint32_t *words, size_t count, unsigned long long *total)
{
    unsigned long long sum = 0;
    for (size_t i = thread_index(); i < count; i += gridDim.x * blockDim.x)
        sum += scramble(words[i] + scramble(i));
    atomicAdd(total, sum);
}

static uint64_t checksum(const void *data, size_t bytes)
{
    DeviceArray<unsigned long long> total(1);
    checksum_kernel<<<256, 256>>>((const uint32_t *)data, bytes / 4, total);
    finish();
    uint64_t result;
    CHECK(cudaMemcpy(&result, total, sizeof result, cudaMemcpyDeviceToHost));
    return result;
}

// The launches are queued back to back behind an untimed one, so that the host's share stays out of the figure.
static double median_microseconds(const std::function<void()> &launch)
{
    std::vector<cudaEvent_t> events(repetitions + 1);
    for (cudaEvent_t &event : events)
        CHECK(cudaEventCreate(&event));
    for (cudaEvent_t event : events) {
        launch();
        CHECK(cudaEventRecord(event));
    }
    finish();
    std::vector<float> times(repetitions);
    for (int i = 0; i < repetitions; i++)
        CHECK(cudaEventElapsedTime(&times[i], events[i], events[i + 1]));
    for (cudaEvent_t event : events)
        CHECK(cudaEventDestroy(event));
    std::sort(times.begin(), times.end());
    return times[repetitions / 2] * 1e3;
}

void measure(const void *output, size_t bytes, const std::function<void()> &launch)
{
    launch();
    uint64_t sum = checksum(output, bytes);
    print_result(median_microseconds(launch), sum);
}

int main(int argc, char **argv)
{
    regex_t filter;
    if (argc < 3 || (repetitions = atoi(argv[1])) < 1 || regcomp(&filter, argc > 3 ? argv[3] : "", REG_EXTENDED)) {
        fprintf(stderr, "usage: %s REPETITIONS GROUP [REGEX]\n", argv[0]);
        return 2;
    }
    int devices = 0;
    if (cudaGetDeviceCount(&devices) != cudaSuccess || devices == 0)
        return 77;
    for (current = first; current; current = current->next)
        if (!strcmp(current->group, argv[2]) && !regexec(&filter, current->name, 0, nullptr, 0))
            current->run();
    regfree(&filter);
    return 0;
}
