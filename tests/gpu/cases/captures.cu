// The driver calls that gmemcheck makes for itself must not invalidate a capture.
#include "case.h"

#include <thread>

// Captures what `body` puts in its stream, and runs that.
template <class F> static void capture_and_run(cudaStreamCaptureMode mode, F body)
{
    Stream stream;
    cudaGraph_t graph;
    cudaGraphExec_t exec;
    finish();
    CHECK(cudaStreamBeginCapture(stream, mode));
    body(stream);
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&exec, graph));
    CHECK(cudaGraphLaunch(exec, stream));
    finish();
    CHECK(cudaGraphExecDestroy(exec));
    CHECK(cudaGraphDestroy(graph));
}

STORE_KERNEL(store_in_a_capture)

// The streams are new to the bookkeeping that the first stream-ordered allocation starts.
CASE(capture_with_events_after_a_stream_ordered_allocation)
{
    int *values = allocate(2), *unused;
    CHECK(cudaMallocAsync(&unused, 4, 0));
    CHECK(cudaFreeAsync(unused, 0));
    Stream fork;
    cudaEvent_t event;
    CHECK(cudaEventCreate(&event));
    capture_and_run(cudaStreamCaptureModeGlobal, [&](cudaStream_t origin) {
        CHECK(cudaEventRecord(event, origin));
        CHECK(cudaStreamWaitEvent(fork, event));
        store_in_a_capture<<<1, 1, 0, fork>>>(values, 1);
        CHECK(cudaLaunchHostFunc(
            fork, [](void *) {}, nullptr));
        CHECK(cudaEventRecord(event, fork));
        CHECK(cudaStreamWaitEvent(origin, event));
    });
    EXPECT_EQUAL(fetch(values + 1), STORED);
}

static __device__ int first_terms[2] = {0, 1};

static __device__ __noinline__ int fibonacci(int n)
{
    return n < 2 ? first_terms[n] : fibonacci(n - 1) + fibonacci(n - 2);
}

static __global__ void store_fibonacci(int *biased, int index, int n)
{
    biased[index] = fibonacci(n);
}

// It needs a higher stack limit, the addresses of its variables, and the driver's word on a pointer outside every
// block.
CASE(first_launch_of_all_is_captured, alone)
{
    const int bias = 100000;
    int *out;
    CHECK(cudaMalloc(&out, 4 << 20));
    capture_and_run(cudaStreamCaptureModeGlobal,
                    [&](cudaStream_t stream) { store_fibonacci<<<1, 1, 0, stream>>>(out - bias, bias, 10); });
    EXPECT_EQUAL(fetch(out), 55);
    CHECK(cudaFree(out));
}

// There are enough blocks for the index to grow.
CASE(allocations_during_a_relaxed_capture, alone)
{
    int *values = allocate(1);
    std::vector<void *> blocks(30000);
    capture_and_run(cudaStreamCaptureModeRelaxed, [&](cudaStream_t stream) {
        for (void *&block : blocks)
            CHECK(cudaMalloc(&block, 8));
        store_in_a_capture<<<1, 1, 0, stream>>>(values, 0);
        CHECK(cudaFree(blocks[0]));
    });
    EXPECT_EQUAL(fetch(values), STORED);
}

CASE(another_thread_works_during_a_capture)
{
    int *values = allocate(2);
    auto work = [&] {
        Stream own;
        void *pinned, *pooled, *plain;
        size_t available, total;
        CHECK(cudaMallocHost(&pinned, 64));
        CHECK(cudaMallocAsync(&pooled, 64, own));
        CHECK(cudaMalloc(&plain, 64));
        store_in_a_capture<<<1, 1, 0, own>>>(values, 0);
        CHECK(cudaFreeAsync(pooled, own));
        CHECK(cudaStreamSynchronize(own));
        CHECK(cudaMemGetInfo(&available, &total));
        CHECK(cudaFree(plain));
        CHECK(cudaFreeHost(pinned));
    };
    capture_and_run(cudaStreamCaptureModeThreadLocal, [&](cudaStream_t stream) {
        store_in_a_capture<<<1, 1, 0, stream>>>(values, 1);
        std::thread(work).join();
    });
    EXPECT(download(values, 2) == (std::vector{STORED, STORED}));
}
