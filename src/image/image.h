/* Device code out of whatever holds it: a fatbin, one of its entries, or a host file. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/memory.h"
#include "image/extent.h"

/* One cubin, PTX text or piece of LTO IR. */
struct image {
    enum image_kind kind;
    /* May borrow from the input. PTX is followed by a NUL; LTO IR is not unpacked, and has none. */
    const uint8_t *bytes;
    size_t size;
    void *owned;
};

/* Unpacks what the driver would load on a GPU of compute capability `sm` (90 for 9.0), from a fatbin, a cubin, PTX text
 * or the bytes of an image_extent. Refuses more than IMAGE_MAX_BYTES. */
struct error *image_unpack(const void *bytes, size_t size, unsigned sm, struct image *ret);
void image_deinit(struct image *image);
