/* sample SM SEED BYTES FOLDER LIBRARY...: writes a seeded sample of about BYTES of the libraries' cubins for exactly
 * that SM to FOLDER/<library>-<offset>.cubin. Exits with 77 if the SM is not supported. */
#include <string.h>

#include "files.h"
#include "instrument/instrument.h"

/* Small cubins cost nvdisasm as much as middling ones, and one large one would be the whole sample. */
enum { SKIPPED = 77, SMALLEST = 12 << 10, FEWEST = 3, MOST_MISSES = 1000 };

static size_t write_image(const struct embedded_image *embedded, unsigned sm, size_t largest, const char *path)
{
    struct image image = {0};
    struct cubin *cubin = NULL;
    struct error *error = image_unpack(embedded->bytes, embedded->size, sm, &image);
    if (error)
        error_destroy(error); /* it has no code for this SM */
    else if (image.kind == IMAGE_CUBIN && image.size >= SMALLEST && image.size <= largest)
        must(cubin_open(image.bytes, image.size, &cubin), path);
    size_t size = cubin && cubin->sm == sm && cubin->functions.count && !cubin->relocatable ? image.size : 0;
    if (size)
        write_file(path, image.bytes, size);
    if (cubin)
        cubin_close(cubin);
    image_deinit(&image);
    return size;
}

int main(int argc, char **argv)
{
    if (argc < 5)
        errx(2, "usage: sample SM SEED BYTES FOLDER LIBRARY...");
    unsigned sm = strtoul(argv[1], NULL, 10), seed = strtoul(argv[2], NULL, 10) * 1000 + sm;
    size_t bytes = strtoull(argv[3], NULL, 10), count = argc - 5, written = 0;
    if (!instrument_supports(sm))
        errx(SKIPPED, "sm_%u is not supported", sm);
    AUTO_FREE struct host_file *files = xcalloc(count, sizeof *files);
    for (unsigned misses = 0; count && written < bytes && misses < MOST_MISSES; misses++) {
        size_t library = rand_r(&seed) % count;
        const char *name = argv[5 + library];
        struct host_file *file = &files[library];
        if (!file->mapping)
            must(host_file_open(name, file), name);
        if (!file->images.count)
            continue;
        struct embedded_image *chosen = &file->images.items[rand_r(&seed) % file->images.count];
        AUTO_FREE char *path = xasprintf("%s/%s-%zu.cubin", argv[4], basename(name), chosen->offset);
        size_t size = chosen->size <= 2 * bytes ? write_image(chosen, sm, bytes / FEWEST, path) : 0;
        written += size;
        misses = size ? 0 : misses;
        *chosen = file->images.items[--file->images.count];
    }
    for (size_t i = 0; i < count; i++)
        if (files[i].mapping)
            host_file_close(&files[i]);
    return 0;
}
