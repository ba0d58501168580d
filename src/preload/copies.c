#include "preload/copies.h"

#include "base/memory.h"

/* Rows of `width` bytes, in `depth` layers of `layer_rows` rows each. */
struct box {
    uint64_t pitch, layer_rows;
    uint64_t width, height, depth;
};

static uint64_t offset_in(const struct box *box, uint64_t x, uint64_t y, uint64_t z)
{
    uint64_t offset = 0;
    bool wraps = __builtin_mul_overflow(z, box->layer_rows, &offset) || __builtin_add_overflow(offset, y, &offset) ||
                 __builtin_mul_overflow(offset, box->pitch, &offset) || __builtin_add_overflow(offset, x, &offset);
    return wraps ? UINT64_MAX : offset;
}

static struct transfer_side side_of_box(uint64_t start, const struct box *box)
{
    bool empty = !box->width || !box->height || !box->depth;
    return (struct transfer_side){start, empty ? 0 : offset_in(box, box->width, box->height - 1, box->depth - 1)};
}

static struct transfer_side side_in_memory(CUmemorytype type, const void *host, CUdeviceptr device, uint64_t offset,
                                           const struct box *box)
{
    if (type == CU_MEMORYTYPE_ARRAY)
        return (struct transfer_side){0};
    return side_of_box((type == CU_MEMORYTYPE_HOST ? (uintptr_t)host : device) + offset, box);
}

/* CUDA_MEMCPY3D_PEER has the same layout, with contexts in the reserved fields. */
struct transfer transfer_of_3d(const CUDA_MEMCPY3D *params)
{
    if (!params)
        return (struct transfer){0};
    const CUDA_MEMCPY3D p = *params;
    struct box to = {p.dstPitch, p.dstHeight, p.WidthInBytes, p.Height, p.Depth};
    struct box from = {p.srcPitch, p.srcHeight, p.WidthInBytes, p.Height, p.Depth};
    return (struct transfer){.to = side_in_memory(p.dstMemoryType, p.dstHost, p.dstDevice,
                                                  offset_in(&to, p.dstXInBytes, p.dstY, p.dstZ), &to),
                             .from = side_in_memory(p.srcMemoryType, p.srcHost, p.srcDevice,
                                                    offset_in(&from, p.srcXInBytes, p.srcY, p.srcZ), &from)};
}

static struct transfer transfer_of_2d(const CUDA_MEMCPY2D *params)
{
    if (!params)
        return (struct transfer){0};
    const CUDA_MEMCPY2D p = *params;
    struct box to = {p.dstPitch, 0, p.WidthInBytes, p.Height, 1}, from = {p.srcPitch, 0, p.WidthInBytes, p.Height, 1};
    return (struct transfer){
        .to = side_in_memory(p.dstMemoryType, p.dstHost, p.dstDevice, offset_in(&to, p.dstXInBytes, p.dstY, 0), &to),
        .from =
            side_in_memory(p.srcMemoryType, p.srcHost, p.srcDevice, offset_in(&from, p.srcXInBytes, p.srcY, 0), &from)};
}

static struct transfer transfer_of_set(CUdeviceptr to, size_t pitch, size_t element, size_t count, size_t height)
{
    struct box box = {pitch, 0, 0, height, 1};
    if (__builtin_mul_overflow(count, element, &box.width))
        box.width = UINT64_MAX;
    return (struct transfer){.to = side_of_box(to, &box)};
}

struct transfer transfer_of_set_node(const CUDA_MEMSET_NODE_PARAMS *params)
{
    return params ? transfer_of_set(params->dst, params->pitch, params->elementSize, params->width, params->height)
                  : (struct transfer){0};
}

static struct transfer transfer_of_copy(CUdeviceptr to, CUdeviceptr from, size_t size)
{
    return (struct transfer){.to = {to, to ? size : 0}, .from = {from, from ? size : 0}};
}

