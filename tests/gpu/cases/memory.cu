// Every kind of memory, and its lifetime.
#include "case.h"

#include <cuda.h>
#include <nvtx3/nvToolsExtMem.h>
#include <unistd.h>

#include <thread>

STORE_KERNEL(store_odd_sizes) // FAULT out-of-bounds global write 4 total=8

CASE(allocation_sizes)
{
    for (int count : {1, 63, 64, 128, 129, 1 << 14, 1 << 19, (1 << 20) + 1}) {
        int *values = allocate(count);
        store_odd_sizes<<<1, 1>>>(values, count - 1 + bad);
        finish();
        EXPECT_EQUAL(fetch(values + count - 1), bad ? 0 : STORED);
    }
}

CASE(padding_does_not_show)
{
    for (size_t bytes : {1, 1000, 2 << 20}) {
        CUdeviceptr block = (CUdeviceptr)allocate_bytes(bytes), base, start;
        size_t size, range;
        CHECK(cuMemGetAddressRange(&base, &size, block + bytes - 1));
        CHECK(cuPointerGetAttribute(&start, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, block));
        CHECK(cuPointerGetAttribute(&range, CU_POINTER_ATTRIBUTE_RANGE_SIZE, block));
        EXPECT_EQUAL(block % 256, 0);
        SAME_AS_NATIVE(base - block);
        SAME_AS_NATIVE(start - block);
        SAME_AS_NATIVE(size);
        SAME_AS_NATIVE(range);
    }
}

STORE_KERNEL(store_freed) // FAULT use-after-free global write 4 offset=40 bytes=400

CASE(freed_and_replaced)
{
    int *old;
    CHECK(cudaMalloc(&old, 400)); // ALLOCATED
    store_freed<<<1, 1>>>(old, 10);
    CHECK(cudaFree(old)); // FREED
    int *replacement = allocate(100);
    store_freed<<<1, 1>>>(bad ? old : replacement, 10); // LAUNCHED
    finish();
    EXPECT_EQUAL(fetch(replacement + 10), bad ? 0 : STORED);
}

// The first launch leaves the allocation in whatever the checks cache.
CASE(freed_behind_a_loaded_pointer)
{
    int *block, *out = allocate(1);
    CHECK(cudaMalloc(&block, 64));
    CHECK(cudaMemset(block, 1, 64));
    int **holder = upload<int *>({block});
    auto read = [=] __device__ {
        const int *values = *holder;
        *out = values[3]; // FAULT use-after-free global read 4 offset=12 total=1
    };
    run_thread(read);
    if (bad)
        CHECK(cudaFree(block));
    run_thread(read);
    EXPECT_EQUAL(fetch(out), bad ? 0 : 0x01010101);
    if (!bad)
        CHECK(cudaFree(block));
}

// Far more than any quarantine holds, so addresses come back with other sizes.
CASE(addresses_are_reused)
{
    int **holder = allocate<int *>(1), *out = allocate(1);
    for (int round = 0; round < 40; round++) {
        int *block, count = (16 << 20) + scramble(round) % 1000;
        CHECK(cudaMalloc(&block, count * sizeof(int)));
        enqueue(0, [=] __device__ { *holder = block; });
        enqueue(0, [=] __device__ { *out += (*holder)[count - 1] = 1; });
        CHECK(cudaFree(block));
    }
    EXPECT_EQUAL(fetch(out), 40);
}

STORE_KERNEL(store_pitched) // FAULT out-of-bounds global write 4

CASE(pitched)
{
    int *rows;
    size_t pitch;
    CHECK(cudaMallocPitch(&rows, &pitch, 100, 5));
    SAME_AS_NATIVE(pitch);
    store_pitched<<<1, 1>>>(rows, bad ? 5 * pitch / 4 : pitch + 24);
    finish();
    EXPECT(bad || fetch(rows + pitch + 24) == STORED);
    CHECK(cudaFree(rows));
}

STORE_KERNEL(store_managed) // FAULT out-of-bounds,use-after-free global write 4 bytes=100

CASE(managed)
{
    int *values;
    CHECK(cudaMallocManaged(&values, 100));
    values[24] = 0;
    store_managed<<<1, 1>>>(values, 24 + bad);
    finish();
    EXPECT_EQUAL(values[24], bad ? 0 : STORED);
    CHECK(cudaFree(values));
    store_managed<<<1, 1>>>(bad ? values : allocate(1), 0);
    finish();
}

STORE_KERNEL(store_pinned) // FAULT out-of-bounds,use-after-free global write 4 bytes=100

