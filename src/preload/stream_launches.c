/* Hooks that launch a kernel in a stream. */
#include "preload/launch.h"

enum { ATTRIBUTE_COMPLETION_EVENT = 12 }; /* older headers lack it */

CUresult on_launch(struct call *call, CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared, CUstream stream,
                   void **params, void **extra)
{
    struct launch launch;
    struct launch_request request = {function, call_stream(call, stream), .shared_bytes = shared, .params = params,
                                     .extra = extra};
    return launch_begin(&launch, call, &request)
               ?: launch_end(&launch, FORWARD(cuLaunchKernel)(function, grid_x, grid_y, grid_z, block_x, block_y,
                                                              block_z, shared, stream, launch.params, launch.extra));
}

static bool has_attribute(const CUlaunchConfig *config, unsigned id)
{
    for (unsigned i = 0; config->attrs && i < config->numAttrs; i++) {
        if (config->attrs[i].id == id)
            return true;
    }
    return false;
}

CUresult on_launch_ex(struct call *call, const CUlaunchConfig *config, CUfunction function, void **params, void **extra)
{
    if (!config)
        return FORWARD(cuLaunchKernelEx)(config, function, params, extra);
    struct launch launch;
    struct launch_request request = {function, call_stream(call, config->hStream),
                                     .shared_bytes = config->sharedMemBytes, .params = params, .extra = extra};
    request.cluster = has_attribute(config, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
    request.updatable = has_attribute(config, ATTRIBUTE_DEVICE_UPDATABLE);
    if (has_attribute(config, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT) ||
        has_attribute(config, ATTRIBUTE_COMPLETION_EVENT))
        call->traits |= ORDERS;
    return launch_begin(&launch, call, &request)
               ?: launch_end(&launch, FORWARD(cuLaunchKernelEx)(config, function, launch.params, launch.extra));
}

CUresult on_launch_cooperative(struct call *call, CUfunction function, unsigned grid_x, unsigned grid_y,
                               unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                               CUstream stream, void **params)
{
    struct launch launch;
    struct launch_request request = {function, call_stream(call, stream), .shared_bytes = shared, .params = params};
    return launch_begin(&launch, call, &request)
               ?: launch_end(&launch,
                             FORWARD(cuLaunchCooperativeKernel)(function, grid_x, grid_y, grid_z, block_x, block_y,
                                                                block_z, shared, stream, launch.params));
}

CUresult on_launch_multi_device(struct call *call, CUDA_LAUNCH_PARAMS *given, unsigned count, unsigned flags)
{
    int devices = 0;
    if (!given || driver.cuDeviceGetCount(&devices) || count > (unsigned)devices)
        return FORWARD(cuLaunchCooperativeKernelMultiDevice)(given, count, flags);
    AUTO_FREE CUDA_LAUNCH_PARAMS *parts = memcpy(xcalloc(count, sizeof *parts), given, count * sizeof *parts);
    AUTO_FREE struct launch *launches = xcalloc(count, sizeof *launches);
    CUresult result = CUDA_SUCCESS;
    unsigned begun = 0;
    while (begun < count && !result) {
        CUDA_LAUNCH_PARAMS *part = &parts[begun];
        struct launch_request request = {part->function, call_stream(call, part->hStream),
                                         .shared_bytes = part->sharedMemBytes, .params = part->kernelParams};
        result = launch_begin(&launches[begun], call, &request);
        part->kernelParams = launches[begun].params;
        begun += !result;
    }
    if (!result)
        result = FORWARD(cuLaunchCooperativeKernelMultiDevice)(parts, count, flags);
    for (unsigned i = 0; i < begun; i++)
        launch_end(&launches[i], result);
    return result;
}

/* The oldest interface keeps arguments in the function, where we cannot read them. With zeros in their place no bound
 * is known, and the slow path judges every access. */
static CUresult begin_legacy(struct launch *launch, struct call *call, CUfunction function, CUstream stream)
{
    const struct kernel *kernel = modules_identify(function);
    size_t size = 0;
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &size, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
    struct launch_request request = {function, call_stream(call, stream),
                                     .shared_bytes = kernel ? kernel->legacy_shared : 0, .extra = extra};
    CUresult result = launch_begin(launch, call, &request);
    if (result || !launch->extended)
        return result;
    const struct arguments *arguments = &launch->arguments;
    result = driver.cuParamSetSize(function, arguments->total_size)
                 ?: driver.cuParamSetv(function, arguments->own_size, arguments->added,
                                       arguments->total_size - arguments->own_size);
    return result ? launch_end(launch, result) : result;
}

CUresult on_launch_legacy(struct call *call, CUfunction function)
{
    struct launch launch;
    return begin_legacy(&launch, call, function, NULL) ?: launch_end(&launch, FORWARD(cuLaunch)(function));
}

CUresult on_launch_grid(struct call *call, CUfunction function, int width, int height)
{
    struct launch launch;
    return begin_legacy(&launch, call, function, NULL)
               ?: launch_end(&launch, FORWARD(cuLaunchGrid)(function, width, height));
}

CUresult on_launch_grid_async(struct call *call, CUfunction function, int width, int height, CUstream stream)
{
    struct launch launch;
    return begin_legacy(&launch, call, function, stream)
               ?: launch_end(&launch, FORWARD(cuLaunchGridAsync)(function, width, height, stream));
}
