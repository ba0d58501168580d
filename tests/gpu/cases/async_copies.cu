// cp.async, matrix loads and stores, bulk copies and tensor maps. A dropped copy must still complete its barrier.
#include "copies.h"

template <class T> static void check_copy_of(int bad)
{
    const int words = sizeof(T) / sizeof(int);
    int *in = counting(32 * words), *out = allocate(1);
    run_grid(1, 32, 32 * sizeof(T), [=] __device__ {
        T *to = (T *)aligned_shared() + threadIdx.x, *from = (T *)in + threadIdx.x + bad;
        copy_async<sizeof(T)>(to, from); // FAULT out-of-bounds global read 4,8,16 thread=31
        copies_wait();
        *out = aligned_shared()[(32 - bad) * words - 1];
    });
    EXPECT_EQUAL(fetch(out), 32 * words);
}

CASE(cp_async_source)
{
    check_copy_of<int>(bad);
    check_copy_of<int2>(bad);
    check_copy_of<int4>(bad);
}

CASE(cp_async_destination)
{
    int *values = counting(128), *out = allocate(1);
    run_grid(1, 32, 512, [=] __device__ {
        int *tile = aligned_shared(), t = threadIdx.x;
        copy_async<16>(tile + 4 * (t + bad), values + 4 * t); // FAULT out-of-bounds shared write 16 thread=31
        copies_wait();
        *out = tile[127];
    });
    EXPECT_EQUAL(fetch(out), 128 - 4 * bad);
}

// Only the bytes that are really read need to be valid: here five, and none for the last lanes.
CASE(cp_async_zero_fill)
{
    uint8_t *bytes = counting<uint8_t>(21), *out = allocate<uint8_t>(64);
    run_grid(1, 4, 64, [=] __device__ {
        uint8_t *tile = (uint8_t *)aligned_shared();
        int t = threadIdx.x, count = max(0, min(16, 21 + bad - 16 * t));
        const uint8_t *from = t == 3 ? nullptr : bytes + 16 * t;
        copy_async_part(tile + 16 * t, from, count); // FAULT out-of-bounds global read - thread=1
        copies_wait();
        ((int4 *)out)[t] = ((int4 *)tile)[t];
    });
    EXPECT_EQUAL(fetch(out + 15), 16);
    EXPECT(bad || download(out + 20, 2) == (std::vector<uint8_t>{21, 0}));
    EXPECT_EQUAL(fetch(out + 63), 0);
}

CASE(ldmatrix)
{
    int *out = allocate(64);
    run_grid(1, 32, 512, [=] __device__ {
        int *tile = filled_shared(128), lane = threadIdx.x;
        int row = lane + (bad && lane == 31), single_row = lane < 8 ? lane : 1000; // lanes from 8 on give no address
        out[lane] = load_matrix(tile + 4 * single_row);
        int4 four = load_four_matrices(tile + 4 * row); // FAULT out-of-bounds shared read 16 thread=31
        out[32 + lane] = four.x + four.w;
    });
    EXPECT_EQUAL(fetch(out + 31), 101 + 31);
    EXPECT(bad || fetch(out + 63) == 101 + 31 + 101 + 127);
}

CASE(stmatrix)
{
    int *out = allocate(1);
    run_grid(1, 32, 256, [=] __device__ {
        int *tile = filled_shared(64), lane = threadIdx.x, row = lane + (bad && lane == 15);
        store_two_matrices(tile + 4 * row, lane, 1000 + lane); // FAULT out-of-bounds shared write 16 thread=15
        __syncthreads();
        *out = tile[63];
    });
    EXPECT_EQUAL(fetch(out), bad ? 101 + 63 : 1031);
}

CASE(bulk_load_source)
{
    int *values = counting(64 - 4 * bad), *out = allocate(1);
    run_grid(1, 1, 256, [=] __device__ {
        unsigned barrier = barrier_for_bytes(256);
        bulk_load(aligned_shared(), values, 256, barrier); // FAULT out-of-bounds global read 256
        barrier_wait(barrier);
        *out = aligned_shared()[63];
    });
    EXPECT(bad || fetch(out) == 64);
}

CASE(bulk_load_destination)
{
    int *values = counting(64), *out = allocate(1);
    run_grid(1, 1, 256, [=] __device__ {
        unsigned barrier = barrier_for_bytes(256);
        bulk_load(aligned_shared() + 4 * bad, values, 256, barrier); // FAULT out-of-bounds shared write 256
        barrier_wait(barrier);
        *out = aligned_shared()[63];
    });
    EXPECT(bad || fetch(out) == 64);
}

CASE(bulk_store_and_reduce)
{
    int *values = allocate(64);
    run_grid(1, 1, 256, [=] __device__ {
        int *tile = filled_shared(64);
        bulk_store(values + 4 * bad, tile, 256); // FAULT out-of-bounds global write 256
        bulk_stores_wait();
        bulk_add(values + 4 * bad, tile, 256); // FAULT out-of-bounds global - 256
        bulk_stores_wait();
        bulk_store(values, tile + 48 + 4 * bad, 64); // FAULT out-of-bounds shared read 64
        bulk_stores_wait();
    });
    EXPECT_EQUAL(fetch(values + 15), bad ? 0 : 101 + 63);
    EXPECT_EQUAL(fetch(values + 63), bad ? 0 : 2 * (101 + 63));
}

