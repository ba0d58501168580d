/* Stands in for PyTorch's libc10_cuda.so: an allocator with the same virtual table and the same reports, which hands
 * out blocks in steps of 512 bytes from one segment. */
#include <cuda.h>
#include <stdint.h>

#include "base/memory.h"

struct device {
    int8_t type, index;
};

struct data_ptr {
    void *data, *rest[3];
};

void report(void *address, int64_t change, size_t allocated, size_t reserved,
            struct device device) __asm__("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");

static const struct device gpu = {1, 0};
static CUdeviceptr next;

static struct data_ptr allocate(void *self, size_t size)
{
    (void)self;
    if (!next)
        cuMemAlloc(&next, 2 << 20);
    struct data_ptr result = {.data = (void *)next};
    next += ROUND_UP(size, 512);
    report(result.data, ROUND_UP(size, 512), 0, 0, gpu);
    return result;
}

static const char *const type_info[] = {NULL, "N3c104cuda20CUDACachingAllocator6Native22NativeCachingAllocatorE"};
static const void *const table[] = {type_info, NULL, NULL, allocate};
static const void *const *object = &table[1];
const void *const **current __asm__("_ZN3c104cuda20CUDACachingAllocator9allocatorE") = &object;

void *tensor_allocate(size_t size)
{
    return ((__typeof__(&allocate))(*current)[2])(current, size).data;
}

/* Frees the last tensor, whose addresses are then used again. */
void tensor_free(void *tensor)
{
    report(tensor, -512, 0, 0, gpu);
    next = (uintptr_t)tensor;
}
