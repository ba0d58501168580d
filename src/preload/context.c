#include "preload/context.h"

#include <sys/mman.h>

#include "base/memory.h"
#include "kernels/slow_path_code.h"
#include "preload/channel.h"
#include "preload/journal.h"
#include "preload/locks.h"
#include "preload/map.h"
#include "preload/memfd.h"
#include "preload/registry.h"
#include "preload/session.h"

/* The driver gives a large block whole pages anyway, and packs small ones into pages of their own. */
enum { LARGE_FENCE = 2 << 20, SMALL_FENCE = 4096 };

struct loan {
    CUdevice device;
    CUcontext handle;
};

struct context *contexts;
static struct context *ended_contexts; /* so that a leak checker in the program does not find them lost */
static struct map green_contexts;      /* to the primary context that each is a part of */
static ARRAY(struct loan) borrowed;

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

void context_forget_green(void)
{
    map_clear(&green_contexts);
}

void context_unlink(struct context *context)
{
    struct context **link = &contexts;
    while (*link != context)
        link = &(*link)->next;
    *link = context->next;
    context->next = ended_contexts;
    ended_contexts = context;
    context->ended = true;
    context_forget_green();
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
    struct gmc_request request = {.kind = GMC_REQUEST_LOG, .log = {context->id, context->device, context->sm}};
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
static CUresult fill_state(CUdeviceptr state, CUdevice device)
{
    size_t code_size = 0;
    const unsigned char *code = gmc_slow_path_code(driver_sm(device), &code_size);
    if (!code)
        return CUDA_SUCCESS; /* no kernel is rewritten for such a GPU, and the command says so */
    CUstream stream = NULL;
    TRY_DRIVER(driver.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CUresult result =
        driver.cuMemsetD32Async(state, 0, GMC_DEVICE_STATE_BYTES / 4, stream)
            ?: driver.cuMemcpyHtoDAsync_v2(state, (uintptr_t)code, code_size, stream)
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
    driver.cuCtxGetLimit(&journal->counters.heap_size, CU_LIMIT_MALLOC_HEAP_SIZE);
    TRY_DRIVER(attach_index(context));
    TRY_DRIVER(share_log(context));
    TRY_DRIVER(allocate_fenced(context, GMC_DEVICE_STATE_BYTES, LARGE_FENCE, &state));
    TRY_DRIVER(allocate_fenced(context, 0, SMALL_FENCE, &first_small_block));
    TRY_DRIVER(fill_state(state, context->device));
    context->state = state;
    return CUDA_SUCCESS;
}

static struct context *find_locked(CUcontext handle)
{
    HOLD(LOCK_STATE);
    return context_find(handle) ?: map_get(&green_contexts, handle);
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
    size_t stack_limit = 0;
    if (driver.cuCtxGetDevice(&device) || driver.cuCtxGetLimit(&stack_limit, CU_LIMIT_STACK_SIZE))
        return NULL; /* a handle that was destroyed, or a primary context that was reset */

    context = xcalloc(1, sizeof *context);
    *context = (struct context){.handle = handle, .device = device, .id = ++last_id, .oldest_launch = GMC_NEVER};
    context->sm = driver_sm(device);
    context->stack_limit = stack_limit;
    driver.cuDeviceTotalMem_v2(&context->memory_bytes, device);
    context->pageable = driver_attribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, device);
    if (!driver_attribute(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, device)) {
        channel_failure("GPU %d cannot use pinned memory at its host address, which the checks need", device);
    } else {
        CUresult result = prepare(context);
        if (result)
            channel_failure("cannot prepare GPU %d for checking: %s", device, driver_error_name(result));
    }
    if (context->id == 1)
        session_precede_driver_exit();
    HOLD(LOCK_STATE);
    context->next = contexts;
    contexts = context;
    return context;
}

/* A green context shares the memory, modules and limits of its device's primary context, and keeps that alive. */
static CUcontext primary_behind(CUcontext handle)
{
    DRIVER_SCOPE(handle);
    void *green = NULL;
    CUdevice device = 0;
    CUcontext primary = NULL;
    if (driver.cuStreamGetGreenCtx(NULL, &green) || !green || driver.cuCtxGetDevice(&device) ||
        driver.cuDevicePrimaryCtxRetain(&primary, device))
        return NULL;
    driver.cuDevicePrimaryCtxRelease_v2(device);
    return primary;
}

struct context *context_get(CUcontext handle)
{
    struct context *context = handle ? find_locked(handle) : NULL;
    if (context || !handle)
        return context;
    CUcontext primary = primary_behind(handle);
    context = create(primary ?: handle);
    context_return_borrowed();
    HOLD(LOCK_STATE);
    if (primary && context) {
        map_put(&green_contexts, handle, context);
        context->has_green = true;
    }
    return context;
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

CUcontext context_borrow(CUdevice device)
{
    HOLD(LOCK_SETUP);
    ARRAY_EACH (loan, borrowed) {
        if (loan->device == device)
            return loan->handle;
    }
    CUcontext handle = NULL;
    return driver.cuDevicePrimaryCtxRetain(&handle, device) ? NULL : ARRAY_PUSH(borrowed, {device, handle})->handle;
}

void context_return_borrowed(void)
{
    HOLD(LOCK_SETUP);
    while (borrowed.count)
        driver.cuDevicePrimaryCtxRelease_v2(borrowed.items[--borrowed.count].device);
}