CASE(pinned)
{
    int *values;
    CHECK(cudaMallocHost(&values, 100));
    values[24] = 0;
    store_pinned<<<1, 1>>>(values, 24 + bad);
    finish();
    EXPECT_EQUAL(values[24], bad ? 0 : STORED);
    CHECK(cudaFreeHost(values));
    store_pinned<<<1, 1>>>(bad ? values : allocate(1), 0);
    finish();
}

STORE_KERNEL(store_registered) // FAULT out-of-bounds global write 4 offset=100 bytes=100

CASE(registered)
{
    alignas(4096) static int page[1024];
    int pageable, *values;
    CHECK(cudaDeviceGetAttribute(&pageable, cudaDevAttrPageableMemoryAccess, 0));
    CHECK(cudaHostRegister(page, 100, cudaHostRegisterMapped));
    CHECK(cudaHostGetDevicePointer(&values, page, 0));
    // Where the GPU may use any host memory, the rest of the page is valid, so an allocation stands in for it.
    store_registered<<<1, 1>>>(bad && pageable ? allocate(25) : values, 24 + bad);
    finish();
    EXPECT_EQUAL(page[24], bad ? 0 : STORED);
    CHECK(cudaHostUnregister(page));
}

STORE_KERNEL(store_pooled) // FAULT out-of-bounds global write 4 offset=512 bytes=512

CASE(stream_ordered_pool)
{
    Stream stream;
    cudaMemPoolProps properties = {};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    cudaMemPool_t pool;
    CHECK(cudaMemPoolCreate(&pool, &properties));
    int *first, *second;
    CHECK(cudaMallocFromPoolAsync(&first, 512, pool, stream)); // ALLOCATED
    CHECK(cudaMallocFromPoolAsync(&second, 512, pool, stream));
    CHECK(cudaMemsetAsync(second, 0, 512, stream));
    store_pooled<<<1, 1, 0, stream>>>(first, 127 + bad);
    finish();
    EXPECT_EQUAL(fetch(second), 0);
    CHECK(cudaFreeAsync(first, stream));
    CHECK(cudaFreeAsync(second, stream));
    finish();
    CHECK(cudaMemPoolDestroy(pool));
}

STORE_KERNEL(store_around_async_free) // FAULT use-after-free global write 4 total=1 offset=8

// When the first store runs, the host has long since freed the block and allocated another.
CASE(freed_while_its_kernel_is_queued)
{
    Stream stream;
    int *block, *next, *out = allocate(1);
    load_now(store_around_async_free);
    CHECK(cudaMallocAsync(&block, 4000, stream));
    Gate gate(stream);
    store_around_async_free<<<1, 1, 0, stream>>>(block, 999);
    CHECK(cudaMemcpyAsync(out, block + 999, sizeof(int), cudaMemcpyDeviceToDevice, stream));
    CHECK(cudaFreeAsync(block, stream)); // FREED
    if (bad)
        store_around_async_free<<<1, 1, 0, stream>>>(block, 2);
    CHECK(cudaMallocAsync(&next, 100, stream));
    store_around_async_free<<<1, 1, 0, stream>>>(next, 24);
    CHECK(cudaFreeAsync(next, stream));
    gate.open();
    finish();
    EXPECT_EQUAL(fetch(out), STORED);
}

