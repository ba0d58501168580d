#include "cli/module_info.h"

#include <string.h>
#include <sys/param.h>

_Static_assert(sizeof(struct cubin_param) == sizeof(struct gmc_param_info), "parameters are copied as they are");
_Static_assert((int)CUBIN_VARIABLE_MANAGED == GMC_VARIABLE_MANAGED &&
                   (int)CUBIN_VARIABLE_CONSTANT == GMC_VARIABLE_CONSTANT,
               "kinds of variable are copied as they are");

struct builder {
    struct module_info info;
    size_t capacity;
};

/* Returns the offset of the copy. */
static uint32_t put(struct builder *builder, const void *bytes, size_t size)
{
    size_t offset = builder->info.size;
    size_t end = ROUND_UP(offset + size, sizeof(uint64_t));
    if (end > builder->capacity) {
        builder->capacity = MAX(end, 2 * builder->capacity);
        builder->info.bytes = xreallocarray(builder->info.bytes, builder->capacity, 1);
    }
    memset(builder->info.bytes + offset, 0, end - offset);
    if (size)
        memcpy(builder->info.bytes + offset, bytes, size);
    builder->info.size = end;
    return (uint32_t)offset;
}

static uint32_t put_text(struct builder *builder, const char *text)
{
    return put(builder, text, strlen(text) + 1);
}

static uint32_t put_kernels(struct builder *builder, const struct cubin *cubin, const struct instrumented *result,
                            const struct filters *filters)
{
    AUTO_FREE struct gmc_kernel_info *kernels = xcalloc(result->kernels.count, sizeof *kernels);
    struct gmc_kernel_info *out = kernels;
    ARRAY_EACH (kernel, result->kernels) {
        const struct cubin_function *function = &cubin->functions.items[kernel->plan.function];
        out->plan = kernel->plan;
        out->name = put_text(builder, function->name);
        out->flags = filters_exclude_kernel(filters, function->name) ? GMC_KERNEL_EXCLUDED : 0;
        out->param_count = (uint32_t)function->params.count;
        out->params = put(builder, function->params.items, function->params.count * sizeof *function->params.items);
        out->pointers = put(builder, kernel->pointers, kernel->plan.pointer_count * sizeof *kernel->pointers);
        out->bounds = put(builder, kernel->bounds, kernel->plan.bound_count * sizeof *kernel->bounds);
        out++;
    }
    return put(builder, kernels, result->kernels.count * sizeof *kernels);
}

static uint32_t put_variables(struct builder *builder, const struct cubin *cubin)
{
    AUTO_FREE struct gmc_variable_info *variables = xcalloc(cubin->variables.count, sizeof *variables);
    struct gmc_variable_info *out = variables;
    ARRAY_EACH (variable, cubin->variables)
        *out++ = (struct gmc_variable_info){.size = variable->size,
                                            .name = put_text(builder, variable->has_namesake ? "" : variable->name),
                                            .kind = variable->kind,
                                            .padding = variable->padding};
    return put(builder, variables, cubin->variables.count * sizeof *variables);
}

struct module_info module_info_build(const struct cubin *cubin, const struct instrumented *result,
                                     const struct filters *filters)
{
    struct gmc_module_info header = {.kernel_count = (uint32_t)result->kernels.count,
                                     .variable_count = (uint32_t)cubin->variables.count};
    struct builder builder = {0};
    (void)put(&builder, &header, sizeof header);
    header.kernels = put_kernels(&builder, cubin, result, filters);
    header.variables = put_variables(&builder, cubin);
    memcpy(builder.info.bytes, &header, sizeof header);
    return builder.info;
}

static int compare_function(const void *function, const void *kernel)
{
    uint32_t wanted = *(const uint32_t *)function;
    uint32_t found = ((const struct gmc_kernel_info *)kernel)->plan.function;
    return (wanted > found) - (wanted < found);
}

const struct gmc_kernel_info *module_info_kernel(const struct module_info *info, uint32_t function)
{
    const struct gmc_module_info *header = (const void *)info->bytes;
    if (!header)
        return NULL;
    return bsearch(&function, info->bytes + header->kernels, header->kernel_count, sizeof(struct gmc_kernel_info),
                   compare_function);
}

const char *module_info_name(const struct module_info *info, const struct gmc_kernel_info *kernel)
{
    return (const char *)info->bytes + kernel->name;
}

static uint32_t argument_at(const struct module_info *info, const struct gmc_kernel_info *kernel, uint32_t offset)
{
    const struct gmc_param_info *params = (const void *)(info->bytes + kernel->params);
    for (uint32_t i = 0; i < kernel->param_count; i++)
        if (offset - params[i].offset < params[i].size)
            return i + 1;
    return 0;
}

uint32_t module_info_argument(const struct module_info *info, const struct gmc_kernel_info *kernel, uint32_t pointer)
{
    if (pointer >= kernel->plan.pointer_count)
        return 0;
    const struct gmc_pointer_rule *rule = (const struct gmc_pointer_rule *)(info->bytes + kernel->pointers) + pointer;
    uint32_t argument = rule->offset_count ? argument_at(info, kernel, rule->offsets[0]) : 0;
    for (unsigned i = 1; i < rule->offset_count; i++)
        if (argument_at(info, kernel, rule->offsets[i]) != argument)
            return 0;
    return argument;
}
