/* The driver double's devices, contexts, streams and entry points. */
#include <dlfcn.h>
#include <stdio.h>

#include "internal.h"

struct CUctx_st {
    CUdevice device;
    atomic_int references;
    CUcontext primary; /* of a green context */
};

struct double_state double_state = {.stack_limit = DOUBLE_STACK_LIMIT};
static bool initialised;
static char core_path[1024];
static CUresult hidden_error;
static unsigned waits_until_error;
static struct CUctx_st primaries[] = {{.device = 0}, {.device = 1}};
static _Thread_local CUcontext context_stack[8];
static _Thread_local int depth;

CUcontext double_current(void)
{
    CUcontext context = context_stack[depth];
    return context && context->primary ? context->primary : context;
}

CUdevice double_device(void)
{
    return double_current()->device;
}

unsigned double_sm(CUdevice device)
{
    return device && double_state.second_sm ? double_state.second_sm : 90;
}

API(cuInit, unsigned flags)
{
    initialised = true;
    return CUDA_SUCCESS;
}

/* Like the real one, it gives the driver's own addresses, never those of an interposer. */
API(cuGetProcAddress_v2, const char *name, void **ret, int version, cuuint64_t flags, void *status)
{
    void *(*real_dlsym)(void *, const char *) =
        dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5") ?: dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.17");
    void *self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    const char *suffixes[] = {flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM ? "_ptsz" : "_v2", "_v2", ""};
    *ret = NULL;
    for (size_t i = 0; i < 3 && !*ret; i++) {
        char symbol[128];
        snprintf(symbol, sizeof symbol, "%s%s", name, suffixes[i]);
        *ret = real_dlsym(self, symbol);
    }
    return CUDA_SUCCESS;
}

API(cuGetErrorName, CUresult result, const char **ret)
{
    *ret = result == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : "CUDA_ERROR_OTHER";
    return CUDA_SUCCESS;
}

API(cuDeviceGetCount, int *ret)
{
    *ret = 2;
    return initialised ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

API(cuDeviceGetAttribute, int *ret, CUdevice_attribute attribute, CUdevice device)
{
    unsigned sm = double_sm(device);
    *ret = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR   ? sm / 10
           : attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? sm % 10
           : attribute == CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS   ? double_state.pageable
                                                                       : 1;
    return CUDA_SUCCESS;
}

API(cuDeviceGetPCIBusId, char *ret, int size, CUdevice device)
{
    snprintf(ret, size, "0000:0%d:00.0", device);
    return CUDA_SUCCESS;
}

API(cuDeviceTotalMem_v2, size_t *ret, CUdevice device)
{
    *ret = DOUBLE_MEMORY_BYTES;
    return CUDA_SUCCESS;
}

API(cuDevicePrimaryCtxRetain, CUcontext *ret, CUdevice device)
{
    *ret = &primaries[device];
    primaries[device].references++;
    return CUDA_SUCCESS;
}

API(cuDevicePrimaryCtxReset_v2, CUdevice device)
{
    double_free_context_memory(&primaries[device]);
    double_state.sticky = CUDA_SUCCESS;
    if (double_state.after_reset)
        double_state.after_reset();
    return CUDA_SUCCESS;
}

API(cuDevicePrimaryCtxRelease_v2, CUdevice device)
{
    return --primaries[device].references ? CUDA_SUCCESS : double_cuDevicePrimaryCtxReset_v2(device);
}

API(cuDevicePrimaryCtxGetState, CUdevice device, unsigned *ret_flags, int *ret_active)
{
    *ret_active = primaries[device].references > 0;
    return CUDA_SUCCESS;
}

/* A green context serves as its own CUcontext. */
API(cuGreenCtxCreate, CUcontext *ret, void *resources, CUdevice device, unsigned flags)
{
    *ret = calloc(1, sizeof **ret);
    return double_cuDevicePrimaryCtxRetain(&(*ret)->primary, device);
}

API(cuGreenCtxDestroy, CUcontext green)
{
    return double_cuDevicePrimaryCtxRelease_v2(green->primary->device);
}

API(cuStreamGetGreenCtx, CUstream stream, CUcontext *ret)
{
    *ret = context_stack[depth]->primary ? context_stack[depth] : NULL;
    return CUDA_SUCCESS;
}

API(cuCtxSetCurrent, CUcontext context)
{
    context_stack[depth] = context;
    return CUDA_SUCCESS;
}

API(cuCtxGetCurrent, CUcontext *ret)
{
    *ret = context_stack[depth];
    return CUDA_SUCCESS;
}

API(cuCtxPushCurrent_v2, CUcontext context)
{
    context_stack[++depth] = context;
    return CUDA_SUCCESS;
}

API(cuCtxPopCurrent_v2, CUcontext *ret)
{
    *ret = context_stack[depth--];
    return CUDA_SUCCESS;
}

API(cuCtxGetDevice, CUdevice *ret)
{
    *ret = double_current()->device;
    return CUDA_SUCCESS;
}

API(cuCtxGetLimit, size_t *ret, CUlimit limit)
{
    *ret = limit == CU_LIMIT_STACK_SIZE ? double_state.stack_limit : 8 << 20;
    return CUDA_SUCCESS;
}

API(cuCtxSetLimit, CUlimit limit, size_t value)
{
    if (limit == CU_LIMIT_STACK_SIZE)
        double_state.stack_limit = value;
    return CUDA_SUCCESS;
}

API(cuCoredumpSetAttributeGlobal, int setting, const char *value, size_t *size)
{
    enum { SETTING_FILE = 5 };
    if (setting == SETTING_FILE)
        snprintf(core_path, sizeof core_path, "%s", value);
    return CUDA_SUCCESS;
}

void double_dump_core(CUresult error, const void *bytes, size_t size)
{
    FILE *file = fopen(core_path, "w");
    if (!file || fwrite(bytes, 1, size, file) != size || fclose(file))
        abort();
    hidden_error = error;
    waits_until_error = 3;
}

API(cuCtxSynchronize, void)
{
    if (waits_until_error && !--waits_until_error)
        double_state.sticky = hidden_error;
    double_state.waits++;
    return double_state.sticky;
}

API(cuStreamCreate, CUstream *ret, unsigned flags)
{
    *ret = calloc(1, sizeof **ret);
    (*ret)->flags = flags;
    return CUDA_SUCCESS;
}

API(cuStreamDestroy_v2, CUstream stream)
{
    free(stream);
    return CUDA_SUCCESS;
}

API(cuStreamGetCtx, CUstream stream, CUcontext *ret)
{
    *ret = double_current();
    return CUDA_SUCCESS;
}

API(cuStreamGetFlags, CUstream stream, unsigned *ret)
{
    *ret = stream->flags;
    return CUDA_SUCCESS;
}

API(cuStreamSynchronize, CUstream stream)
{
    if (!capture_of(stream))
        return double_cuCtxSynchronize();
    stream->invalidated = true;
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

API(cuEventCreate, CUevent *ret, unsigned flags)
{
    static atomic_uintptr_t last;
    *ret = (CUevent)++last;
    return CUDA_SUCCESS;
}

API(cuEventRecord, CUevent event, CUstream stream)
{
    return double_state.sticky;
}

API(cuEventQuery, CUevent event)
{
    return double_state.sticky;
}

API(cuStreamWaitEvent, CUstream stream, CUevent event, unsigned flags)
{
    return double_state.sticky;
}
