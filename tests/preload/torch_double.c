/* Stands in for PyTorch's libc10_cuda.so: an allocator with the same virtual table and the same reports, which hands
 * out blocks in steps of 512 bytes from one segment for the default stream, and another for any other. */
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
static CUdeviceptr next_in[2];
static CUstream stream;

struct stream {
    struct device device;
    CUstream handle;
};

struct stream current_stream(int8_t device) __asm__("_ZN3c104cuda20getCurrentCUDAStreamEa");
struct stream current_stream(int8_t device)
{
    return (struct stream){{gpu.type, device}, stream};
}

CUstream stream_handle(const struct stream *self) __asm__("_ZNK3c104cuda10CUDAStream6streamEv");
CUstream stream_handle(const struct stream *self)
{
    return self->handle;
}

void tensor_use_stream(CUstream handle)
{
    stream = handle;
}

static struct data_ptr allocate(void *self, size_t size)
{
    (void)self;
    CUdeviceptr *next = &next_in[stream != NULL];
    if (!*next)
        cuMemAlloc(next, 2 << 20);
    struct data_ptr result = {.data = (void *)*next};
    *next += ROUND_UP(size, 512);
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
    next_in[stream != NULL] = (uintptr_t)tensor;
}
