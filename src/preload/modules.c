#include "preload/modules.h"

#include "preload/findings.h"
#include "preload/journal.h"
#include "preload/map.h"
#include "preload/session.h"
#include "preload/variables.h"

struct alias {
    struct module *module;
    struct kernel *kernel; /* NULL in the map of modules */
    const struct context *context;
};

static struct map module_handles, kernel_handles;
static struct module foreign = {.rewritten.reason = "it was loaded in a way that gmemcheck does not see"};

uint32_t kernel_name(struct kernel *kernel)
{
    if (!kernel->name_id)
        kernel->name_id = journal_text(kernel->name);
    return kernel->name_id;
}

static struct kernel *add_kernel(struct module *module, const char *name, const struct gmc_kernel_info *info)
{
    size_t length = strlen(name);
    struct kernel *kernel = xcalloc(1, sizeof *kernel + length + 1);
    *kernel = (struct kernel){.module = module, .info = info, .excluded = info && info->flags & GMC_KERNEL_EXCLUDED};
    memcpy(kernel->name, name, length + 1);
    HASH_ADD_KEYPTR(hh, module->kernels, kernel->name, length, kernel);
    return kernel;
}

static struct kernel *find_kernel(const struct module *module, const char *name)
{
    struct kernel *kernel = NULL;
    HASH_FIND_STR(module->kernels, name, kernel);
    return kernel;
}

struct kernel *modules_kernel_named(struct module *module, const char *name)
{
    return find_kernel(module, name) ?: add_kernel(module, name, NULL);
}

static void put_alias(struct map *map, const void *handle, struct alias alias)
{
    struct alias *copy = xcalloc(1, sizeof *copy);
    *copy = alias;
    free(map_put(map, handle, copy));
}

void modules_alias_module(const void *handle, struct module *module, const struct context *context)
{
    put_alias(&module_handles, handle, (struct alias){module, NULL, context});
}

void modules_alias_kernel(const void *handle, struct kernel *kernel, const struct context *context)
{
    put_alias(&kernel_handles, handle, (struct alias){kernel->module, kernel, context});
}

static void add_kernels(struct module *module)
{
    const struct gmc_module_info *info = module->rewritten.info.bytes;
    for (uint32_t i = 0; info && i < info->kernel_count; i++) {
        const struct gmc_kernel_info *kernel = &MODULE_ARRAY(module, struct gmc_kernel_info, info->kernels)[i];
        add_kernel(module, MODULE_ARRAY(module, char, kernel->name), kernel);
    }
}

void modules_add(void *handle, const struct context *context, uint32_t stack, struct bundle bundle)
{
    struct module *first = NULL;
    size_t left = bundle.parts.count;
    do {
        struct module *module = xcalloc(1, sizeof *module);
        *module = (struct module){handle, context, stack, bundle.parts.items[--left], .next = first};
        add_kernels(module);
        first = module;
    } while (left);
    free(bundle.parts.items);
    first->fatbin = bundle.fatbin;
    modules_restore(first);
    JOURNAL_COUNT(modules, 1);
}

struct module *modules_version_for(struct module *module, unsigned sm)
{
    while (module && module->next && module->rewritten.sm != sm)
        module = module->next;
    return module;
}

struct kernel *modules_kernel_for(struct kernel *kernel, unsigned sm)
{
    if (!kernel || !kernel->module->next)
        return kernel;
    HOLD(LOCK_STATE);
    for (const struct module *wanted = modules_version_for(kernel->module, sm); kernel->module != wanted;
         kernel = kernel->next) {
        kernel->next = kernel->next ?: modules_kernel_named(kernel->module->next, kernel->name);
        if (kernel->cluster == CLUSTER_MAYBE)
            kernel->next->cluster = CLUSTER_MAYBE;
    }
    return kernel;
}

struct module *modules_find(const void *handle)
{
    const struct alias *alias = map_get(&module_handles, handle);
    return alias ? alias->module : NULL;
}

const struct context *modules_context_of(const void *handle)
{
    const struct alias *alias = map_get(&kernel_handles, handle) ?: map_get(&module_handles, handle);
    return alias ? alias->context : NULL;
}

/* `owner` is a module or a context. Foreign handles go too, since we cannot tell whose they are. */
static bool drop_alias(void *value, void *owner)
{
    struct alias *alias = value;
    if (alias->module != owner && alias->context != owner && alias->module != &foreign)
        return false;
    free(alias);
    return true;
}

static void drop_aliases(const void *owner)
{
    map_sweep(&module_handles, drop_alias, (void *)owner);
    map_sweep(&kernel_handles, drop_alias, (void *)owner);
}

