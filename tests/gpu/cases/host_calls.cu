// Misuse of the API on the host. Each call must return what it would have returned without gmemcheck.
#include "case.h"

#include <cuda.h>

#define RETURNS_AS_NATIVE(call) (SAME_AS_NATIVE(call), (void)cudaGetLastError())

static char host[4096];

CASE(copies_past_the_end, native_bad)
{
    Stream stream;
    char *small = allocate<char>(400), *large = allocate<char>(4096);
    const size_t n = 400 + bad;
    RETURNS_AS_NATIVE(cudaMemcpy(small, host, n, cudaMemcpyHostToDevice)); // FAULT out-of-bounds global write 401
    RETURNS_AS_NATIVE(cudaMemcpy(host, small, n, cudaMemcpyDeviceToHost)); // FAULT out-of-bounds global read 401
    RETURNS_AS_NATIVE(cudaMemcpy(large, small, n, cudaMemcpyDefault));     // FAULT out-of-bounds global read 401
    RETURNS_AS_NATIVE(cudaMemset(small + 399, 0, n - 399));                // FAULT out-of-bounds global write 2
    RETURNS_AS_NATIVE(cudaMemsetAsync(small, 0, n, stream));               // FAULT out-of-bounds global write 401
    // FAULT out-of-bounds global write 401
    RETURNS_AS_NATIVE(cudaMemcpyAsync(small, large, n, cudaMemcpyDeviceToDevice, stream));
    finish();
}

// The last row needs only its width, not a whole pitch.
CASE(copies_of_rows_past_the_end, native_bad)
{
    char *rows = allocate<char>(3 * 128 + 100);
    const size_t width = 100 + bad;
    // FAULT out-of-bounds global write -
    RETURNS_AS_NATIVE(cudaMemcpy2D(rows, 128, host, 128, width, 4, cudaMemcpyHostToDevice));
    RETURNS_AS_NATIVE(cudaMemset2D(rows, 128, 0, width, 4)); // FAULT out-of-bounds global write -

    cudaMemcpy3DParms copy = {};
    copy.srcPtr = make_cudaPitchedPtr(allocate<char>(4 * 128), 128, 128, 2);
    copy.dstPtr = make_cudaPitchedPtr(host, 128, 128, 2);
    copy.extent = make_cudaExtent(128, 2, 2 + bad);
    copy.kind = cudaMemcpyDeviceToHost;
    RETURNS_AS_NATIVE(cudaMemcpy3D(&copy)); // FAULT out-of-bounds global read -
    finish();
}

#if CUDART_VERSION >= 13000
CASE(batch_of_boxes_past_the_end, native_bad)
{
    Stream stream;
    cudaArray_t array;
    cudaChannelFormatDesc format = cudaCreateChannelDesc<float2>();
    CHECK(cudaMallocArray(&array, &format, 16, 4));
    cudaMemcpy3DBatchOp copy = {};
    copy.src.type = copy.dst.type = cudaMemcpyOperandTypePointer;
    copy.src.op.ptr.ptr = allocate<char>(4096);
    copy.dst.op.ptr = {allocate<char>(400), 120, 2, {}};
    copy.extent = make_cudaExtent(40 + bad, 2, 2);
    copy.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
    RETURNS_AS_NATIVE(cudaMemcpy3DBatchAsync(1, &copy, 0, stream)); // FAULT out-of-bounds global write 401

    copy.src.type = cudaMemcpyOperandTypeArray;
    copy.src.op.array = {array, {}};
    copy.dst.op.ptr.rowLength = 40;
    copy.extent = make_cudaExtent(10 + bad, 2, 1);
    RETURNS_AS_NATIVE(cudaMemcpy3DBatchAsync(1, &copy, 0, stream)); // FAULT out-of-bounds global write 408
    finish();
    CHECK(cudaFreeArray(array));
}
#endif

CASE(stream_memory_operations_past_the_end, native_bad)
{
    Stream stream;
    CUdeviceptr last = (CUdeviceptr)(allocate<uint64_t>(4) + 3 + bad);
    RETURNS_AS_NATIVE(cuStreamWriteValue32(stream, last, 1, 0)); // FAULT out-of-bounds global write 4
    // FAULT out-of-bounds global read 8
    RETURNS_AS_NATIVE(cuStreamWaitValue64(stream, last, 0, CU_STREAM_WAIT_VALUE_GEQ));
    CUstreamBatchMemOpParams operation = {};
    operation.writeValue.operation = CU_STREAM_MEM_OP_WRITE_VALUE_64;
    operation.writeValue.address = last;
    RETURNS_AS_NATIVE(cuStreamBatchMemOp(stream, 1, &operation, 0)); // FAULT out-of-bounds global write 8
    finish();
}