/* 0 for the compressed and video formats, whose elements have no plain size. */
static size_t array_element_size(CUarray array)
{
    static const uint8_t channel_sizes[] = {
        [CU_AD_FORMAT_UNSIGNED_INT8] = 1,
        [CU_AD_FORMAT_UNSIGNED_INT16] = 2,
        [CU_AD_FORMAT_UNSIGNED_INT32] = 4,
        [CU_AD_FORMAT_SIGNED_INT8] = 1,
        [CU_AD_FORMAT_SIGNED_INT16] = 2,
        [CU_AD_FORMAT_SIGNED_INT32] = 4,
        [CU_AD_FORMAT_HALF] = 2,
        [CU_AD_FORMAT_FLOAT] = 4,
        [CU_AD_FORMAT_UNORM_INT8X1... CU_AD_FORMAT_UNORM_INT8X4] = 1,
        [CU_AD_FORMAT_UNORM_INT16X1... CU_AD_FORMAT_UNORM_INT16X4] = 2,
        [CU_AD_FORMAT_SNORM_INT8X1... CU_AD_FORMAT_SNORM_INT8X4] = 1,
        [CU_AD_FORMAT_SNORM_INT16X1... CU_AD_FORMAT_SNORM_INT16X4] = 2,
    };
    CUDA_ARRAY3D_DESCRIPTOR shape = {0};
    if (driver.cuArray3DGetDescriptor_v2(&shape, array) || shape.Format >= COUNT_OF(channel_sizes))
        return 0;
    return (size_t)channel_sizes[shape.Format] * shape.NumChannels;
}

static struct transfer_side side_of_operand(const struct batch_copy *copy, const struct batch_operand *own,
                                            const struct batch_operand *other)
{
    if (own->type != OPERAND_POINTER)
        return (struct transfer_side){0};
    struct box box = {own->row_length ?: copy->width, own->layer_height ?: copy->height, copy->width, copy->height,
                      copy->depth};
    struct transfer_side side = side_of_box(own->pointer, &box);
    size_t element = other->type == OPERAND_ARRAY ? array_element_size(other->array) : 1;
    if (!element)
        side.size = 1;
    else if (__builtin_mul_overflow(side.size, element, &side.size))
        side.size = UINT64_MAX;
    return side;
}

static struct transfer transfer_of_batch_copy(const struct batch_copy *copy)
{
    return (struct transfer){.to = side_of_operand(copy, &copy->to, &copy->from),
                             .from = side_of_operand(copy, &copy->from, &copy->to)};
}

/* Each has two parts: the data, and the size that it comes to. Its expected size is only a hint. */
static struct transfer transfer_of_decompression(const struct decompression *all, size_t part)
{
    const struct decompression *one = &all[part / 2];
    if (part % 2)
        return transfer_of_copy(one->ret_size, 0, sizeof(uint32_t));
    return (struct transfer){.to = {one->to, one->expected_size > 0}, .from = {one->from, one->from_size}};
}

static struct transfer transfer_of_word(CUdeviceptr address, size_t size, bool writes)
{
    return writes ? transfer_of_copy(address, 0, size) : transfer_of_copy(0, address, size);
}

struct transfer transfer_of_value(const CUstreamBatchMemOpParams *operation)
{
    CUstreamBatchMemOpType type = operation->operation;
    if (type == CU_STREAM_MEM_OP_WAIT_VALUE_32 || type == CU_STREAM_MEM_OP_WAIT_VALUE_64)
        return transfer_of_word(operation->waitValue.address, type == CU_STREAM_MEM_OP_WAIT_VALUE_32 ? 4 : 8, false);
    if (type == CU_STREAM_MEM_OP_WRITE_VALUE_32 || type == CU_STREAM_MEM_OP_WRITE_VALUE_64)
        return transfer_of_word(operation->writeValue.address, type == CU_STREAM_MEM_OP_WRITE_VALUE_32 ? 4 : 8, true);
    return (struct transfer){0};
}

