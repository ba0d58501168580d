#include "preload/allocations.h"

#include <sys/param.h>
#include <unistd.h>

#include "base/memory.h"
#include "preload/capture.h"
#include "preload/context.h"
#include "preload/journal.h"
#include "preload/order.h"
#include "preload/padding.h"
#include "preload/torch.h"

/* The context is prepared first, so that memory of ours lies before the program's first block. */
static struct allocation unpadded(struct call *call, enum gmc_block_kind kind, uint64_t size)
{
    struct allocation allocation = {.padded_size = size, .model.context = context_current()};
    allocation.model.record = (struct gmc_block){.kind = kind, .size = size, .alloc_stack = call_stack(call)};
    return allocation;
}

struct allocation allocation_begin(struct call *call, enum gmc_block_kind kind, uint64_t size, uint64_t row)
{
    struct allocation allocation = unpadded(call, kind, size);
    allocation.model.leakable = true;
    if (kind == GMC_BLOCK_STREAM_ORDERED)
        allocation.model.context = NULL; /* pools belong to the device */
    if (call->frugal || torch_is_allocating())
        return allocation;
    HOLD(LOCK_STATE);
    struct padded padded = padding_for_allocation(kind, size, row);
    allocation.padded_size = padded.size;
    allocation.model.cost = padded.cost;
    return allocation;
}

CUresult allocation_end(struct allocation *allocation, const CUdeviceptr *address, CUresult result)
{
    struct block *model = &allocation->model;
    if (result || !model->record.size)
        return result;
    model->start = *address;
    model->end = *address + allocation->padded_size;
    model->leakable &= !model->captured;
    model->record.stream = order_stream_tag(allocation->stream);
    JOURNAL_COUNT(allocations, 1);
    HOLD(LOCK_STATE);
    struct block *block = registry_add(LAYER_DRIVER, model);
    if (allocation->stream && !block->captured)
        order_allocated(block, allocation->stream);
    return result;
}

uint64_t allocation_own_size(uint64_t address, uint64_t size)
{
    HOLD(LOCK_STATE);
    const struct block *block = registry_find(LAYER_DRIVER, address) ?: registry_find(LAYER_CAPTURED, address);
    return block_is_live(block) && block->end - block->start == size ? block->record.size : size;
}

CUresult on_alloc(struct call *call, CUdeviceptr *ret, size_t size)
{
    struct allocation allocation = allocation_begin(call, GMC_BLOCK_DEVICE, size, 0);
    return allocation_end(&allocation, ret, FORWARD(cuMemAlloc_v2)(ret, allocation.padded_size));
}

/* The driver chooses the pitch, so the padding is whole rows. */
CUresult on_alloc_pitch(struct call *call, CUdeviceptr *ret, size_t *ret_pitch, size_t width, size_t height,
                        unsigned element_size)
{
    enum { USUAL_PITCH_STEP = 512 };
    size_t pitch = ROUND_UP(width, USUAL_PITCH_STEP), size = 0;
    if (__builtin_mul_overflow(pitch, height, &size) || !size)
        return FORWARD(cuMemAllocPitch_v2)(ret, ret_pitch, width, height, element_size);
    struct allocation allocation = allocation_begin(call, GMC_BLOCK_DEVICE, size, pitch);
    size_t rows = MAX(allocation.padded_size / pitch, height + (allocation.padded_size > size));
    CUresult result = FORWARD(cuMemAllocPitch_v2)(ret, ret_pitch, width, rows, element_size);
    if (!result) {
        allocation.model.record.size = *ret_pitch * height;
        allocation.padded_size = *ret_pitch * rows;
    }
    return allocation_end(&allocation, ret, result);
}

CUresult on_alloc_managed(struct call *call, CUdeviceptr *ret, size_t size, unsigned flags)
{
    struct allocation allocation = allocation_begin(call, GMC_BLOCK_MANAGED, size, 0);
    return allocation_end(&allocation, ret, FORWARD(cuMemAllocManaged)(ret, allocation.padded_size, flags));
}

static bool is_whole_managed_block(CUdeviceptr address, size_t size)
{
    HOLD(LOCK_STATE);
    const struct block *block = registry_find(LAYER_DRIVER, address);
    return block_is_live(block) && block->start == address && block->record.size == size &&
           (block->record.kind == GMC_BLOCK_MANAGED || block->record.kind == GMC_BLOCK_VARIABLE);
}

