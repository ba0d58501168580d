/* The allocator tells the profiler of every block, through a function that we interpose, but only after rounding its
 * size. So we also replace `allocate` in its virtual table, to learn the exact size and to add padding. Everything else
 * about the allocator, the deleter of its pointers included, stays as it is. */
#include "preload/torch.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"
#include "preload/call.h"
#include "preload/channel.h"
#include "preload/journal.h"
#include "preload/padding.h"
#include "preload/pools.h"
#include "preload/session.h"
#include "preload/stacks.h"

#define REPORT_USAGE "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
#define REPORT_FAILURE "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"
#define CURRENT_ALLOCATOR "_ZN3c104cuda20CUDACachingAllocator9allocatorE"
#define CURRENT_STREAM "_ZN3c104cuda20getCurrentCUDAStreamEa"
#define STREAM_HANDLE "_ZNK3c104cuda10CUDAStream6streamEv"

enum {
    OLDEST_MINOR = 1, /* of the versions 2.x that are known */
    NEWEST_MINOR = 16,
    DEVICE_TYPE_CUDA = 1,
    ALLOCATE_SLOT = 2, /* after the two destructors */
};

struct c10_device {
    int8_t type, index;
};

struct c10_stream {
    struct c10_device device;
    int64_t id;
};

/* Returned through a hidden pointer, like the C++ class. */
struct c10_data_ptr {
    void *data;
    void *rest[3];
};

static struct c10_data_ptr (*original_allocate)(void *allocator, size_t size);
static struct c10_stream (*current_stream)(int8_t device);
static CUstream (*stream_handle)(const struct c10_stream *stream);
static _Thread_local size_t requested; /* by the call of `allocate` in progress, until its block is seen */
static enum { UNTRIED, ATTACHED, DECLINED } _Atomic state;

bool torch_is_allocating(void)
{
    return requested;
}

static void add_tensor(void *address, uint64_t size, uint64_t occupied, const struct c10_device *device)
{
    CALL_SCOPE();
    uint32_t stack = stacks_capture_briefly();
    JOURNAL_COUNT(allocations, 1);
    HOLD(LOCK_STATE);
    if (pools_reuse((uintptr_t)address, size, occupied, stack))
        return;
    struct block *segment = pools_open_whole((uintptr_t)address);
    if (!segment)
        return;
    if (!segment->stream && device) {
        struct c10_stream stream = current_stream(device->index);
        segment->stream = stream_handle(&stream) ?: CU_STREAM_LEGACY;
    }
    pools_add((uintptr_t)address, size, occupied, stack);
}

static void mark_captured(struct block *tensor, void *unused)
{
    (void)unused;
    tensor->captured |= block_is_live(tensor);
}

static void mark_segment(struct block *segment, void *stream)
{
    if (segment->stream == stream)
        registry_each(LAYER_POOLED, segment->start, segment->end, mark_captured, NULL);
}

/* torch.compile puts a graph's inputs in its private pool just before the capture, frees them at any later time, and
 * goes on using them. Only their stream tells them from the tensors of the common pool. */
void torch_capture_begins(CUstream stream)
{
    if (state != ATTACHED)
        return;
    HOLD(LOCK_STATE);
    registry_each(LAYER_DRIVER, 0, UINT64_MAX, mark_segment, stream);
}

static void free_tensor(void *address)
{
    CALL_SCOPE();
    uint32_t stack = stacks_capture_briefly();
    HOLD(LOCK_STATE);
    struct block *block = pools_find((uintptr_t)address);
    if (block)
        pools_free(block, stack);
}

/* C++ exceptions pass through this frame, so it holds nothing that needs cleaning up. */
static struct c10_data_ptr padded_allocate(void *allocator, size_t size)
{
    if (!session_checking())
        return original_allocate(allocator, size);
    size_t padded = size + padding_for_pooled(size);
    requested = size;
    struct c10_data_ptr result = original_allocate(allocator, padded);
    if (requested) /* caching is switched off, and the tensor has an allocation of its own */
        add_tensor(result.data, size, padded, NULL);
    requested = 0;
    return result;
}

static bool read_version(const char *library, char version[static 32])
{
    static const char *const files[][2] = {{"version.py", "__version__ = '%31[^']"}, {"build-version", "%31s"}};
    char folder[PATH_MAX], line[256];
    snprintf(folder, sizeof folder, "%s", library);
    const char *root = dirname(dirname(folder));
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(files) && !found; i++) {
        AUTO_FREE char *path = xasprintf("%s/%s", root, files[i][0]);
        FILE *file = fopen(path, "re");
        while (file && !found && fgets(line, sizeof line, file))
            found = sscanf(line, files[i][1], version) == 1;
        if (file)
            fclose(file);
    }
    return found;
}

