/* Hooks that hand out kernels, and those that answer questions about them as the original code would have. */
#include "preload/launch.h"

CUresult on_get_kernel(struct call *call, void **ret, void *handle, const char *name)
{
    CUresult result = FORWARD(cuModuleGetFunction)(ret, handle, name);
    if (result)
        return result;
    HOLD(LOCK_STATE);
    struct module *module = modules_find(handle);
    if (module)
        modules_alias_kernel(*ret, modules_kernel_named(module, name), modules_context_of(handle));
    return result;
}

CUresult on_kernel_get_function(struct call *call, CUfunction *ret, CUkernel handle)
{
    CUresult result = FORWARD(cuKernelGetFunction)(ret, handle);
    struct kernel *kernel = result ? NULL : modules_identify(handle);
    const struct context *context = kernel ? context_current() : NULL;
    HOLD(LOCK_STATE);
    if (kernel)
        modules_alias_kernel(*ret, kernel, context);
    return result;
}

CUresult on_library_get_module(struct call *call, CUmodule *ret, CUlibrary handle)
{
    CUresult result = FORWARD(cuLibraryGetModule)(ret, handle);
    const struct context *context = result ? NULL : context_current();
    HOLD(LOCK_STATE);
    struct module *library = modules_find(handle);
    if (context && library)
        modules_alias_module(*ret, library, context);
    return result;
}

static bool is_changed(CUfunction_attribute attribute)
{
    return attribute == CU_FUNC_ATTRIBUTE_NUM_REGS || attribute == CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES;
}

static void restore_attribute(int *value, CUfunction_attribute attribute, const struct kernel *kernel)
{
    if (!kernel_is_rewritten(kernel))
        return;
    if (attribute == CU_FUNC_ATTRIBUTE_NUM_REGS)
        *value = kernel->info->plan.registers;
    else if (*value >= GMC_STACK_RESERVE)
        *value -= GMC_STACK_RESERVE;
}

CUresult on_function_attribute(struct call *call, int *ret, CUfunction_attribute attribute, CUfunction handle)
{
    CUresult result = FORWARD(cuFuncGetAttribute)(ret, attribute, handle);
    if (!result && is_changed(attribute))
        restore_attribute(ret, attribute, launch_kernel(handle, NULL));
    return result;
}

CUresult on_kernel_attribute(struct call *call, int *ret, CUfunction_attribute attribute, CUkernel handle,
                             CUdevice device)
{
    CUresult result = FORWARD(cuKernelGetAttribute)(ret, attribute, handle, device);
    if (!result && is_changed(attribute))
        restore_attribute(ret, attribute, modules_kernel_for(modules_identify(handle), driver_sm(device)));
    return result;
}

static CUresult note_attribute(CUresult result, CUfunction_attribute attribute, const void *handle)
{
    struct kernel *kernel =
        !result && attribute == CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH ? modules_identify(handle) : NULL;
    if (kernel)
        kernel->cluster = CLUSTER_MAYBE;
    return result;
}

CUresult on_function_set_attribute(struct call *call, CUfunction handle, CUfunction_attribute attribute, int value)
{
    return note_attribute(FORWARD(cuFuncSetAttribute)(handle, attribute, value), attribute, handle);
}

CUresult on_kernel_set_attribute(struct call *call, CUfunction_attribute attribute, int value, CUkernel handle,
                                 CUdevice device)
{
    return note_attribute(FORWARD(cuKernelSetAttribute)(attribute, value, handle, device), attribute, handle);
}

/* Programs count parameters by asking until the driver refuses. */
CUresult on_param_info(struct call *call, void *handle, size_t index, size_t *ret_offset, size_t *ret_size)
{
    const struct kernel *kernel = launch_kernel(handle, NULL);
    if (kernel_is_rewritten(kernel) && index == kernel->info->param_count)
        index++;
    return FORWARD(cuFuncGetParamInfo)(handle, index, ret_offset, ret_size);
}

CUresult on_set_shared_size(struct call *call, CUfunction handle, unsigned bytes)
{
    CUresult result = FORWARD(cuFuncSetSharedSize)(handle, bytes);
    struct kernel *kernel = result ? NULL : modules_identify(handle);
    if (kernel)
        kernel->legacy_shared = bytes;
    return result;
}
