#include "cli/module.h"

#include <string.h>

#include "cli/descriptor.h"
#include "cli/rewrite.h"
#include "image/ptx.h"

struct module *module_create(uint8_t *packed, size_t size, unsigned sm, unsigned rewrite_flags, struct module *source)
{
    static atomic_uint last_id;
    struct module *module = xcalloc(1, sizeof *module);
    module->references = 1;
    module->id = ++last_id;
    module->sm = sm;
    module->rewrite_flags = rewrite_flags;
    module->packed = packed;
    module->packed_size = size;
    module->source = module_retain(source);
    return module;
}

struct module *module_retain(struct module *module)
{
    if (module)
        module->references++;
    return module;
}

static void close_original(struct module *module)
{
    if (module->symbols)
        device_symbols_destroy(TAKE(module->symbols));
    if (module->cubin)
        cubin_close(TAKE(module->cubin));
    image_deinit(&module->image);
    module->image = (struct image){0};
}

void module_release(struct module *module)
{
    while (module && --module->references == 0) {
        AUTO_FREE struct module *last = module;
        module = last->source;
        close_original(last);
        error_destroy(last->declined);
        free(last->packed);
        free(last->info.bytes);
        free(last->unchecked.items);
    }
}

static struct error *open_original(struct module *module)
{
    TRY(image_unpack(module->packed, module->packed_size, module->sm, &module->image));
    if (module->image.kind != IMAGE_CUBIN)
        return NULL;
    return rewrite_open(&module->image, &module->cubin);
}

static void keep_results(struct module *module, const struct instrumented *result, const struct filters *filters)
{
    module->info = module_info_build(module->cubin, result, filters);
    module->out_of_scope = result->out_of_scope;
    ARRAY_EACH (accesses, result->unchecked) {
        if (module->cubin->functions.items[accesses->function].is_kernel)
            ARRAY_PUSH(module->unchecked, *accesses);
        else if (!module->callee_reason)
            module->callee_reason = accesses->reason;
    }
}

struct error *module_rewrite(const struct module *module, struct rewrite *ret)
{
    return rewrite_cubin(module->cubin, module->rewrite_flags, 0, ret);
}

static struct error *rewrite_module(struct module *module, const struct filters *filters, int *ret_fd)
{
    struct rewrite rewrite;
    struct error *err = module_rewrite(module, &rewrite);
    if (!err) {
        keep_results(module, &rewrite.result, filters);
        *ret_fd = descriptor_take(&rewrite.fd);
    }
    rewrite_deinit(&rewrite);
    return err;
}

static bool has_no_code(const struct module *module)
{
    struct image_extent extent;
    return image_extent_within(module->packed, module->packed_size, module->sm, 0, &extent) == IMAGE_NO_CODE;
}

static struct error *build(struct module *module, const struct filters *filters, int *ret_fd)
{
    TRY(rewrite_check_gpu(module->sm));
    struct error *err = open_original(module);
    if (err) {
        module->unreadable = !has_no_code(module);
        return err;
    }
    const struct image *image = &module->image;
    if (image->kind == IMAGE_PTX) {
        module->outcome = GMC_IMAGE_PTX;
        AUTO_FREE char *padded = ptx_pad_shared((const char *)image->bytes);
        return padded ? descriptor_holding(padded, strlen(padded) + 1, ret_fd)
                      : descriptor_holding(image->bytes, image->size + 1, ret_fd);
    }
    if (!module->cubin)
        return error_create("the image holds only LTO IR, which the driver links out of our sight");
    if (module->cubin->relocatable) {
        module->outcome = GMC_IMAGE_RELOCATABLE;
        return descriptor_holding(image->bytes, image->size, ret_fd);
    }
    TRY(cubin_retarget(module->cubin, module->sm));
    module->outcome = GMC_IMAGE_REWRITTEN;
    return rewrite_module(module, filters, ret_fd);
}

int module_build(struct module *module, const struct filters *filters)
{
    int fd = -1;
    module->declined = build(module, filters, &fd);
    close_original(module);
    if (module->declined) {
        module->outcome = GMC_IMAGE_DECLINED;
        free(TAKE(module->packed));
        module->packed_size = 0;
    }
    return fd;
}

struct device_symbols *module_symbols(struct module *module)
{
    if (!module->symbols && module->outcome == GMC_IMAGE_REWRITTEN) {
        close_original(module);
        error_destroy(open_original(module));
        module->symbols = module->cubin ? device_symbols_create(module->cubin) : NULL;
    }
    return module->symbols;
}

char *module_ptx_line(const struct module *module, uint32_t line)
{
    struct module *source = module->source;
    if (!source || source->outcome != GMC_IMAGE_PTX || !line)
        return NULL;
    if (!source->image.bytes)
        error_destroy(open_original(source));
    const char *text = (const char *)source->image.bytes;
    while (text && --line) {
        text = strchr(text, '\n');
        text += text != NULL;
    }
    return text ? xasprintf("%.*s", (int)strcspn(text, "\r\n"), text) : NULL;
}

const char *module_unchecked_reason(const struct module *module, uint32_t function)
{
    if (module->declined)
        return module->declined->message;
    ARRAY_EACH (accesses, module->unchecked)
        if (accesses->function == function)
            return accesses->reason;
    return module->callee_reason;
}