static bool is_known_version(void *library)
{
    struct link_map *map = NULL;
    char version[32] = "of unknown version";
    if (!dlinfo(library, RTLD_DI_LINKMAP, &map) && read_version(map->l_name, version) && !strncmp(version, "2.", 2)) {
        long minor = strtol(version + 2, NULL, 10);
        if (minor >= OLDEST_MINOR && minor <= NEWEST_MINOR)
            return true;
    }
    channel_notice("tensors are not seen: PyTorch %s is not among the known versions, 2.%d to 2.%d; an overflow "
                   "inside its memory pool is missed",
                   version, OLDEST_MINOR, NEWEST_MINOR);
    return false;
}

/* The table is read-only once relocated. Its type information comes just before its first slot. */
static bool wrap_allocate(void **table)
{
    const char *type_name = ((const char **)table[-1])[1];
    if (!strstr(type_name, "NativeCachingAllocator"))
        return false; /* the other backends give each tensor an allocation from the driver */
    void *page = (void *)((uintptr_t)&table[ALLOCATE_SLOT] & -(uintptr_t)getpagesize());
    if (mprotect(page, 1, PROT_READ | PROT_WRITE)) {
        channel_notice("tensors are not seen: PyTorch's allocator cannot be wrapped: %m");
        return false;
    }
    original_allocate = table[ALLOCATE_SLOT];
    __atomic_store_n(&table[ALLOCATE_SLOT], (void *)padded_allocate, __ATOMIC_RELEASE);
    return true;
}

void torch_attach(void)
{
    void *library = state == UNTRIED ? dlopen("libc10_cuda.so", RTLD_NOW | RTLD_NOLOAD) : NULL;
    void ****allocator = library ? driver_dlsym()(library, CURRENT_ALLOCATOR) : NULL;
    void *current = library ? driver_dlsym()(library, CURRENT_STREAM) : NULL;
    void *handle = library ? driver_dlsym()(library, STREAM_HANDLE) : NULL;
    (void)dlerror();
    HOLD(LOCK_START);
    if (!library || state != UNTRIED)
        return;
    current_stream = current;
    stream_handle = handle;
    bool usable = is_known_version(library) && allocator && *allocator;
    if (usable && (!current || !handle))
        channel_notice("tensors are not seen: PyTorch's streams cannot be found");
    state = usable && current && handle && wrap_allocate(**allocator) ? ATTACHED : DECLINED;
}

/* Python loads PyTorch locally, out of RTLD_NEXT's sight. */
static void *find_original(void *_Atomic *cache, const char *symbol)
{
    if (*cache)
        return *cache;
    CALL_SCOPE();
    void *library = dlopen("libc10.so", RTLD_NOW | RTLD_NOLOAD);
    *cache = driver_dlsym()(library ?: RTLD_NEXT, symbol);
    (void)dlerror();
    return *cache;
}

static void note_usage(void *address, int64_t change, struct c10_device device)
{
    if (state == UNTRIED) {
        CALL_SCOPE();
        torch_attach();
    }
    if (state != ATTACHED)
        return;
    if (change > 0) {
        add_tensor(address, requested && requested <= (uint64_t)change ? requested : (uint64_t)change, change, &device);
        requested = 0;
    } else if (change < 0) {
        free_tensor(address);
    }
}

EXPORT void report_usage(void *address, int64_t change, size_t allocated, size_t reserved,
                         struct c10_device device) __asm__(REPORT_USAGE);
void report_usage(void *address, int64_t change, size_t allocated, size_t reserved, struct c10_device device)
{
    static void *_Atomic cache;
    if (device.type == DEVICE_TYPE_CUDA && session_checking())
        note_usage(address, change, device);
    __typeof__(&report_usage) original = find_original(&cache, REPORT_USAGE);
    if (original)
        original(address, change, allocated, reserved, device);
}

EXPORT void report_failure(int64_t size, size_t allocated, size_t reserved,
                           struct c10_device device) __asm__(REPORT_FAILURE);
void report_failure(int64_t size, size_t allocated, size_t reserved, struct c10_device device)
{
    static void *_Atomic cache;
    requested = 0;
    __typeof__(&report_failure) original = find_original(&cache, REPORT_FAILURE);
    if (original)
        original(size, allocated, reserved, device);
}