static CUmemGenericAllocationHandle exported_and_imported(CUmemGenericAllocationHandle handle)
{
    int file;
    CHECK(cuMemExportToShareableHandle(&file, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
    CHECK(cuMemRelease(handle));
    CHECK(cuMemImportFromShareableHandle(&handle, (void *)(intptr_t)file, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
    close(file);
    return handle;
}

// Two physical chunks in a row, in a reservation with room for three. The second comes through a file descriptor, as
// if from another process.
struct Mapping {
    CUdeviceptr base;
    size_t chunk;

    Mapping()
    {
        CHECK(cudaSetDevice(0));
        CUmemAllocationProp properties = {};
        properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
        properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
        properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
        CHECK(cuMemGetAllocationGranularity(&chunk, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
        CHECK(cuMemAddressReserve(&base, 3 * chunk, 0, 0, 0));
        for (int i = 0; i < 2; i++) {
            CUmemGenericAllocationHandle handle;
            CHECK(cuMemCreate(&handle, chunk, &properties, 0));
            if (i == 1)
                handle = exported_and_imported(handle);
            CHECK(cuMemMap(base + i * chunk, chunk, 0, handle, 0));
            CHECK(cuMemRelease(handle));
        }
        CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
        CHECK(cuMemSetAccess(base, 2 * chunk, &access, 1));
    }
    ~Mapping()
    {
        cuMemUnmap(base, 2 * chunk);
        cuMemAddressFree(base, 3 * chunk);
    }
};

STORE_KERNEL(store_mapped) // FAULT out-of-bounds global write 4

CASE(virtual_memory_mapping, fatal)
{
    Mapping mapping;
    int *values = (int *)mapping.base, count = 2 * mapping.chunk / sizeof(int);
    run_grid(count / 256, 256, 0, [=] __device__ { values[thread_index()] = thread_index(); });
    std::vector<int> stored = download(values, count);
    EXPECT_EQUAL(stored[count / 2] + stored[count - 1], count / 2 + count - 1);
    store_mapped<<<1, 1>>>(values, count - 1 + bad);
    EXPECT(cudaDeviceSynchronize() == cudaSuccess || bad);
}

__device__ int counters[10], after_counters[10];
__managed__ short tallies[7];

CASE(variables)
{
    run_thread([=] __device__ {
        after_counters[unknown_zero()] = 1;
        counters[9 + bad] = 2; // FAULT out-of-bounds global write 4 offset=40 bytes=40 name=counters
        tallies[6 + bad] = 3;  // FAULT out-of-bounds global write 2 offset=14 bytes=14 name=tallies
    });
    int last, next;
    size_t size;
    CHECK(cudaMemcpyFromSymbol(&last, counters, sizeof last, 9 * sizeof(int)));
    CHECK(cudaMemcpyFromSymbol(&next, after_counters, sizeof next));
    CHECK(cudaGetSymbolSize(&size, counters));
    EXPECT_EQUAL(last + tallies[6], bad ? 0 : 5);
    EXPECT_EQUAL(next, 1);
    EXPECT_EQUAL(size, sizeof counters);
}

__device__ int initialised[3] = {4, 5, 6};
__device__ int *into_initialised = initialised + 2;

CASE(variable_that_points_to_another)
{
    int *out = allocate(1);
    run_thread([=] __device__ { *out = *into_initialised * 1000 + "text"[unknown_zero() + 1]; });
    EXPECT_EQUAL(fetch(out), 6000 + 'e');
}

// An allocator that carves one cudaMalloc block up and describes the pieces through NVTX.
struct AnnotatedPool {
    nvtxDomainHandle_t domain = nvtxDomainCreateA("pool");
    nvtxMemHeapHandle_t heap;
    char *memory = allocate<char>(4096);

    AnnotatedPool()
    {
        nvtxMemVirtualRangeDesc_t range = {4096, memory};
        auto description = described<nvtxMemHeapDesc_t>();
        description.usage = NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR;
        description.type = NVTX_MEM_TYPE_VIRTUAL_ADDRESS;
        description.typeSpecificDescSize = sizeof range;
        description.typeSpecificDesc = &range;
        heap = nvtxMemHeapRegister(domain, &description);
    }
    ~AnnotatedPool()
    {
        nvtxMemHeapUnregister(domain, heap);
    }
    int *take(size_t offset, size_t bytes)
    {
        nvtxMemVirtualRangeDesc_t range = {bytes, memory + offset};
        auto batch = described<nvtxMemRegionsRegisterBatch_t>();
        batch.regionType = NVTX_MEM_TYPE_VIRTUAL_ADDRESS;
        batch.heap = heap;
        batch.regionCount = 1;
        batch.regionDescElementSize = sizeof range;
        batch.regionDescElements = &range;
        nvtxMemRegionsRegister(domain, &batch);
        return (int *)(memory + offset);
    }
    void give_back(int *piece)
    {
        nvtxMemRegionRef_t reference = {piece};
        auto batch = described<nvtxMemRegionsUnregisterBatch_t>();
        batch.refType = NVTX_MEM_REGION_REF_TYPE_POINTER;
        batch.refCount = 1;
        batch.refElementSize = sizeof reference;
        batch.refElements = &reference;
        nvtxMemRegionsUnregister(domain, &batch);
    }
    template <class T> static T described()
    {
        T value = {};
        value.extCompatID = NVTX_EXT_COMPATID_MEM;
        value.structSize = sizeof value;
        return value;
    }
};

STORE_KERNEL(store_in_piece) // FAULT out-of-bounds,use-after-free global write 4 bytes=100

CASE(nvtx_pool)
{
    AnnotatedPool pool;
    int *first = pool.take(0, 100), *second = pool.take(1024, 100);
    store_in_piece<<<1, 1>>>(first, 24 + bad);
    pool.give_back(first);
    store_in_piece<<<1, 1>>>(bad ? first : second, 0);
    finish();
    EXPECT_EQUAL(fetch(second), bad ? 0 : STORED);
    pool.give_back(second);
}

STORE_KERNEL(store_in_replayed_piece) // FAULT use-after-free global write 4 bytes=100

CASE(graph_replayed_after_its_piece_is_given_back)
{
    AnnotatedPool pool;
    int *used = pool.take(0, 100), *other = pool.take(1024, 100);
    Graph graph = {capture([&](cudaStream_t stream) { store_in_replayed_piece<<<1, 1, 0, stream>>>(used, 0); })};
    graph.launch();
    pool.give_back(bad ? used : other);
    graph.launch();
    pool.give_back(bad ? other : used);
}

CASE(running_kernel_is_handed_a_reused_piece)
{
    Stream stream;
    AnnotatedPool pool;
    int *volatile *mailbox, *piece = pool.take(0, 100);
    CHECK(cudaMallocHost((void **)&mailbox, sizeof *mailbox));
    *mailbox = nullptr;
    pool.give_back(piece);
    enqueue(stream, [=] __device__ {
        while (!*mailbox)
            __nanosleep(1000);
        (*mailbox)[24] = 5; // FAULT use-after-free global write 4 bytes=100
    });
    *mailbox = bad ? piece : pool.take(0, 100);
    finish();
    if (!bad) {
        EXPECT_EQUAL(fetch(piece + 24), 5);
        pool.give_back(piece);
    }
    CHECK(cudaFreeHost((void *)mailbox));
}

// Each lookup leaves the index's lines for these addresses in the GPU's caches.
CASE(running_kernel_is_handed_one_piece_after_another)
{
    const int count = 8;
    Stream stream;
    AnnotatedPool pool;
    int *volatile *mailbox, *pieces[count];
    CHECK(cudaMallocHost((void **)&mailbox, sizeof *mailbox));
    *mailbox = nullptr;
    enqueue(stream, [=] __device__ {
        for (int i = 0; i < count; i++) {
            while (!*mailbox)
                __nanosleep(1000);
            **mailbox = STORED;
            *mailbox = nullptr;
        }
    });
    for (int i = 0; i < count; i++) {
        *mailbox = pieces[i] = pool.take(128 * i, 100);
        while (*mailbox)
            std::this_thread::yield();
    }
    finish();
    for (int *piece : pieces) {
        EXPECT_EQUAL(fetch(piece), STORED);
        pool.give_back(piece);
    }
    CHECK(cudaFreeHost((void *)mailbox));
}

STORE_KERNEL(store_after_captures) // FAULT use-after-free global write 4 bytes=100

// During a capture, a piece that is given back would stay valid for the graph.
CASE(abandoned_captures, alone)
{
    CHECK(cudaStreamBeginCapture(*new Stream, cudaStreamCaptureModeRelaxed));
    CHECK(cudaDeviceReset());
    CHECK(cudaStreamBeginCapture(Stream(), cudaStreamCaptureModeRelaxed));
    std::thread([] { CHECK(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeThreadLocal)); }).join();

    AnnotatedPool pool;
    int *first = pool.take(0, 100), *second = pool.take(1024, 100);
    pool.give_back(first);
    store_after_captures<<<1, 1>>>(bad ? first : second, 0);
    finish();
    pool.give_back(second);
}

STORE_KERNEL(store_across_reset) // FAULT out-of-bounds global write 4 total=2

CASE(device_reset, alone)
{
    for (int count : {100, 50}) {
        int *values;
        CHECK(cudaMalloc(&values, count * sizeof(int)));
        store_across_reset<<<1, 1>>>(values, count - 1 + bad);
        finish();
        EXPECT(bad || fetch(values + count - 1) == STORED);
        CHECK(cudaDeviceReset());
    }
}

STORE_KERNEL(store_in_full_gpu) // FAULT out-of-bounds global write 4 total=3

// The quarantine must give way each time.
CASE(fill_95_percent_of_the_gpu, slow)
{
    size_t available, total;
    CHECK(cudaMemGetInfo(&available, &total));
    const size_t piece = 256 << 20;
    for (int round = 0; round < 3; round++) {
        std::vector<int *> blocks(total * 0.95 / piece);
        for (int *&block : blocks)
            CHECK(cudaMalloc(&block, piece));
        store_in_full_gpu<<<1, 1>>>(blocks.back(), piece / sizeof(int) - 1 + bad);
        for (int *block : blocks)
            CHECK(cudaFree(block));
    }
}