struct module *modules_withdraw(const void *handle)
{
    struct module *module = modules_find(handle);
    if (!module || module->handle != handle)
        return NULL;
    drop_aliases(module);
    return module;
}

void modules_restore(struct module *module)
{
    modules_alias_module(module->handle, module, module->context);
}

void modules_destroy(struct module *module)
{
    if (module->next)
        modules_destroy(module->next);
    struct kernel *kernel = module->kernels;
    HASH_CLEAR(hh, module->kernels);
    for (struct kernel *next = NULL; kernel; kernel = next) {
        next = kernel->hh.next;
        free(kernel);
    }
    variables_unbind(module, NULL);
    rewritten_deinit(&module->rewritten);
    free(module->bindings.items);
    free(module->fatbin);
    free(module);
}

struct search {
    const char *name;
    ARRAY(struct module *) modules;
};

static bool collect_library(void *value, void *argument)
{
    const struct alias *alias = value;
    struct search *search = argument;
    if (!alias->context && find_kernel(alias->module, search->name))
        ARRAY_PUSH(search->modules, alias->module);
    return false;
}

static bool adopt_in(const struct context *context, CUmodule handle, const struct search *search)
{
    DRIVER_SCOPE(context->handle);
    ARRAY_EACH (library, search->modules) {
        CUmodule candidate = NULL;
        if (!driver.cuLibraryGetModule(&candidate, (*library)->handle) && candidate == handle) {
            modules_alias_module(handle, *library, context);
            return true;
        }
    }
    return false;
}

/* Learns whose module this is, if it is a library's that the program never asked for. A graph may hold kernels of any
 * context, but asking loads the library there, so the current one goes first. */
static void adopt_library_module(CUmodule handle, const char *name, const struct context *current)
{
    struct search search = {.name = name};
    map_sweep(&module_handles, collect_library, &search);
    bool found = current && adopt_in(current, handle, &search);
    for (const struct context *context = contexts; context && !found; context = context->next)
        found = context != current && adopt_in(context, handle, &search);
    free(search.modules.items);
}

static struct kernel *known_kernel(const void *handle)
{
    HOLD(LOCK_STATE);
    const struct alias *alias = map_get(&kernel_handles, handle);
    return alias ? alias->kernel : NULL;
}

/* For handles that did not come from the hooked getters, such as those from an enumeration. */
static struct kernel *ask_driver(const void *handle)
{
    const char *name = NULL;
    CUmodule owner = NULL;
    CUlibrary library = NULL;
    bool is_function =
        !driver.cuFuncGetModule(&owner, (CUfunction)handle) && !driver.cuFuncGetName(&name, (CUfunction)handle);
    if (!is_function && driver.cuKernelGetName(&name, (CUkernel)handle))
        return NULL;
    if (!is_function)
        driver.cuKernelGetLibrary(&library, (CUkernel)handle);
    const struct context *current = is_function ? context_current() : NULL;

    HOLD(LOCK_STATE);
    if (is_function && !modules_find(owner))
        adopt_library_module(owner, name, current);
    const struct alias *alias = map_get(&module_handles, is_function ? (void *)owner : library);
    struct kernel *kernel = modules_kernel_named(alias ? alias->module : &foreign, name);
    modules_alias_kernel(handle, kernel, alias ? alias->context : current);
    return kernel;
}

struct kernel *modules_identify(const void *handle)
{
    return handle ? known_kernel(handle) ?: ask_driver(handle) : NULL;
}

struct kernel *modules_nameless_kernel(void)
{
    return modules_kernel_named(&foreign, "an unknown kernel");
}

struct ending {
    const struct context *context;
    ARRAY(struct module *) modules;
};

static bool leave_context(void *value, void *argument)
{
    const struct alias *alias = value;
    struct ending *ending = argument;
    variables_unbind(modules_version_for(alias->module, ending->context->sm), ending->context);
    if (alias->module->context == ending->context)
        ARRAY_PUSH(ending->modules, alias->module);
    return false;
}

void modules_end_context(const struct context *context)
{
    struct ending ending = {.context = context};
    map_sweep(&module_handles, leave_context, &ending);
    drop_aliases(context);
    ARRAY_EACH (module, ending.modules)
        modules_destroy(*module);
    free(ending.modules.items);
}

static bool report_leak(void *value, void *context)
{
    const struct module *module = ((const struct alias *)value)->module;
    if (module->context && (!context || module->context == context))
        findings_send(NULL, (struct gmc_host_finding){.kind = GMC_FINDING_MODULE_LEAK,
                                                      .stack = module->stack,
                                                      .module = module->rewritten.id});
    return false;
}

void modules_report_leaks(const struct context *context)
{
    if (session_wants(GMC_SETTING_MODULE_LEAKS))
        map_sweep(&module_handles, report_leak, (void *)context);
}