static size_t element_size(const struct call *call)
{
    return call->traits & SETS_32 ? 4 : call->traits & SETS_16 ? 2 : 1;
}

#define CHECKED(description, stream, forward) CHECKED_TRANSFER(description, call_stream(call, stream), forward)

CUresult on_copy(struct call *call, CUdeviceptr to, CUdeviceptr from, size_t size)
{
    return CHECKED(transfer_of_copy(to, from, size), NULL, FORWARD(cuMemcpy)(to, from, size));
}

CUresult on_copy_async(struct call *call, CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    return CHECKED(transfer_of_copy(to, from, size), stream, FORWARD(cuMemcpyAsync)(to, from, size, stream));
}

CUresult on_copy_peer(struct call *call, CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context,
                      size_t size)
{
    return CHECKED(transfer_of_copy(to, from, size), NULL,
                   FORWARD(cuMemcpyPeer)(to, to_context, from, from_context, size));
}

CUresult on_copy_peer_async(struct call *call, CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                            CUcontext from_context, size_t size, CUstream stream)
{
    return CHECKED(transfer_of_copy(to, from, size), stream,
                   FORWARD(cuMemcpyPeerAsync)(to, to_context, from, from_context, size, stream));
}

CUresult on_copy_2d(struct call *call, const CUDA_MEMCPY2D *params)
{
    return CHECKED(transfer_of_2d(params), NULL, FORWARD(cuMemcpy2D_v2)(params));
}

CUresult on_copy_2d_async(struct call *call, const CUDA_MEMCPY2D *params, CUstream stream)
{
    return CHECKED(transfer_of_2d(params), stream, FORWARD(cuMemcpy2DAsync_v2)(params, stream));
}

CUresult on_copy_3d(struct call *call, const CUDA_MEMCPY3D *params)
{
    return CHECKED(transfer_of_3d(params), NULL, FORWARD(cuMemcpy3D_v2)(params));
}

CUresult on_copy_3d_async(struct call *call, const CUDA_MEMCPY3D *params, CUstream stream)
{
    return CHECKED(transfer_of_3d(params), stream, FORWARD(cuMemcpy3DAsync_v2)(params, stream));
}

CUresult on_copy_batch(struct call *call, CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count,
                       void *attributes, size_t *indices, size_t attribute_count, size_t *ret_failed, CUstream stream)
{
    return CHECKED_BATCH(
        to && from && sizes ? count : 0, transfer_of_copy(to[part], from[part], sizes[part]), call_stream(call, stream),
        FORWARD(cuMemcpyBatchAsync)(to, from, sizes, count, attributes, indices, attribute_count, ret_failed, stream));
}

CUresult on_copy_batch_v2(struct call *call, CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count,
                          void *attributes, size_t *indices, size_t attribute_count, CUstream stream)
{
    return CHECKED_BATCH(
        to && from && sizes ? count : 0, transfer_of_copy(to[part], from[part], sizes[part]), call_stream(call, stream),
        FORWARD(cuMemcpyBatchAsync_v2)(to, from, sizes, count, attributes, indices, attribute_count, stream));
}

CUresult on_copy_3d_batch(struct call *call, size_t count, const struct batch_copy *copies, size_t *ret_failed,
                          unsigned long long flags, CUstream stream)
{
    return CHECKED_BATCH(copies ? count : 0, transfer_of_batch_copy(&copies[part]), call_stream(call, stream),
                         FORWARD(cuMemcpy3DBatchAsync)(count, copies, ret_failed, flags, stream));
}

CUresult on_copy_3d_batch_v2(struct call *call, size_t count, const struct batch_copy *copies, unsigned long long flags,
                             CUstream stream)
{
    return CHECKED_BATCH(copies ? count : 0, transfer_of_batch_copy(&copies[part]), call_stream(call, stream),
                         FORWARD(cuMemcpy3DBatchAsync_v2)(count, copies, flags, stream));
}