// The first copy puts the block in the cache, so the second is judged inline.
CASE(bulk_store_through_a_loaded_pointer)
{
    int *values = allocate(60), **table = upload(std::vector{values});
    run_grid(1, 1, 256, [=] __device__ {
        int *tile = filled_shared(64);
#pragma unroll 1
        for (int bytes = 16; bytes <= 240 + 16 * bad; bytes += 224 + 16 * bad) {
            bulk_store(*(int *volatile *)table, tile, bytes); // FAULT out-of-bounds global write 256
            bulk_stores_wait();
        }
    });
    EXPECT_EQUAL(fetch(values + 59), bad ? 0 : 101 + 59);
}

constexpr int COLUMNS = 32, BOX = 8, BOX_BYTES = BOX * BOX * sizeof(int);

static CUtensorMap map_of(int *matrix, int rows)
{
    CUtensorMap map;
    cuuint64_t sizes[] = {COLUMNS, cuuint64_t(rows)}, row_bytes = COLUMNS * sizeof(int);
    cuuint32_t box[] = {BOX, BOX}, steps[] = {1, 1};
    CHECK(cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, matrix, sizes, &row_bytes, box, steps,
                                 CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE,
                                 CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
    return map;
}

// Gives the box's first and last elements.
__global__ void load_box(const __grid_constant__ CUtensorMap map, int x, int y, int2 *out)
{
    unsigned barrier = barrier_for_bytes(BOX_BYTES);
    tile_load(aligned_shared(), &map, x, y, barrier); // FAULT out-of-bounds global read - total=1
    barrier_wait(barrier);
    *out = {aligned_shared()[0], aligned_shared()[BOX * BOX - 1]};
}

CASE(tensor_load)
{
    int *matrix = counting(12 * COLUMNS);
    int2 *out = allocate<int2>(4);
    load_box<<<1, 1, BOX_BYTES>>>(map_of(matrix, 12), 28, 8, out);             // clipped at the far corner
    load_box<<<1, 1, BOX_BYTES>>>(map_of(matrix, 12), -4, -4, out + 1);        // and at the near one
    load_box<<<1, 1, BOX_BYTES>>>(map_of(matrix, 12), 0, 100, out + 2);        // wholly outside
    load_box<<<1, 1, BOX_BYTES>>>(map_of(matrix, 1000), 24, 4 + bad, out + 3); // an oversized map is no error yet
    finish();
    std::vector<int> expected = {8 * COLUMNS + 29, 0, 0, 3 * COLUMNS + 4, 0, 0};
    EXPECT(download((int *)out, 6) == expected);
    EXPECT(bad || fetch(out + 3).y == 12 * COLUMNS);
}

CASE(tensor_load_destination)
{
    int *out = allocate(1);
    const CUtensorMap *map = upload<CUtensorMap>({map_of(counting(BOX * COLUMNS), BOX)});
    run_grid(1, 1, BOX_BYTES, [=] __device__ {
        unsigned barrier = barrier_for_bytes(BOX_BYTES);
        tile_load(aligned_shared() + 32 * bad, map, 24, 0, barrier); // FAULT out-of-bounds shared write -
        barrier_wait(barrier);
        *out = aligned_shared()[BOX * BOX - 1];
    });
    EXPECT(bad || fetch(out) == BOX * COLUMNS);
}

CASE(tensor_store)
{
    int *matrix = allocate(12 * COLUMNS);
    const CUtensorMap *map = upload<CUtensorMap>({map_of(matrix, 12 + bad)});
    run_grid(1, 1, BOX_BYTES, [=] __device__ {
        int *tile = filled_shared(BOX * BOX);
        tile_store(map, 24, 8, tile); // FAULT out-of-bounds global write -
        bulk_stores_wait();
    });
    EXPECT_EQUAL(fetch(matrix + 12 * COLUMNS - 1), bad ? 0 : 101 + 4 * BOX - 1);
}

#if CUDA_VERSION >= 12030
CASE(tensor_map_edited_on_the_device)
{
    int *other = counting((BOX - bad) * COLUMNS), *out = allocate(1);
    CUtensorMap *map = upload<CUtensorMap>({map_of(allocate(BOX * COLUMNS), BOX)});
    run_grid(1, 1, BOX_BYTES, [=] __device__ {
        asm volatile("tensormap.replace.tile.global_address.global.b1024.b64 [%0], %1;" ::"l"(map), "l"(other));
        asm volatile("fence.proxy.tensormap::generic.release.gpu;" ::: "memory");
        asm volatile("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" ::"l"(map) : "memory");
        unsigned barrier = barrier_for_bytes(BOX_BYTES);
        tile_load(aligned_shared(), map, 24, 0, barrier); // FAULT out-of-bounds global read -
        barrier_wait(barrier);
        *out = aligned_shared()[BOX * BOX - 1];
    });
    EXPECT(bad || fetch(out) == BOX * COLUMNS);
}
#endif