/* The driver takes only a block's whole size, in which it counts the padding, or 0 for the same. */
CUresult on_attach_managed(struct call *call, CUstream stream, CUdeviceptr address, size_t size, unsigned flags)
{
    return FORWARD(cuStreamAttachMemAsync)(stream, address, is_whole_managed_block(address, size) ? 0 : size, flags);
}

static CUresult end_pinned(struct allocation *allocation, void *const *address, CUresult result)
{
    CUdeviceptr start = result ? 0 : (uintptr_t)*address;
    return allocation_end(allocation, &start, result);
}

CUresult on_alloc_host(struct call *call, void **ret, size_t size)
{
    struct allocation allocation = allocation_begin(call, GMC_BLOCK_PINNED, size, 0);
    return end_pinned(&allocation, ret, FORWARD(cuMemAllocHost_v2)(ret, allocation.padded_size));
}

CUresult on_host_alloc(struct call *call, void **ret, size_t size, unsigned flags)
{
    struct allocation allocation = allocation_begin(call, GMC_BLOCK_PINNED, size, 0);
    return end_pinned(&allocation, ret, FORWARD(cuMemHostAlloc)(ret, allocation.padded_size, flags));
}

static struct allocation begin_in_stream(struct call *call, size_t size, CUstream stream)
{
    struct allocation allocation = allocation_begin(call, GMC_BLOCK_STREAM_ORDERED, size, 0);
    allocation.stream = call_stream(call, stream);
    allocation.model.captured = capture_includes(allocation.stream);
    return allocation;
}

CUresult on_alloc_async(struct call *call, CUdeviceptr *ret, size_t size, CUstream stream)
{
    struct allocation allocation = begin_in_stream(call, size, stream);
    return allocation_end(&allocation, ret, FORWARD(cuMemAllocAsync)(ret, allocation.padded_size, stream));
}

CUresult on_alloc_from_pool(struct call *call, CUdeviceptr *ret, size_t size, CUmemoryPool pool, CUstream stream)
{
    struct allocation allocation = begin_in_stream(call, size, stream);
    return allocation_end(&allocation, ret,
                          FORWARD(cuMemAllocFromPoolAsync)(ret, allocation.padded_size, pool, stream));
}

/* The GPU can reach the whole of each page, though only the range is the program's to use. */
CUresult on_host_register(struct call *call, void *address, size_t size, unsigned flags)
{
    struct allocation allocation = unpadded(call, GMC_BLOCK_REGISTERED, size);
    const struct context *context = allocation.model.context;
    CUdeviceptr start = (uintptr_t)address;
    uint64_t step = context && context->pageable ? 1 : getpagesize();
    allocation.model.record.guard_start = start / step * step;
    allocation.model.record.guard_end = ROUND_UP(start + size, step);
    return allocation_end(&allocation, &start, FORWARD(cuMemHostRegister_v2)(address, size, flags));
}

static bool opened_again(CUdeviceptr address)
{
    HOLD(LOCK_STATE);
    struct block *block = registry_find(LAYER_DRIVER, address);
    if (!block_is_live(block) || block->record.kind != GMC_BLOCK_IMPORTED || block->start != address)
        return false;
    block->extra_opens++;
    return true;
}

/* Only the driver knows how large another process's block is, and it counts that process's padding. */
static CUresult imported(struct call *call, const CUdeviceptr *address, CUresult result)
{
    CUdeviceptr start = 0;
    size_t size = 0;
    if (result || driver.cuMemGetAddressRange_v2(&start, &size, *address) || opened_again(start))
        return result;
    struct allocation allocation = unpadded(call, GMC_BLOCK_IMPORTED, size);
    return allocation_end(&allocation, &start, result);
}

CUresult on_ipc_open(struct call *call, CUdeviceptr *ret, CUipcMemHandle handle, unsigned flags)
{
    return imported(call, ret, FORWARD(cuIpcOpenMemHandle_v2)(ret, handle, flags));
}

CUresult on_pool_import(struct call *call, CUdeviceptr *ret, CUmemoryPool pool, void *shared)
{
    return imported(call, ret, FORWARD(cuMemPoolImportPointer)(ret, pool, shared));
}

CUresult on_external_buffer(struct call *call, CUdeviceptr *ret, CUexternalMemory memory,
                            const CUDA_EXTERNAL_MEMORY_BUFFER_DESC *description)
{
    struct allocation allocation = unpadded(call, GMC_BLOCK_IMPORTED, description ? description->size : 0);
    return allocation_end(&allocation, ret, FORWARD(cuExternalMemoryGetMappedBuffer)(ret, memory, description));
}
