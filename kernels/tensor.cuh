/* The bytes that a tensor copy touches. NVIDIA does not document a tensor map's layout: this is what the driver's
 * cuTensorMapEncode functions were seen to write for sm_90. */
#pragma once

#include "cache.cuh"

struct tensor_map {
    uint64_t base;
    uint32_t format;      /* bit 0: im2col; 7-10: element type; 11-12: interleave */
    uint32_t strides[4];  /* of dimensions 1 to 4, in units of 16 bytes */
    uint32_t stride_tops; /* four more bits of each */
    uint32_t last[5];     /* each dimension's size - 1 */
    uint32_t steps;       /* 3 bits for each dimension's element stride - 1; the top byte is the box's width - 1 */
    uint32_t box;         /* a byte for each other dimension of the box, - 1 */
    uint32_t pixels;      /* in an im2col box, - 1 */
};

DEVICE uint32_t read(const uint32_t &field)
{
    return __ldcg(&field);
}

DEVICE bool is_tiled(const tensor_map *map)
{
    return !(read(map->format) & 0x1801);
}

DEVICE uint32_t element_bytes(const tensor_map *map)
{
    const uint64_t by_type = 0x28442884421; /* u8 u16 u32 s32 u64 s64 f16 f32 f32-ftz f64 bf16, a nibble each */
    return by_type >> 4 * (read(map->format) >> 7 & 15) & 15;
}

DEVICE uint64_t stride(const tensor_map *map, unsigned dimension)
{
    if (!dimension)
        return element_bytes(map);
    uint64_t top = read(map->stride_tops) >> 4 * (dimension - 1) & 15;
    return (top << 32 | read(map->strides[dimension - 1])) << 4;
}

DEVICE uint32_t box_size(const tensor_map *map, unsigned dimension)
{
    return (dimension ? read(map->box) >> 8 * (dimension - 1) & 255 : read(map->steps) >> 24) + 1;
}

DEVICE uint32_t step(const tensor_map *map, unsigned dimension)
{
    return dimension ? (read(map->steps) >> 3 * dimension & 7) + 1 : 1;
}

/* How many elements of a dimension the box takes. Integer division would call a library routine. */
DEVICE uint32_t box_elements(const tensor_map *map, unsigned dimension)
{
    return __fdividef(box_size(map, dimension) - 0.5f, step(map, dimension)) + 1;
}

/* What the box takes up in shared memory. */
DEVICE uint32_t box_bytes(const tensor_map *map, unsigned rank)
{
    uint32_t bytes = element_bytes(map) * box_size(map, 0);
    if (read(map->format) & 1)
        return bytes * (read(map->pixels) + 1);
#pragma unroll 1
    for (unsigned i = 1; i < rank; i++)
        bytes *= box_elements(map, i);
    return bytes;
}

/* From the first to the last byte of the box, clipped to the map; empty if it lies outside. With `whole`, all that the
 * map describes. An im2col or interleaved box counts as all of the image that it starts in. */
DEVICE range tensor_extent(const call &c, const tensor_map *map, unsigned rank, bool whole)
{
    uint64_t base = __ldcg(&map->base);
    range extent = {base, base + element_bytes(map)};
#pragma unroll 1
    for (unsigned i = 0; i < rank; i++) {
        int64_t first = 0, last = read(map->last[i]);
        if (!whole && (is_tiled(map) || i + 1 == rank)) {
            int32_t at = load_local(FRAME_AT(c, operands) + 4 * (GMC_OPERAND_COORDINATES + i));
            uint32_t reach = is_tiled(map) ? (box_elements(map, i) - 1) * step(map, i) : 0;
            first = max(at, 0);
            last = min(last, (int64_t)at + reach);
        }
        if (first > last)
            return {};
        extent.start += first * stride(map, i);
        extent.end += last * stride(map, i);
    }
    return extent;
}

/* Lets the fast path pass this map for the rest of the launch. A graph node runs again under the same number, by when
 * a map in global memory may have changed. */
DEVICE void trust_tensor_map(const call &c, uint64_t address, uint32_t box)
{
    bool in_params = address - bank0<uint64_t>(BANK_PARAMS_ADDRESS) < c.launch - BANK_PARAMS;
    if (LAUNCH(c, flags) & GMC_LAUNCH_GRAPH && !in_params)
        return;
    gmc_state *state = global_pointer<gmc_state>(LAUNCH(c, state));
    uint32_t index = (uint32_t)(address >> GMC_TENSOR_SHIFT) + LAUNCH(c, salt);
    uint32_t low = LAUNCH(c, shared_start);
    *(uint4 *)&state->tensors[index % GMC_TENSOR_ENTRIES] =
        make_uint4(low, low + LAUNCH(c, shared_size) - box, address, LAUNCH(c, number));
}
