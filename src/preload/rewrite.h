/* Has the command rewrite an image, compiling it first if it is PTX. The caller holds no lock. */
#pragma once

#include "image/extent.h"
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
    unsigned sm;         /* of the GPUs that it is for */
};

/* Whether the environment has the driver compile PTX in place of a fatbin's cubins. */
bool rewrite_forces_ptx(void);
/* The part of an image that the driver would load. */
enum image_status rewrite_find_code(const struct image *image, unsigned sm, struct image_extent *ret);

/* Leaves `sm` for the caller to set. */
struct rewritten rewrite_image(const struct image *image, CUdevice device);
void rewritten_deinit(struct rewritten *rewritten);
