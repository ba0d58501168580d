/* All the device code in a file: an executable, shared library, object or static archive, or a bare image. */
#pragma once

#include "image/image.h"

/* A fatbin, or the file itself if it is a cubin or PTX. It borrows from the host_file. */
struct embedded_image {
    const uint8_t *bytes;
    size_t size;
    size_t offset; /* in the file */
};

struct host_file {
    ARRAY(struct embedded_image) images; /* in file order; none in a host file without device code */
    void *mapping;
    size_t size;
};

/* Copies that were kept from before a device link are left out. For each image, image_extent_within() tells whether it
 * has code for an SM (else IMAGE_NO_CODE) and of which kind, and image_unpack() gives that code. */
struct error *host_file_open(const char *path, struct host_file *ret);
void host_file_close(struct host_file *file);

/* Keeps our resident size from growing with the file's. These pages of it come back if they are needed again. */
void host_file_release(const uint8_t *bytes, size_t size);

/* Sets `ret[sm]` for each architecture that has a cubin in the image. */
enum { IMAGE_SM_LIMIT = 256 };
void embedded_image_architectures(const struct embedded_image *image, bool ret[IMAGE_SM_LIMIT]);