CUresult on_decompress(struct call *call, const struct decompression *all, size_t count, unsigned flags,
                       size_t *ret_failed, CUstream stream)
{
    return CHECKED_BATCH(all ? 2 * count : 0, transfer_of_decompression(all, part), call_stream(call, stream),
                         FORWARD(cuMemBatchDecompressAsync)(all, count, flags, ret_failed, stream));
}

CUresult on_copy_to_array(struct call *call, CUarray to, size_t offset, CUdeviceptr from, size_t size)
{
    return CHECKED(transfer_of_copy(0, from, size), NULL, FORWARD(cuMemcpyDtoA_v2)(to, offset, from, size));
}

CUresult on_copy_from_array(struct call *call, CUdeviceptr to, CUarray from, size_t offset, size_t size)
{
    return CHECKED(transfer_of_copy(to, 0, size), NULL, FORWARD(cuMemcpyAtoD_v2)(to, from, offset, size));
}

CUresult on_copy_to_array_async(struct call *call, CUarray to, size_t offset, CUdeviceptr from, size_t size,
                                CUstream stream)
{
    return CHECKED(transfer_of_copy(0, from, size), stream,
                   FORWARD(cuMemcpyHtoAAsync_v2)(to, offset, from, size, stream));
}

CUresult on_copy_from_array_async(struct call *call, CUdeviceptr to, CUarray from, size_t offset, size_t size,
                                  CUstream stream)
{
    return CHECKED(transfer_of_copy(to, 0, size), stream,
                   FORWARD(cuMemcpyAtoHAsync_v2)(to, from, offset, size, stream));
}

CUresult on_set(struct call *call, CUdeviceptr to, unsigned value, size_t count)
{
    return CHECKED(transfer_of_set(to, 0, element_size(call), count, 1), NULL,
                   FORWARD(cuMemsetD32_v2)(to, value, count));
}

CUresult on_set_async(struct call *call, CUdeviceptr to, unsigned value, size_t count, CUstream stream)
{
    return CHECKED(transfer_of_set(to, 0, element_size(call), count, 1), stream,
                   FORWARD(cuMemsetD32Async)(to, value, count, stream));
}

CUresult on_set_2d(struct call *call, CUdeviceptr to, size_t pitch, unsigned value, size_t width, size_t height)
{
    return CHECKED(transfer_of_set(to, pitch, element_size(call), width, height), NULL,
                   FORWARD(cuMemsetD2D32_v2)(to, pitch, value, width, height));
}

CUresult on_set_2d_async(struct call *call, CUdeviceptr to, size_t pitch, unsigned value, size_t width, size_t height,
                         CUstream stream)
{
    return CHECKED(transfer_of_set(to, pitch, element_size(call), width, height), stream,
                   FORWARD(cuMemsetD2D32Async)(to, pitch, value, width, height, stream));
}

CUresult on_value_32(struct call *call, CUstream stream, CUdeviceptr address, uint32_t value, unsigned flags)
{
    return CHECKED(transfer_of_word(address, sizeof value, call->traits & WRITES_VALUE), stream,
                   FORWARD(cuStreamWaitValue32)(stream, address, value, flags));
}

CUresult on_value_64(struct call *call, CUstream stream, CUdeviceptr address, uint64_t value, unsigned flags)
{
    return CHECKED(transfer_of_word(address, sizeof value, call->traits & WRITES_VALUE), stream,
                   FORWARD(cuStreamWaitValue64)(stream, address, value, flags));
}

CUresult on_value_batch(struct call *call, CUstream stream, unsigned count, const CUstreamBatchMemOpParams *operations,
                        unsigned flags)
{
    return CHECKED_BATCH(operations ? count : 0, transfer_of_value(&operations[part]), call_stream(call, stream),
                         FORWARD(cuStreamBatchMemOp)(stream, count, operations, flags));
}
