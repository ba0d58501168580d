#include "preload/variables.h"

#include <sys/param.h>

#include "preload/call.h"
#include "preload/journal.h"
#include "preload/registry.h"

static uint32_t count_of(const struct module *module)
{
    const struct gmc_module_info *info = module->rewritten.info.bytes;
    return info ? info->variable_count : 0;
}

static const struct gmc_variable_info *variable_at(const struct module *module, uint32_t index)
{
    const struct gmc_module_info *info = module->rewritten.info.bytes;
    return &MODULE_ARRAY(module, struct gmc_variable_info, info->variables)[index];
}

const struct span *variables_of(const struct module *module, const struct context *context)
{
    ARRAY_EACH (binding, module->bindings) {
        if (binding->context == context)
            return binding->variables;
    }
    return NULL;
}

static bool is_bound(const struct module *module, const struct context *context)
{
    HOLD(LOCK_STATE);
    return variables_of(module, context);
}

/* The span includes the padding, which the driver takes for part of the variable. Constants are left out: kernels read
 * them through their bank, where the checks know their bounds. */
static struct span locate(const struct module *module, const struct gmc_variable_info *variable)
{
    const char *name = MODULE_ARRAY(module, char, variable->name);
    __typeof__(driver.cuModuleGetGlobal_v2) get = driver.cuModuleGetGlobal_v2;
    if (!module->context)
        get = variable->kind == GMC_VARIABLE_MANAGED ? driver.cuLibraryGetManaged : driver.cuLibraryGetGlobal;
    CUdeviceptr start = 0;
    size_t size = 0;
    if (variable->kind == GMC_VARIABLE_CONSTANT || get(&start, &size, module->handle, name) || size < variable->size)
        return (struct span){0};
    return (struct span){start, size};
}

static void add_block(const struct module *module, const struct context *context,
                      const struct gmc_variable_info *variable, struct span span)
{
    const struct block *known = registry_find(LAYER_DRIVER, span.start);
    if (!span.size || (block_is_live(known) && known->owner == module))
        return;
    struct block model = {.start = span.start, .end = span.start + span.size, .owner = module};
    model.context = variable->kind == GMC_VARIABLE_MANAGED ? module->context : context;
    model.record = (struct gmc_block){.kind = GMC_BLOCK_VARIABLE,
                                      .size = variable->size,
                                      .name = journal_text(MODULE_ARRAY(module, char, variable->name))};
    registry_add(LAYER_DRIVER, &model);
}

void variables_bind(struct module *module, const struct context *context)
{
    uint32_t count = count_of(module);
    if (!count || is_bound(module, context))
        return;
    AUTO_FREE struct span *spans = xcalloc(count, sizeof *spans);
    struct driver_scope scope = driver_scope_begin(context->handle);
    for (uint32_t i = 0; i < count; i++)
        spans[i] = locate(module, variable_at(module, i));
    driver_scope_end(&scope);

    HOLD(LOCK_STATE);
    if (variables_of(module, context))
        return;
    for (uint32_t i = 0; i < count; i++) {
        add_block(module, context, variable_at(module, i), spans[i]);
        spans[i].size = MIN(spans[i].size, variable_at(module, i)->size);
    }
    ARRAY_PUSH(module->bindings, {context, TAKE(spans)});
}

void variables_unbind(struct module *module, const struct context *context)
{
    for (size_t i = module->bindings.count; i-- > 0;) {
        struct binding *binding = &module->bindings.items[i];
        if (context && binding->context != context)
            continue;
        for (uint32_t j = 0; j < count_of(module); j++) {
            struct block *block = registry_find(LAYER_DRIVER, binding->variables[j].start);
            if (block && block->owner == module && (!context || block->context == context))
                registry_remove(block);
        }
        free(binding->variables);
        *binding = module->bindings.items[--module->bindings.count];
    }
}

static struct module *find_locked(const void *handle)
{
    HOLD(LOCK_STATE);
    return modules_find(handle);
}

static size_t own_size(const struct module *module, const char *name, size_t size)
{
    for (uint32_t i = 0; i < count_of(module); i++) {
        const struct gmc_variable_info *variable = variable_at(module, i);
        if (variable->size + variable->padding == size && !strcmp(MODULE_ARRAY(module, char, variable->name), name))
            return variable->size;
    }
    return size;
}

/* The address may be handed to a kernel of another module before any of this one's is launched. */
CUresult on_get_variable(struct call *call, CUdeviceptr *ret, size_t *ret_size, void *handle, const char *name)
{
    CUresult result = FORWARD(cuModuleGetGlobal_v2)(ret, ret_size, handle, name);
    struct module *module = result ? NULL : find_locked(handle);
    const struct context *context = module ? module->context ?: context_current() : NULL;
    if (context) {
        module = modules_version_for(module, context->sm);
        variables_bind(module, context);
    }
    if (module && ret_size)
        *ret_size = own_size(module, name, *ret_size);
    return result;
}
