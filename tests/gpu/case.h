// A case runs twice: with `bad` = 0 it is a correct program that touches the last valid byte, and with `bad` = 1 it
// commits the faults that its markers describe. README.md explains the markers and the tags after a case's name.
#pragma once

#include "cuda_helpers.h"

#include <cstring>
#include <vector>

struct Case {
    const char *name;
    void (*run)(int bad);
    Case *next;

    Case(const char *name, void (*run)(int bad));
};

#define CASE(name, ...)                                \
    static void case_##name(int bad);                  \
    static Case registered_##name(#name, case_##name); \
    static void case_##name([[maybe_unused]] int bad)

// These fail the case and let it go on.
#define EXPECT(condition) expect_equal(bool(condition), true, #condition, __FILE__, __LINE__)
#define EXPECT_EQUAL(actual, expected) expect_equal((actual), (expected), #actual, __FILE__, __LINE__)
void expect_equal(long long actual, long long expected, const char *text, const char *file, int line);

// Prints a value that must be the same as in a run without gmemcheck.
#define SAME_AS_NATIVE(value) printf("value %s:%d %s = %lld\n", __func__, __LINE__, #value, (long long)(value))

// Ends the case's part of the protocol early, for one that ends its process.
void pass_case();

// The path of a file that was built beside the program. It is valid until the next call.
const char *beside_program(const char *name);

// Zeroed device memory of exactly that size, freed when the case ends.
void *allocate_bytes(size_t bytes);

template <class T = int> T *allocate(size_t count)
{
    return (T *)allocate_bytes(count * sizeof(T));
}

template <class T> T *upload(const std::vector<T> &values)
{
    T *device = allocate<T>(values.size());
    CHECK(cudaMemcpy(device, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
    CHECK(cudaStreamSynchronize(0));
    return device;
}

// The values 1, 2, 3 and so on, so that none looks like a suppressed load.
template <class T = int> T *counting(size_t count)
{
    std::vector<T> values(count);
    for (size_t i = 0; i < count; i++)
        values[i] = T(i + 1);
    return upload(values);
}

template <class T> std::vector<T> download(const T *device, size_t count)
{
    std::vector<T> values(count);
    CHECK(cudaMemcpy(values.data(), device, count * sizeof(T), cudaMemcpyDefault));
    return values;
}

template <class T> T fetch(const T *device)
{
    return download(device, 1)[0];
}

template <class F> __global__ void lambda_kernel(F body)
{
    body();
}

template <class F> void enqueue(cudaStream_t stream, F body)
{
    lambda_kernel<<<1, 1, 0, stream>>>(body);
    CHECK(cudaGetLastError());
}

// A kernel's first launch may wait for the GPU while its code is loaded. This gets that over with.
template <class Kernel> void load_now(Kernel *kernel)
{
    cudaFuncAttributes attributes;
    CHECK(cudaFuncGetAttributes(&attributes, kernel));
}

template <class F> void run_grid(dim3 blocks, dim3 threads, size_t shared_bytes, F body)
{
    lambda_kernel<<<blocks, threads, shared_bytes>>>(body);
    finish();
}

template <class F> void run_block(int threads, F body)
{
    run_grid(1, threads, 0, body);
}

template <class F> void run_thread(F body)
{
    run_grid(1, 1, 0, body);
}

// A stream that does not synchronize with the default one.
struct Stream {
    cudaStream_t handle;

    Stream()
    {
        CHECK(cudaStreamCreateWithFlags(&handle, cudaStreamNonBlocking));
    }
    Stream(const Stream &) = delete;
    ~Stream()
    {
        cudaStreamDestroy(handle);
    }
    operator cudaStream_t() const
    {
        return handle;
    }
};

// Holds a stream's later work back until `open` is called, by a kernel that spins on host memory.
struct Gate {
    volatile int *flag;

    explicit Gate(cudaStream_t stream);
    ~Gate();
    void open();
};

struct Graph {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;

    ~Graph();
    void launch(int times = 1); // instantiates it the first time, and waits for it
};

template <class F> cudaGraph_t capture(F work)
{
    Stream stream;
    cudaGraph_t graph;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    work(stream);
    CHECK(cudaStreamEndCapture(stream, &graph));
    return graph;
}

// Gives a kernel whose line, that of the macro's use, is its own.
#define STORE_KERNEL(name)                               \
    extern "C" __global__ void name(int *out, int index) \
    {                                                    \
        out[index] = STORED;                             \
    }
constexpr int STORED = 7;

// A zero that neither nvcc nor ptxas can see through.
__device__ __forceinline__ unsigned unknown_zero()
{
    return gridDim.z - 1;
}

// The same address in a generic pointer, whose space and origin the compiler cannot know.
template <class T> __device__ __forceinline__ T *generic(T *pointer)
{
    return (T *)((uintptr_t)pointer ^ unknown_zero());
}

template <class T = int> __device__ __forceinline__ T *dynamic_shared()
{
    extern __shared__ __align__(16) char dynamic_bytes[];
    return (T *)dynamic_bytes;
}
