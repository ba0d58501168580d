/* Blocks that the driver allocates. The caller holds no lock. */
#pragma once

#include "preload/call.h"
#include "preload/registry.h"

struct allocation {
    uint64_t padded_size; /* to ask the driver for */
    struct block model;
    CUstream stream; /* of a stream-ordered one, as call_stream returns it */
};

/* `row` is the pitch of an array, or 0. */
struct allocation allocation_begin(struct call *call, enum gmc_block_kind kind, uint64_t size, uint64_t row);
/* Registers the block at `*address` if the driver's call succeeded. */
CUresult allocation_end(struct allocation *allocation, const CUdeviceptr *address, CUresult result);

/* Given the size that the driver reports for the block at an address, returns the one that the program asked for. */
uint64_t allocation_own_size(uint64_t address, uint64_t size);
