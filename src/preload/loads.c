/* Hooks that load and unload code. */
#include <fcntl.h>

#include "preload/audit.h"
#include "preload/call.h"
#include "preload/modules.h"
#include "preload/verdicts.h"

struct load {
    struct image image;
    bool is_library;
    unsigned option_count;
    CUlibraryOption *option_keys;
    void **option_values;
    void **ret;
    CUresult (*as_given)(struct call *call, const struct load *load);
};

static CUresult load_bundle(struct call *call, const struct load *load, const struct bundle *bundle)
{
    bool compiled = true;
    ARRAY_EACH (part, bundle->parts) {
        audit_expect_module(part->cubin);
        compiled &= part->compiled;
    }
    const void *bytes = bundle_bytes(bundle);
    if (!bytes)
        return load->as_given(call, load);
    struct jit_options jit = compiled ? (struct jit_options){0} : load->image.options;
    if (!load->is_library)
        return driver.cuModuleLoadDataEx((CUmodule *)load->ret, bytes, jit.count, jit.keys, jit.values);
    return driver.cuLibraryLoadData((CUlibrary *)load->ret, bytes, jit.keys, jit.values, jit.count, load->option_keys,
                                    load->option_values, load->option_count);
}

static CUresult load_checked(struct call *call, const struct load *load)
{
    const struct context *context = load->is_library ? NULL : context_current();
    const struct jit_options *jit = &load->image.options;
    if (!load->ret || (!load->is_library && !context) || (jit->count && (!jit->keys || !jit->values)))
        return load->as_given(call, load);

    struct bundle bundle = bundle_create(&load->image, context);
    CUresult result = load_bundle(call, load, &bundle);
    if (result && bundle_bytes(&bundle) && (result != CUDA_ERROR_OUT_OF_MEMORY || call->frugal)) {
        bundle_decline(&bundle, "the driver refused its rewritten cubin");
        result = load_bundle(call, load, &bundle);
    }
    if (result) {
        bundle_deinit(&bundle);
        return result;
    }
    uint32_t stack = context ? call_stack(call) : 0;
    HOLD(LOCK_STATE);
    modules_add(*load->ret, context, stack, bundle);
    return result;
}

static CUresult load_file(struct call *call, struct load *load)
{
    AUTO_CLOSE int fd = load->image.path ? open(load->image.path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    AUTO_UNMAP struct mapped file = mapped_open(fd);
    load->image.bytes = file.bytes;
    load->image.size = file.size;
    return load_checked(call, load);
}

/* The driver's functions for files and for bytes differ only in what this argument means. */
static const void *source_of(const struct load *load)
{
    return load->image.path ?: load->image.bytes;
}

static CUresult module_as_given(struct call *call, const struct load *load)
{
    return FORWARD(cuModuleLoadData)((CUmodule *)load->ret, source_of(load));
}

static CUresult module_ex_as_given(struct call *call, const struct load *load)
{
    const struct jit_options *jit = &load->image.options;
    return FORWARD(cuModuleLoadDataEx)((CUmodule *)load->ret, source_of(load), jit->count, jit->keys, jit->values);
}

static CUresult library_as_given(struct call *call, const struct load *load)
{
    const struct jit_options *jit = &load->image.options;
    return FORWARD(cuLibraryLoadData)((CUlibrary *)load->ret, source_of(load), jit->keys, jit->values, jit->count,
                                      load->option_keys, load->option_values, load->option_count);
}

CUresult on_module_load(struct call *call, CUmodule *ret, const void *bytes)
{
    return load_checked(call, &(struct load){.image.bytes = bytes, .ret = (void **)ret, .as_given = module_as_given});
}

CUresult on_module_load_file(struct call *call, CUmodule *ret, const char *path)
{
    return load_file(call, &(struct load){.image.path = path, .ret = (void **)ret, .as_given = module_as_given});
}

CUresult on_module_load_ex(struct call *call, CUmodule *ret, const void *bytes, unsigned count, CUjit_option *keys,
                           void **values)
{
    struct image image = {.bytes = bytes, .options = {count, keys, values}};
    return load_checked(call, &(struct load){.image = image, .ret = (void **)ret, .as_given = module_ex_as_given});
}

CUresult on_library_load(struct call *call, CUlibrary *ret, const void *bytes, CUjit_option *jit_keys,
                         void **jit_values, unsigned jit_count, CUlibraryOption *keys, void **values, unsigned count)
{
    struct image image = {.bytes = bytes, .options = {jit_count, jit_keys, jit_values}};
    return load_checked(call, &(struct load){image, true, count, keys, values, (void **)ret, library_as_given});
}

CUresult on_library_load_file(struct call *call, CUlibrary *ret, const char *path, CUjit_option *jit_keys,
                              void **jit_values, unsigned jit_count, CUlibraryOption *keys, void **values,
                              unsigned count)
{
    struct image image = {.path = path, .options = {jit_count, jit_keys, jit_values}};
    return load_file(call, &(struct load){image, true, count, keys, values, (void **)ret, library_as_given});
}

static struct module *withdraw(const void *handle)
{
    HOLD(LOCK_STATE);
    return modules_withdraw(handle);
}

/* The handles go first, since another thread may be given the same ones as soon as the driver is done. */
CUresult on_unload(struct call *call, void *handle)
{
    struct module *module = withdraw(handle);
    CUresult result = FORWARD(cuModuleUnload)(handle);
    verdicts_update();
    HOLD(LOCK_STATE);
    if (module)
        (result ? modules_restore : modules_destroy)(module);
    return result;
}
