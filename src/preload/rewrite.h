/* Has the command rewrite an image, compiling it first if it is PTX. The caller holds no lock. */
#pragma once

#include "preload/driver.h"
#include "preload/memfd.h"

struct jit_options {
    unsigned count;
    CUjit_option *keys;
    void **values;
};

struct image {
    const void *bytes;
    size_t size;      /* 0 if only its own headers tell */
    const char *path; /* NULL unless it was read from a file */
    struct jit_options options;
};

struct rewritten {
    uint32_t id;         /* the command's name for the module, or 0 */
    const char *reason;  /* why there is no cubin, unless the command knows; static text */
    bool compiled;       /* the JIT options were used up in making the cubin */
    struct mapped cubin; /* empty if the image must be loaded as it is */
    struct mapped info;  /* its gmc_module_info */
};

struct rewritten rewrite_image(const struct image *image, unsigned sm);
void rewritten_deinit(struct rewritten *rewritten);
