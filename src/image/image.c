#include "image/image.h"

#include <limits.h>
#include <lz4.h>
#include <zstd.h>

#include "image/fatbin.h"

enum { LZ4_BEST_RATIO = 255 };

static struct error *unpack_lz4(const struct fatbin_entry *entry, void *into)
{
    int size = entry->extent.unpacked_size > INT_MAX || entry->payload_size > INT_MAX
                   ? -1
                   : LZ4_decompress_safe((const char *)entry->payload, into, (int)entry->payload_size,
                                         (int)entry->extent.unpacked_size);
    return size >= 0 && (size_t)size == entry->extent.unpacked_size ? NULL : error_create("its LZ4 data is corrupt");
}

static struct error *unpack_zstd(const struct fatbin_entry *entry, void *into)
{
    size_t size = ZSTD_decompress(into, entry->extent.unpacked_size, entry->payload, entry->payload_size);
    if (ZSTD_isError(size))
        return error_create("its zstd data is corrupt (%s)", ZSTD_getErrorName(size));
    return size == entry->extent.unpacked_size ? NULL : error_create("its zstd data is shorter than its header says");
}

/* Refuses a size that the packed data cannot give, before any memory is taken for it. */
static bool is_plausible(const struct fatbin_entry *entry)
{
    if (entry->packing == FATBIN_LZ4)
        return entry->extent.unpacked_size / LZ4_BEST_RATIO <= entry->payload_size;
    unsigned long long declared = ZSTD_getFrameContentSize(entry->payload, entry->payload_size);
    return declared == ZSTD_CONTENTSIZE_UNKNOWN || declared == entry->extent.unpacked_size;
}

static struct error *unpack_entry(const struct fatbin_entry *entry, struct image *image)
{
    if (entry->packing == FATBIN_UNKNOWN_PACKING)
        return error_create("it is compressed by a method other than LZ4 and zstd");
    if (!is_plausible(entry))
        return error_create("its compressed data cannot give the %lu bytes that it claims",
                            entry->extent.unpacked_size);
    AUTO_FREE uint8_t *bytes = malloc(entry->extent.unpacked_size + 1);
    if (!bytes)
        return error_create("there is no memory for its %lu bytes", entry->extent.unpacked_size);
    TRY(entry->packing == FATBIN_LZ4 ? unpack_lz4(entry, bytes) : unpack_zstd(entry, bytes));
    bytes[entry->extent.unpacked_size] = '\0';
    image->bytes = image->owned = TAKE(bytes);
    image->size = entry->extent.unpacked_size;
    return NULL;
}

static void terminate_text(struct image *image)
{
    image->size = strnlen((const char *)image->bytes, image->size);
    if (!image->owned)
        image->bytes = image->owned = memcpy(xcalloc(image->size + 1, 1), image->bytes, image->size);
}

struct error *image_unpack(const void *bytes, size_t size, unsigned sm, struct image *ret)
{
    *ret = (struct image){0};
    struct image_extent extent;
    enum image_status status = image_extent_within(bytes, size, sm, false, &extent);
    if (status == IMAGE_NO_CODE)
        return error_create("the fatbin has no code for sm_%u", sm);
    if (status != IMAGE_OK)
        return error_create("%s", image_status_text(status));

    struct image image = {.kind = extent.kind, .bytes = extent.bytes, .size = extent.size};
    struct cursor cursor = cursor_over(extent.bytes, extent.size);
    struct fatbin_entry entry;
    if (fatbin_is_entry(extent.bytes, extent.size) && fatbin_next(&cursor, &entry)) {
        image.bytes = entry.payload;
        image.size = entry.payload_size;
        if (entry.packing != FATBIN_RAW && image.kind != IMAGE_LTO)
            TRY(error_context(unpack_entry(&entry, &image), "cannot unpack the code for sm_%u", entry.sm));
    }
    if (image.kind == IMAGE_PTX)
        terminate_text(&image);
    *ret = image;
    return NULL;
}

void image_deinit(struct image *image)
{
    free(image->owned);
    *image = (struct image){0};
}
