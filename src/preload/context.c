#include "preload/context.h"

#include <sys/mman.h>

#include "base/memory.h"
#include "kernels/slow_path_code.h"
#include "preload/call.h"
#include "preload/channel.h"
#include "preload/journal.h"
#include "preload/memfd.h"
#include "preload/registry.h"

/* The driver gives a large block whole pages anyway, and packs small ones into pages of their own. */
enum { LARGE_FENCE = 2 << 20, SMALL_FENCE = 4096 };

struct context *contexts;

/* Returns from the calling function if a driver call fails. */
#define TRY_DRIVER(call)          \
    do {                          \
        CUresult failed = (call); \
        if (failed)               \
            return failed;        \
    } while (0)

struct context *context_find(CUcontext handle)
{
    struct context *context = contexts;
    while (context && (context->handle != handle || context->closing))
        context = context->next;
    return context;
}

void context_unlink(struct context *context)
{
    struct context **link = &contexts;
    while (*link != context)
        link = &(*link)->next;
    *link = context->next;
    context->ended = true;
}

static CUresult share_log(struct context *context)
{
    AUTO_CLOSE int fd = memfd_sized("gmemcheck-faults", sizeof *context->log);
    struct gmc_fault_log *log = fd < 0 ? NULL : memfd_view(fd, sizeof *log);
    if (!log)
        return CUDA_ERROR_OPERATING_SYSTEM;
    CUresult result = driver.cuMemHostRegister_v2(log, sizeof *log, CU_MEMHOSTREGISTER_DEVICEMAP);
    if (result) {
        munmap(log, sizeof *log);
        return result;
    }
    context->log = log;
    struct gmc_request request = {.kind = GMC_REQUEST_LOG,
                                  .log = {context->id, context->device, driver_sm(context->device)}};
    channel_send(&request, fd);
    return CUDA_SUCCESS;
}

/* Allocates memory that ends in a fence: padding that the block after it can claim as its own. */
static CUresult allocate_fenced(struct context *context, size_t size, size_t fence, CUdeviceptr *ret)
{
    TRY_DRIVER(driver.cuMemAlloc_v2(ret, size + fence));
    HOLD(LOCK_STATE);
    struct block model = {.start = *ret, .end = *ret + size + fence, .context = context, .is_pool = true};
    model.record = (struct gmc_block){.kind = GMC_BLOCK_POOL, .size = size};
    registry_add(LAYER_DRIVER, &model);
    return CUDA_SUCCESS;
}

/* A stream of our own keeps this from waiting for any of the program's kernels. */
static CUresult fill_state(CUdeviceptr state)
{
    CUstream stream = NULL;
    TRY_DRIVER(driver.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CUresult result =
        driver.cuMemsetD32Async(state, 0, GMC_DEVICE_STATE_BYTES / 4, stream)
            ?: driver.cuMemcpyHtoDAsync_v2(state, (uintptr_t)gmc_slow_path_code, gmc_slow_path_code_size, stream)
                   ?: driver.cuStreamSynchronize(stream);
    driver.cuStreamDestroy_v2(stream);
    return result;
}

static CUresult attach_index(struct context *context)
{
    HOLD(LOCK_STATE);
    return index_attach(context->handle, &context->index);
}

static CUresult prepare(struct context *context)
{
    CUdeviceptr state = 0, first_small_block = 0;
    TRY_DRIVER(driver.cuCtxGetLimit(&context->stack_limit, CU_LIMIT_STACK_SIZE));
    driver.cuCtxGetLimit(&journal->counters.heap_size, CU_LIMIT_MALLOC_HEAP_SIZE);
    TRY_DRIVER(attach_index(context));
    TRY_DRIVER(share_log(context));
    TRY_DRIVER(allocate_fenced(context, GMC_DEVICE_STATE_BYTES, LARGE_FENCE, &state));
    TRY_DRIVER(allocate_fenced(context, 0, SMALL_FENCE, &first_small_block));
    TRY_DRIVER(fill_state(state));
    context->state = state;
    return CUDA_SUCCESS;
}

static struct context *find_locked(CUcontext handle)
{
    HOLD(LOCK_STATE);
    return context_find(handle);
}

static struct context *create(CUcontext handle)
{
    static uint32_t last_id;
    HOLD(LOCK_SETUP);
    struct context *context = find_locked(handle);
    if (context)
        return context;
    DRIVER_SCOPE(handle);
    CUdevice device = 0;
    if (driver.cuCtxGetDevice(&device))
        return NULL; /* a handle that was destroyed, or a primary context that was reset */
    size_t probe = 0;
    if (driver.cuCtxGetLimit(&probe, CU_LIMIT_STACK_SIZE) == CUDA_ERROR_CONTEXT_IS_DESTROYED)
        return NULL;

    context = xcalloc(1, sizeof *context);
    *context = (struct context){.handle = handle, .device = device, .id = ++last_id, .oldest_launch = GMC_NEVER};
    driver.cuDeviceTotalMem_v2(&context->memory_bytes, device);
    context->pageable = driver_attribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, device);
    if (!driver_attribute(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, device)) {
        channel_failure("GPU %d cannot use pinned memory at its host address, which the checks need", device);
    } else {
        CUresult result = prepare(context);
        if (result)
            channel_failure("cannot prepare GPU %d for checking: %s", device, driver_error_name(result));
    }
    HOLD(LOCK_STATE);
    context->next = contexts;
    contexts = context;
    return context;
}

struct context *context_get(CUcontext handle)
{
    return handle ? find_locked(handle) ?: create(handle) : NULL;
}

struct context *context_current(void)
{
    CUcontext handle = NULL;
    return driver.cuCtxGetCurrent(&handle) ? NULL : context_get(handle);
}

struct context *context_of_stream(CUstream stream)
{
    CUcontext handle = NULL;
    bool is_default = !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
    return is_default || driver.cuStreamGetCtx(stream, &handle) ? context_current() : context_get(handle);
}

CUresult on_context_from_green(struct call *call, CUcontext *ret, void *green)
{
    CUresult result = FORWARD(cuCtxFromGreenCtx)(ret, green);
    struct context *context = result ? NULL : context_get(*ret);
    HOLD(LOCK_STATE);
    if (context)
        context->green = true;
    return result;
}
