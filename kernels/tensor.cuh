/* Tensor copies. */
#pragma once

#include "cache.cuh"
#include "gmemcheck/tensor_map.h"

/* From the first to the last byte of the box, clipped to the map; empty if it lies outside. An im2col or interleaved
 * box counts as all of the image that it starts in. */
DEVICE range box_extent(const call &c, gmc_tensor map)
{
    bool tiled = gmc_tensor_is_tiled(map);
    range extent = {map->base, map->base + gmc_tensor_element_bytes(map)};
#pragma unroll 1
    for (unsigned i = 0, rank = gmc_tensor_rank(map); i < rank; i++) {
        int64_t first = 0, last = map->last[i];
        if (tiled || i + 1 == rank) {
            int32_t at = operand(c, GMC_OPERAND_COORDINATES + i);
            uint32_t reach = tiled ? (gmc_tensor_box_elements(map, i) - 1) * gmc_tensor_step(map, i) : 0;
            first = max(at, 0);
            last = min(last, (int64_t)at + reach);
        }
        if (first > last)
            return {};
        extent.start += first * gmc_tensor_stride(map, i);
        extent.end += last * gmc_tensor_stride(map, i);
    }
    return extent;
}

DEVICE uint4 *tensor_entry(const call &c, uint64_t address)
{
    uint32_t index = (uint32_t)(address >> GMC_TENSOR_SHIFT) + LAUNCH(c, salt);
    return (uint4 *)&global_pointer<gmc_state>(LAUNCH(c, state))->tensors[index % GMC_TENSOR_ENTRIES];
}

/* Lets the fast path pass this map for the rest of the launch, or until it is announced as edited. A graph node runs
 * again under the same number, by when the map may have changed. */
DEVICE void trust_tensor_map(const call &c, uint64_t address)
{
    uint32_t low = LAUNCH(c, shared_start);
    uint32_t high = gmc_tensor_box_limit(global_pointer<gmc_tensor_map>(address), low, LAUNCH(c, shared_size));
    if (!(LAUNCH(c, flags) & GMC_LAUNCH_GRAPH))
        *tensor_entry(c, address) = make_uint4(low, high, address, LAUNCH(c, number));
}

DEVICE void distrust_tensor_map(const call &c, uint64_t address)
{
    *tensor_entry(c, address) = {};
}
