// One-line wrappers of the PTX for asynchronous copies and matrix moves.
#pragma once

#include "hopper.h"

#include <cuda.h>

template <int BYTES> DEVICE_INLINE void copy_async(void *to, const void *from)
{
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(shared_address(to)), "l"(from), "n"(BYTES));
}

// Reads `bytes`, and fills the rest of the 16 with zeros.
DEVICE_INLINE void copy_async_part(void *to, const void *from, int bytes)
{
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from), "r"(bytes));
}

DEVICE_INLINE void copies_wait()
{
    asm volatile("cp.async.wait_all;" ::: "memory");
    __syncthreads();
}

DEVICE_INLINE int load_matrix(const void *row)
{
    int value;
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(value) : "r"(shared_address(row)));
    return value;
}

DEVICE_INLINE int4 load_four_matrices(const void *row)
{
    int4 v;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "r"(shared_address(row)));
    return v;
}

DEVICE_INLINE void store_two_matrices(void *row, int first, int second)
{
    asm volatile("stmatrix.sync.aligned.m8n8.x2.shared.b16 [%0], {%1, %2};" ::"r"(shared_address(row)), "r"(first),
                 "r"(second)
                 : "memory");
}

DEVICE_INLINE void store_async(unsigned to, int value, unsigned barrier)
{
    asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];" ::"r"(to), "r"(value),
                 "r"(barrier)
                 : "memory");
}

DEVICE_INLINE void add_async(unsigned to, int value, unsigned barrier)
{
    asm volatile("red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.u32 [%0], %1, [%2];"
                 :
                 : "r"(to), "r"(value), "r"(barrier)
                 : "memory");
}

DEVICE_INLINE void bulk_load(void *to, const void *from, int bytes, unsigned barrier)
{
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                 :
                 : "r"(shared_address(to)), "l"(from), "r"(bytes), "r"(barrier)
                 : "memory");
}

DEVICE_INLINE void bulk_store(void *to, const void *from, int bytes)
{
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;"
                 :
                 : "l"(to), "r"(shared_address(from)), "r"(bytes)
                 : "memory");
}

DEVICE_INLINE void bulk_add(int *to, const int *from, int bytes)
{
    asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.s32 [%0], [%1], %2;"
                 :
                 : "l"(to), "r"(shared_address(from)), "r"(bytes)
                 : "memory");
}

DEVICE_INLINE void tile_load(void *to, const CUtensorMap *map, int x, int y, unsigned barrier)
{
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
        :
        : "r"(shared_address(to)), "l"(map), "r"(x), "r"(y), "r"(barrier)
        : "memory");
}

DEVICE_INLINE void tile_store(const CUtensorMap *map, int x, int y, const void *from)
{
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
                 :
                 : "l"(map), "r"(x), "r"(y), "r"(shared_address(from))
                 : "memory");
}
