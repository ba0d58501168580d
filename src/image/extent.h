/* How far an image reaches in memory, given only the pointer that a program hands to the driver.
 * This and fatbin.h need nothing but the C library, allocate nothing, and make up the target gmc_image_extent. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define IMAGE_MAX_BYTES ((size_t)2 << 30) /* of one cubin or PTX text, packed or unpacked */

enum image_kind {
    IMAGE_UNKNOWN,
    IMAGE_CUBIN,
    IMAGE_PTX,
    IMAGE_LTO, /* only a link can turn it into code */
    IMAGE_FATBIN,
};

enum image_status {
    IMAGE_OK,
    IMAGE_UNRECOGNISED,
    IMAGE_CORRUPT,
    IMAGE_TOO_LARGE,
    IMAGE_NO_CODE, /* a sound fatbin, with nothing in it that the GPU can run */
};

struct image_extent {
    /* What image_unpack() takes: a cubin, PTX without its NUL, or one fatbin entry with its header. */
    const uint8_t *bytes;
    size_t size;
    enum image_kind kind;   /* IMAGE_CUBIN, IMAGE_PTX or IMAGE_LTO */
    uint64_t unpacked_size; /* of a fatbin entry; else 0 */
};

/* Finds the code that the driver would load on a GPU of compute capability `sm` (90 for 9.0). `image` is a fatbin
 * wrapper, a fatbin, a cubin or PTX text, and is trusted as far as the driver would trust it: its own sizes say how
 * much is read. With `force_ptx`, as under CUDA_FORCE_PTX_JIT, the cubins of a fatbin are passed over. */
enum image_status image_extent_find(const void *image, unsigned sm, int force_ptx, struct image_extent *ret);

/* The same for bytes of known size, such as a file's. Nothing outside them is read, so a wrapper is not followed. */
enum image_status image_extent_within(const void *bytes, size_t size, unsigned sm, int force_ptx,
                                      struct image_extent *ret);

/* What the first bytes say that an image is. */
enum image_kind image_kind_of(const void *bytes, size_t size);

/* A lower-case clause for a message. */
const char *image_status_text(enum image_status status);
