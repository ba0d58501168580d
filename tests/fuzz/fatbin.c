/* Any file that --inspect may be given, down to its unpacked images. */
#include <assert.h>
#include <sys/mman.h>
#include <unistd.h>

#include "image/host_file.h"

static void unpack(const uint8_t *bytes, size_t size)
{
    for (unsigned sm = 80; sm <= 100; sm += 10) {
        struct image image;
        struct error *err = image_unpack(bytes, size, sm, &image);
        assert(err || image.kind != IMAGE_PTX || !image.bytes[image.size]);
        error_destroy(err);
        image_deinit(&image);
    }
}

static void open_as_file(const uint8_t *data, size_t size)
{
    int fd = memfd_create("input", 0);
    if (write(fd, data, size) != (ssize_t)size)
        abort();
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
    struct host_file file;
    error_destroy(host_file_open(path, &file));
    close(fd);
    bool architectures[IMAGE_SM_LIMIT];
    ARRAY_EACH (image, file.images)
        embedded_image_architectures(image, architectures);
    ARRAY_EACH (image, file.images) {
        assert(image->offset + image->size <= size);
        unpack(data + image->offset, image->size);
    }
    host_file_close(&file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    unpack(data, size);
    open_as_file(data, size);
    return 0;
}
