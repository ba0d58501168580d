#include "preload/driver.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stddef.h>

#include "base/memory.h"

static CUresult missing(void)
{
    return CUDA_ERROR_NOT_SUPPORTED;
}

struct driver driver = {
#define CALL(symbol, ...) .symbol = (void *)missing,
#define WATCH(symbol, ...) CALL(symbol)
#define HOOK(symbol, ...) CALL(symbol)
#include "preload/hooks.def"
};

static const struct {
    const char *symbol;
    size_t offset;
} entries[] = {
#define CALL(symbol, ...) {#symbol, offsetof(struct driver, symbol)},
#define WATCH(symbol, ...) CALL(symbol)
#define HOOK(symbol, ...) CALL(symbol)
#include "preload/hooks.def"
};

BEFORE_SANITIZERS void *(*driver_dlsym(void))(void *, const char *)
{
    static const char *const versions[] = {"GLIBC_2.2.5", "GLIBC_2.17", "GLIBC_2.34"};
    static void *_Atomic found;
    for (size_t i = 0; !found && i < COUNT_OF(versions); i++)
        found = dlvsym(RTLD_NEXT, "dlsym", versions[i]);
    return found;
}

/* Racing threads store the same values. A lock would deadlock with a constructor that calls CUDA inside dlopen. */
bool driver_load(bool only_if_present)
{
    static atomic_bool loaded;
    if (loaded)
        return true;
    void *library = dlopen("libcuda.so.1", RTLD_NOW | (only_if_present ? RTLD_NOLOAD : 0));
    for (size_t i = 0; library && i < COUNT_OF(entries); i++) {
        void *entry = driver_dlsym()(library, entries[i].symbol);
        if (entry)
            *(void **)((char *)&driver + entries[i].offset) = entry;
    }
    (void)dlerror();
    if (library)
        loaded = true;
    return library;
}

int driver_attribute(CUdevice_attribute attribute, CUdevice device)
{
    int value = 0;
    return driver.cuDeviceGetAttribute(&value, attribute, device) ? 0 : value;
}

unsigned driver_sm(CUdevice device)
{
    return 10 * driver_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device) +
           driver_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
}

const char *driver_error_name(CUresult result)
{
    const char *name = NULL;
    return driver.cuGetErrorName(result, &name) ? "an unknown error" : name;
}

struct driver_scope driver_scope_begin(CUcontext context)
{
    CUcontext current = NULL;
    struct driver_scope scope = {.mode = CU_STREAM_CAPTURE_MODE_RELAXED};
    driver.cuCtxGetCurrent(&current);
    scope.pushed = context && context != current && !driver.cuCtxPushCurrent_v2(context);
    driver.cuThreadExchangeStreamCaptureMode(&scope.mode);
    return scope;
}

void driver_scope_end(struct driver_scope *scope)
{
    CUcontext popped = NULL;
    driver.cuThreadExchangeStreamCaptureMode(&scope->mode);
    if (scope->pushed)
        driver.cuCtxPopCurrent_v2(&popped);
}