CASE(copy_from_freed_memory, native_bad)
{
    char *live = allocate<char>(100), *freed;
    CHECK(cudaMalloc(&freed, 100)); // ALLOCATED
    CHECK(cudaFree(freed));         // FREED
    char *block = bad ? freed : live;
    RETURNS_AS_NATIVE(cudaMemcpy(host, block, 100, cudaMemcpyDeviceToHost)); // FAULT use-after-free global read 100
    RETURNS_AS_NATIVE(cudaMemset(block, 0, 100));                            // FAULT use-after-free global write 100
}

CASE(wrong_frees, native_bad)
{
    char *block, *pinned;
    CHECK(cudaMalloc(&block, 1000));
    CHECK(cudaMallocHost(&pinned, 1000));
    RETURNS_AS_NATIVE(cudaFree(bad ? block + 256 : nullptr)); // FAULT invalid-free
    RETURNS_AS_NATIVE(cudaFree(bad ? host : nullptr));        // FAULT invalid-free
    RETURNS_AS_NATIVE(cudaFree(bad ? pinned : nullptr));      // FAULT mismatched-free
    RETURNS_AS_NATIVE(cudaFreeHost(bad ? block : nullptr));   // FAULT mismatched-free
    CHECK(cudaFreeHost(pinned));
    CHECK(cudaFree(block));                             // FREED
    RETURNS_AS_NATIVE(cudaFree(bad ? block : nullptr)); // FAULT double-free
}

STORE_KERNEL(store_misconfigured)

CASE(failed_launch, native_bad)
{
    int *out = allocate(1);
    store_misconfigured<<<1, 1, bad ? 1 << 20 : 0>>>(out, 0); // FAULT api-error
    SAME_AS_NATIVE(cudaGetLastError());
    EXPECT_EQUAL(fetch(out), bad ? 0 : STORED);
}

CASE(harmless_errors)
{
    void *block;
    cudaPointerAttributes attributes;
    RETURNS_AS_NATIVE(cudaMalloc(&block, size_t(1) << 45));
    RETURNS_AS_NATIVE(cudaMalloc(&block, SIZE_MAX - 100));
    CHECK(cudaMalloc(&block, 1 << 20));
    CHECK(cudaFree(block));
    RETURNS_AS_NATIVE(cudaMalloc(&block, 0));
    SAME_AS_NATIVE(block);
    RETURNS_AS_NATIVE(cudaPointerGetAttributes(&attributes, host));
    RETURNS_AS_NATIVE(cudaMemcpy(allocate<char>(8) + 8, host, 0, cudaMemcpyHostToDevice));
}

static void order_after(cudaStream_t later, cudaStream_t earlier)
{
    cudaEvent_t event;
    CHECK(cudaEventCreate(&event));
    CHECK(cudaEventRecord(event, earlier));
    CHECK(cudaStreamWaitEvent(later, event));
    CHECK(cudaEventDestroy(event));
}

STORE_KERNEL(store_from_other_stream)

CASE(use_before_allocation_in_another_stream)
{
    Stream owner, user;
    int *block;
    CHECK(cudaMallocAsync(&block, 400, owner)); // ALLOCATED
    if (!bad)
        order_after(user, owner);
    store_from_other_stream<<<1, 1, 0, user>>>(block, 0); // FAULT use-before-alloc
    finish();
    CHECK(cudaFreeAsync(block, owner));
    finish();
}

CASE(free_not_ordered_after_a_use_in_another_stream)
{
    Stream owner, user;
    int *block;
    CHECK(cudaMallocAsync(&block, 400, owner));
    CHECK(cudaStreamSynchronize(owner));
    load_now(store_from_other_stream);
    Gate gate(owner);                                     // keeps the memory mapped, so the race is harmless
    store_from_other_stream<<<1, 1, 0, user>>>(block, 0); // FAULT use-after-free
    if (!bad)
        order_after(owner, user);
    CHECK(cudaFreeAsync(block, owner));
    CHECK(cudaStreamSynchronize(user));
    gate.open();
    finish();
}
