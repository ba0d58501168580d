#include "preload/arguments.h"

#include <sys/param.h>

struct buffer {
    const uint8_t *bytes;
    const size_t *size;
};

static struct buffer read_extra(void **extra)
{
    struct buffer buffer = {0};
    for (; extra && *extra != CU_LAUNCH_PARAM_END; extra += 2) {
        if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER)
            buffer.bytes = extra[1];
        else if (*extra == CU_LAUNCH_PARAM_BUFFER_SIZE)
            buffer.size = extra[1];
        else
            break;
    }
    return buffer;
}

static void use_params(struct arguments *arguments, const struct kernel *kernel, void **params)
{
    const struct gmc_kernel_info *info = kernel->info;
    const struct gmc_param_info *layout = MODULE_ARRAY(kernel->module, struct gmc_param_info, info->params);
    arguments->params = (void **)ROUND_UP((uintptr_t)arguments->bytes + arguments->total_size, sizeof(void *));
    arguments->extra = NULL;
    for (uint32_t i = 0; i < info->param_count; i++)
        arguments->params[i] = memcpy(arguments->bytes + layout[i].offset, params[i], layout[i].size);
    arguments->params[info->param_count] = arguments->added;
}

static void use_extra(struct arguments *arguments, struct buffer buffer)
{
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, arguments->bytes, CU_LAUNCH_PARAM_BUFFER_SIZE,
                     &arguments->total_size, CU_LAUNCH_PARAM_END};
    memcpy(arguments->bytes, buffer.bytes, MIN(*buffer.size, arguments->own_size));
    arguments->extra = memcpy(arguments->extra_storage, extra, sizeof extra);
    arguments->params = NULL;
}

static bool has_all_params(const struct kernel *kernel, void **params)
{
    for (uint32_t i = 0; i < kernel->info->param_count; i++) {
        if (!params || !params[i])
            return false;
    }
    return true;
}

bool arguments_init(struct arguments *arguments, const struct kernel *kernel, void **params, void **extra)
{
    const struct gmc_kernel_info *info = kernel->info;
    struct buffer buffer = read_extra(extra);
    bool packed = buffer.bytes && buffer.size && info->param_count;
    if (packed ? params != NULL : !has_all_params(kernel, params))
        return false;

    arguments->own_size = info->plan.launch_offset;
    arguments->total_size = info->plan.launch_offset + info->plan.launch_size;
    /* The added argument is aligned in the bank, whose parameters need not start at a multiple of 16. */
    size_t skew = -(size_t)info->plan.launch_offset % _Alignof(struct gmc_launch);
    size_t needed = skew + arguments->total_size + (info->param_count + 2) * sizeof(void *);
    arguments->allocated = needed > sizeof arguments->storage ? xcalloc(1, needed) : NULL;
    arguments->bytes = (uint8_t *)(arguments->allocated ?: arguments->storage) + skew;
    arguments->added = (struct gmc_launch *)(arguments->bytes + info->plan.launch_offset);
    memset(arguments->bytes, 0, arguments->total_size);
    if (packed)
        use_extra(arguments, buffer);
    else
        use_params(arguments, kernel, params);
    return true;
}

void arguments_deinit(struct arguments *arguments)
{
    free(arguments->allocated);
}

const void *arguments_added(const struct kernel *kernel, void **params, void **extra)
{
    const struct gmc_kernel_plan *plan = &kernel->info->plan;
    if (params)
        return params[kernel->info->param_count];
    struct buffer buffer = read_extra(extra);
    bool whole = buffer.bytes && buffer.size && *buffer.size >= plan->launch_offset + plan->launch_size;
    return whole ? buffer.bytes + plan->launch_offset : NULL;
}
