/* The bytes that a tensor copy touches. NVIDIA does not document a tensor map's layout: this is what the driver's
 * cuTensorMapEncode functions were seen to write for sm_90. */
#pragma once

#include <stdbool.h>

#include "gmemcheck/blocks.h"

enum { GMC_TENSOR_MAP_ALIGNMENT = 64, GMC_TENSOR_MAX_RANK = 5 };

struct gmc_tensor_map {
    uint64_t base;
    uint32_t format;                    /* bit 0: im2col; 4-6: rank - 1; 7-10: element type; 11-12: interleave */
    uint32_t strides[4];                /* of dimensions 1 to 4, in units of 16 bytes */
    uint32_t stride_tops;               /* four more bits of each */
    uint32_t last[GMC_TENSOR_MAX_RANK]; /* each dimension's size - 1 */
    uint32_t steps;  /* 3 bits for each dimension's element stride - 1; the top byte is the box's width - 1 */
    uint32_t box;    /* a byte for each other dimension of the box, - 1 */
    uint32_t pixels; /* in an im2col box, - 1 */
};

/* Volatile, since a kernel may edit a map. */
typedef const volatile struct gmc_tensor_map *gmc_tensor;

GMC_INLINE unsigned gmc_tensor_rank(gmc_tensor map)
{
    unsigned rank = (map->format >> 4 & 7) + 1;
    return rank < GMC_TENSOR_MAX_RANK ? rank : (unsigned)GMC_TENSOR_MAX_RANK;
}

GMC_INLINE bool gmc_tensor_is_tiled(gmc_tensor map)
{
    return !(map->format & 0x1801);
}

GMC_INLINE uint32_t gmc_tensor_element_bytes(gmc_tensor map)
{
    const uint64_t by_type = 0x28442884421; /* u8 u16 u32 s32 u64 s64 f16 f32 f32-ftz f64 bf16, a nibble each */
    return by_type >> 4 * (map->format >> 7 & 15) & 15;
}

GMC_INLINE uint64_t gmc_tensor_stride(gmc_tensor map, unsigned dimension)
{
    if (!dimension)
        return gmc_tensor_element_bytes(map);
    uint64_t top = map->stride_tops >> 4 * (dimension - 1) & 15;
    return (top << 32 | map->strides[dimension - 1]) << 4;
}

GMC_INLINE uint32_t gmc_tensor_step(gmc_tensor map, unsigned dimension)
{
    return dimension ? (map->steps >> 3 * dimension & 7) + 1 : 1;
}

/* How many elements of a dimension the box takes. */
GMC_INLINE uint32_t gmc_tensor_box_elements(gmc_tensor map, unsigned dimension)
{
    uint32_t last = dimension ? map->box >> 8 * (dimension - 1) & 255 : map->steps >> 24;
#ifdef __CUDA_ARCH__ /* where integer division would call a library routine */
    return (uint32_t)__fdividef(last + 0.5F, gmc_tensor_step(map, dimension)) + 1;
#else
    return last / gmc_tensor_step(map, dimension) + 1;
#endif
}

/* What the box takes up in shared memory. */
GMC_INLINE uint64_t gmc_tensor_box_bytes(gmc_tensor map)
{
    uint64_t bytes = (uint64_t)gmc_tensor_element_bytes(map) * gmc_tensor_box_elements(map, 0);
    if (map->format & 1)
        return bytes * (map->pixels + 1ULL);
    for (unsigned i = 1, rank = gmc_tensor_rank(map); i < rank; i++)
        bytes *= gmc_tensor_box_elements(map, i);
    return bytes;
}

/* The bytes from the map's base to the end of its last element. */
GMC_INLINE uint64_t gmc_tensor_bytes(gmc_tensor map)
{
    uint64_t bytes = gmc_tensor_element_bytes(map);
    for (unsigned i = 0, rank = gmc_tensor_rank(map); i < rank; i++)
        bytes += map->last[i] * gmc_tensor_stride(map, i);
    return bytes;
}

/* The map's box fits at shared offsets below this. */
GMC_INLINE uint32_t gmc_tensor_box_limit(gmc_tensor map, uint32_t shared_start, uint32_t shared_size)
{
    uint64_t box = gmc_tensor_box_bytes(map);
    return box <= shared_size ? shared_start + shared_size - (uint32_t)box + 1 : 0;
}
