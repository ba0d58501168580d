/* A libcuda.so.1 with one GPU that takes every launch and runs none, so the self-test can only fail on it.
 * IDLE_SM is its compute capability, and IDLE_CONTEXT_ERROR and IDLE_LAUNCH_ERROR are what those calls return. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAJOR = 75, MINOR = 76, ALIGNMENT = 256 };

static int setting(const char *name, int fallback)
{
    const char *value = getenv(name);
    return value ? (int)strtol(value, NULL, 10) : fallback;
}

#define API(name, result, ...) \
    int name(__VA_ARGS__);     \
    int name(__VA_ARGS__)      \
    {                          \
        return (result);       \
    }
#define NOTHING(name) API(name, 0, void)
#define GIVES(name, type, value) API(name, (*ret = (value), 0), type *ret) // NOLINT(bugprone-macro-parentheses)

/* clang-format off */
NOTHING(cuInit) NOTHING(cuCtxSetCurrent) NOTHING(cuCtxSetLimit) NOTHING(cuCtxSynchronize) NOTHING(cuMemFree_v2)
NOTHING(cuMemHostRegister_v2) NOTHING(cuMemcpyHtoD_v2) NOTHING(cuMemcpyHtoDAsync_v2) NOTHING(cuMemsetD32Async)
NOTHING(cuStreamCreate) NOTHING(cuStreamSynchronize) NOTHING(cuTensorMapEncodeTiled)
GIVES(cuDriverGetVersion, int, setting("IDLE_VERSION", 99000))
GIVES(cuDeviceGetCount, int, 1)
GIVES(cuCtxGetDevice, int, 0)
GIVES(cuCtxGetLimit, size_t, 1024)
GIVES(cuCtxGetCurrent, const void *, "context")
GIVES(cuModuleLoadData, void *, malloc(1))
GIVES(cuModuleLoadDataEx, void *, malloc(1))
GIVES(cuModuleGetFunction, void *, malloc(1))
API(cuDevicePrimaryCtxRetain, (cuCtxGetCurrent(ret), setting("IDLE_CONTEXT_ERROR", 0)), const void **ret)
API(cuLaunchKernel, setting("IDLE_LAUNCH_ERROR", 0), void)
API(cuMemAlloc_v2, posix_memalign(ret, ALIGNMENT, size), void **ret, size_t size)
API(cuDeviceGetUuid_v2, !memset(ret, 1, 16), char *ret)
API(cuDeviceGetName, snprintf(ret, size, "Idle GPU") < 0, char *ret, int size)
API(cuGetErrorName, asprintf(ret, "error %d", error) < 0, int error, char **ret)
API(cuDeviceGetAttribute, (*ret = which == MAJOR ? setting("IDLE_SM", 90) / 10 : which == MINOR ? setting("IDLE_SM", 90) % 10 : 1, 0),
    int *ret, int which)
