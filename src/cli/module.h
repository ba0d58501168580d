/* One image that a process loaded: what became of it, and the original, which faults refer to. */
#pragma once

#include <stdatomic.h>

#include "cli/module_info.h"
#include "cli/rewrite.h"
#include "image/image.h"
#include "symbols/device.h"

/* Once module_build() has returned, only the main thread changes a module. */
struct module {
    atomic_uint references;
    uint32_t id, sm, rewrite_flags;
    uint8_t *packed; /* the image as it came, which is often compressed */
    size_t packed_size;
    struct module *source; /* the PTX that it was compiled from, or NULL */

    enum gmc_image_outcome outcome;
    struct error *declined; /* why, for GMC_IMAGE_DECLINED */
    bool unreadable;        /* it was declined since it is damaged or of an unknown format */
    struct module_info info;
    ARRAY(struct unchecked_accesses) unchecked;
    const char *callee_reason; /* why some function that is not a kernel has unchecked accesses, or NULL */
    uint64_t out_of_scope;
    bool counted; /* in the run's totals */

    /* Filled in when the first finding needs them. */
    struct image image;
    struct cubin *cubin;
    struct device_symbols *symbols;
};

/* Takes `packed`. The caller holds the one reference. */
struct module *module_create(uint8_t *packed, size_t size, unsigned sm, unsigned rewrite_flags, struct module *source);
struct module *module_retain(struct module *module);
void module_release(struct module *module);

/* Decides the outcome. Returns a memfd with the image that the outcome carries, or -1 if it is declined. */
int module_build(struct module *module, const struct filters *filters);

/* NULL unless the module was rewritten. */
struct device_symbols *module_symbols(struct module *module);

/* Rewrites it again, to the same result. module_symbols() must have succeeded. `ret` is as for rewrite_cubin(). */
struct error *module_rewrite(const struct module *module, struct rewrite *ret);

/* A line of the PTX that the module was compiled from, or NULL. The caller frees it. */
char *module_ptx_line(const struct module *module, uint32_t line);

/* Why a kernel has unchecked accesses. `function` may be any number. */
const char *module_unchecked_reason(const struct module *module, uint32_t function);
