/* The driver double's memory. Like the real driver it packs blocks in steps of 512 bytes and reuses freed addresses at
 * once, and it checks copies against the size that it was asked for. */
#include <search.h>
#include <sys/mman.h>

#include "base/memory.h"
#include "internal.h"

enum { STEP = 512, PAGE = 2 << 20, RECENT_HOLES = 64 };
#define ADDRESS_SPACE ((size_t)64 << 30)

enum kind { DEVICE, PINNED, REGISTERED, MAPPED };

struct region {
    uint64_t start, size;
    enum kind kind;
    CUcontext context;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *regions;
static struct region holes[RECENT_HOLES];
static uint64_t next_address, hole_count;

static int compare(const void *left, const void *right)
{
    const struct region *a = left, *b = right;
    return (a->start >= b->start + b->size) - (b->start >= a->start + a->size);
}

/* All zeros if there is none. */
static struct region find(uint64_t address)
{
    pthread_mutex_lock(&lock);
    struct region **found = tfind(&(struct region){.start = address, .size = 1}, &regions, compare);
    struct region region = found ? **found : (struct region){0};
    pthread_mutex_unlock(&lock);
    return region;
}

static CUresult insert(uint64_t start, uint64_t size, enum kind kind)
{
    struct region *region = malloc(sizeof *region);
    *region = (struct region){start, size, kind, double_current()};
    pthread_mutex_lock(&lock);
    bool added = *(struct region **)tsearch(region, &regions, compare) == region;
    pthread_mutex_unlock(&lock);
    return added ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static uint64_t footprint(uint64_t size)
{
    return size <= PAGE / 2 ? ROUND_UP(size, STEP) : ROUND_UP(size, PAGE);
}

static uint64_t take_addresses(uint64_t size)
{
    uint64_t start = 0;
    pthread_mutex_lock(&lock);
    if (!next_address)
        next_address = ROUND_UP((uintptr_t)mmap(NULL, ADDRESS_SPACE, PROT_READ | PROT_WRITE,
                                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0),
                                PAGE);
    for (struct region *hole = holes; hole < holes + RECENT_HOLES && !start; hole++) {
        if (hole->size == size) {
            start = hole->start;
            hole->size = 0;
        }
    }
    if (!start) {
        start = size >= PAGE ? ROUND_UP(next_address, PAGE) : next_address;
        next_address = start + size;
    }
    pthread_mutex_unlock(&lock);
    return start;
}

static CUresult allocate(CUdeviceptr *ret, size_t size, enum kind kind)
{
    if (!double_current())
        return CUDA_ERROR_INVALID_CONTEXT;
    if (!size || double_state.sticky)
        return double_state.sticky ?: CUDA_ERROR_INVALID_VALUE;
    if (size > DOUBLE_MEMORY_BYTES || double_state.used_bytes + footprint(size) > DOUBLE_MEMORY_BYTES)
        return CUDA_ERROR_OUT_OF_MEMORY;
    double_state.used_bytes += footprint(size);
    *ret = take_addresses(footprint(size));
    return insert(*ret, size, kind);
}

static CUresult release(uint64_t address, enum kind kind)
{
    struct region region = find(address);
    if (!address || double_state.sticky)
        return double_state.sticky;
    if (region.start != address || region.kind != kind)
        return CUDA_ERROR_INVALID_VALUE;
    pthread_mutex_lock(&lock);
    struct region *stored = *(struct region **)tfind(&region, &regions, compare);
    tdelete(&region, &regions, compare);
    free(stored);
    if (kind <= PINNED) {
        holes[hole_count++ % RECENT_HOLES] = (struct region){.start = address, .size = footprint(region.size)};
        double_state.used_bytes -= footprint(region.size);
    }
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

static _Thread_local struct {
    CUcontext context;
    ARRAY(struct region) regions;
} doomed;

static void collect(const void *node, VISIT order, int level)
{
    const struct region *region = *(struct region *const *)node;
    if ((order == postorder || order == leaf) && region->context == doomed.context)
        ARRAY_PUSH(doomed.regions, *region);
}

void double_free_context_memory(CUcontext context)
{
    double_state.sticky = CUDA_SUCCESS;
    doomed.context = context;
    doomed.regions.count = 0;
    twalk(regions, collect);
    ARRAY_EACH (region, doomed.regions)
        release(region->start, region->kind);
}

CUdeviceptr double_allocate_unseen(size_t size)
{
    CUdeviceptr address = 0;
    allocate(&address, size, DEVICE);
    return address;
}

bool double_is_registered(uint64_t address, size_t size)
{
    struct region first = find(address), last = find(address + size - 1);
    return first.kind == REGISTERED && last.kind == REGISTERED && first.context == double_current();
}

API(cuMemAlloc_v2, CUdeviceptr *ret, size_t size)
{
    return allocate(ret, size, DEVICE);
}

API(cuMemAllocManaged, CUdeviceptr *ret, size_t size, unsigned flags)
{
    return allocate(ret, size, DEVICE);
}

API(cuMemAllocAsync, CUdeviceptr *ret, size_t size, CUstream stream)
{
    return allocate(ret, size, DEVICE);
}

API(cuMemAllocPitch_v2, CUdeviceptr *ret, size_t *ret_pitch, size_t width, size_t height, unsigned element)
{
    *ret_pitch = ROUND_UP(width, STEP);
    return allocate(ret, *ret_pitch * height, DEVICE);
}

API(cuMemHostAlloc, CUdeviceptr *ret, size_t size, unsigned flags)
{
    return allocate(ret, size, PINNED);
}

API(cuMemFree_v2, CUdeviceptr address)
{
    double_state.waits++;
    return release(address, DEVICE);
}

API(cuMemFreeAsync, CUdeviceptr address, CUstream stream)
{
    return release(address, DEVICE);
}

API(cuMemFreeHost, CUdeviceptr address)
{
    return release(address, PINNED);
}

API(cuMemHostRegister_v2, CUdeviceptr address, size_t size, unsigned flags)
{
    return insert(address, size, REGISTERED);
}

API(cuMemHostUnregister, CUdeviceptr address)
{
    return release(address, REGISTERED);
}

API(cuMemAddressReserve, CUdeviceptr *ret, size_t size, size_t alignment, CUdeviceptr wanted, unsigned long long flags)
{
    *ret = take_addresses(size);
    return CUDA_SUCCESS;
}

API(cuMemAddressFree, CUdeviceptr address, size_t size)
{
    return CUDA_SUCCESS;
}

API(cuMemMap, CUdeviceptr address, size_t size, size_t offset, uint64_t handle, unsigned long long flags)
{
    return insert(address, size, MAPPED);
}

API(cuMemUnmap, CUdeviceptr address, size_t size)
{
    return release(address, MAPPED);
}

/* The handle holds the address of memory that stands for another process's. */
API(cuIpcOpenMemHandle_v2, CUdeviceptr *ret, CUipcMemHandle handle, unsigned flags)
{
    memcpy(ret, &handle, sizeof *ret);
    return CUDA_SUCCESS;
}

API(cuIpcCloseMemHandle, CUdeviceptr address)
{
    return CUDA_SUCCESS;
}

API(cuMemGetInfo_v2, size_t *ret_free, size_t *ret_total)
{
    *ret_total = DOUBLE_MEMORY_BYTES;
    *ret_free = DOUBLE_MEMORY_BYTES - double_state.used_bytes;
    return CUDA_SUCCESS;
}

API(cuMemGetAddressRange_v2, CUdeviceptr *ret_start, size_t *ret_size, CUdeviceptr address)
{
    struct region region = find(address);
    *ret_start = region.start;
    *ret_size = region.size;
    return region.size ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

API(cuPointerGetAttribute, uint64_t *ret, CUpointer_attribute attribute, CUdeviceptr address)
{
    struct region region = find(address);
    *ret = attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE ? region.size : region.start;
    return region.size ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

API(cuPointerGetAttributes, unsigned count, CUpointer_attribute *attributes, void **ret, CUdeviceptr address)
{
    for (unsigned i = 0; i < count; i++)
        double_cuPointerGetAttribute(ret[i], attributes[i], address);
    return CUDA_SUCCESS;
}

static CUresult check_range(uint64_t address, uint64_t size)
{
    struct region region = find(address);
    return double_state.sticky
               ?: address + size <= region.start + region.size ? CUDA_SUCCESS
                                                               : CUDA_ERROR_INVALID_VALUE;
}

API(cuMemcpyHtoDAsync_v2, CUdeviceptr to, const void *from, size_t size, CUstream stream)
{
    return check_range(to, size) ?: (memcpy((void *)to, from, size), CUDA_SUCCESS);
}

API(cuMemcpyHtoD_v2, CUdeviceptr to, const void *from, size_t size)
{
    return double_cuMemcpyHtoDAsync_v2(to, from, size, NULL);
}

API(cuMemcpyDtoH_v2, void *to, CUdeviceptr from, size_t size)
{
    return check_range(from, size) ?: (memcpy(to, (void *)from, size), CUDA_SUCCESS);
}

API(cuMemcpy3D_v2, const CUDA_MEMCPY3D *p)
{
    uint64_t last_row = (p->dstZ + p->Depth - 1) * p->dstHeight + p->dstY + p->Height - 1;
    return check_range(p->dstDevice, last_row * p->dstPitch + p->dstXInBytes + p->WidthInBytes);
}

API(cuMemsetD32Async, CUdeviceptr to, unsigned value, size_t count, CUstream stream)
{
    return check_range(to, 4 * count);
}

API(cuMemsetD2D16_v2, CUdeviceptr to, size_t pitch, unsigned short value, size_t width, size_t height)
{
    return check_range(to, (height - 1) * pitch + 2 * width);
}

API(cuStreamAttachMemAsync, CUstream stream, CUdeviceptr address, size_t length, unsigned flags)
{
    struct region region = find(address);
    return region.size && (!length || length == region.size) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* An array is its own descriptor. */
API(cuArray3DGetDescriptor_v2, CUDA_ARRAY3D_DESCRIPTOR *ret, CUarray array)
{
    *ret = *(const CUDA_ARRAY3D_DESCRIPTOR *)array;
    return CUDA_SUCCESS;
}

API(cuMemcpy3DBatchAsync_v2, size_t count, const void *copies, unsigned long long flags, CUstream stream)
{
    return CUDA_SUCCESS;
}

API(cuMemBatchDecompressAsync, const void *all, size_t count, unsigned flags, size_t *ret_failed, CUstream stream)
{
    return CUDA_SUCCESS;
}

API(cuStreamWriteValue32_v2, CUstream stream, CUdeviceptr address, uint32_t value, unsigned flags)
{
    return check_range(address, sizeof value);
}

API(cuStreamBatchMemOp_v2, CUstream stream, unsigned count, CUstreamBatchMemOpParams *operations, unsigned flags)
{
    return check_range(operations[count - 1].writeValue.address, 1);
}
