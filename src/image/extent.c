#include "image/extent.h"

#include <ctype.h>

#include "image/cuda_elf.h"
#include "image/fatbin.h"

/* The size of an image that is known only by its address. */
#define UNBOUNDED ((size_t)PTRDIFF_MAX)

struct fatbin_wrapper {
    uint32_t magic, version;
    const void *fatbin, *prelinked;
};

/* Compares a byte at a time, since a short string may end just before an unmapped page. */
static bool starts_with(struct cursor cursor, const void *prefix, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (i >= cursor.left || cursor.at[i] != ((const uint8_t *)prefix)[i])
            return false;
    return true;
}

static bool starts_with_magic(struct cursor cursor, uint32_t magic)
{
    return starts_with(cursor, &magic, sizeof magic);
}

static bool skip_text(struct cursor *cursor, const char *text)
{
    return starts_with(*cursor, text, strlen(text)) && !cursor_take(cursor, strlen(text)).failed;
}

static void skip_past(struct cursor *cursor, const char *end)
{
    while (cursor->left && *cursor->at && !skip_text(cursor, end))
        cursor_take(cursor, 1);
}

/* PTX begins with .version, after any comments and line markers. */
static bool is_ptx(struct cursor cursor)
{
    skip_text(&cursor, "\xef\xbb\xbf");
    while (cursor.left) {
        if (isspace(*cursor.at))
            cursor_take(&cursor, 1);
        else if (skip_text(&cursor, "//") || skip_text(&cursor, "#"))
            skip_past(&cursor, "\n");
        else if (skip_text(&cursor, "/*"))
            skip_past(&cursor, "*/");
        else
            break;
    }
    return skip_text(&cursor, ".version");
}

static bool is_cubin(struct cursor cursor)
{
    if (!starts_with(cursor, ELFMAG, SELFMAG))
        return false;
    cursor_take(&cursor, offsetof(Elf64_Ehdr, e_machine));
    return cursor_uint(&cursor, sizeof(Elf64_Half)) == EM_CUDA;
}

enum image_kind image_kind_of(const void *bytes, size_t size)
{
    struct cursor cursor = cursor_over(bytes, size);
    if (starts_with_magic(cursor, FATBIN_MAGIC))
        return IMAGE_FATBIN;
    if (is_cubin(cursor))
        return IMAGE_CUBIN;
    return is_ptx(cursor) ? IMAGE_PTX : IMAGE_UNKNOWN;
}

static uint64_t furthest(uint64_t end, uint64_t offset, uint64_t size)
{
    if (offset > IMAGE_MAX_BYTES || size > IMAGE_MAX_BYTES)
        return UINT64_MAX;
    return offset + size > end ? offset + size : end;
}

/* The tables usually come last, but other tools than NVIDIA's may put sections after them. */
static enum image_status measure_cubin(const uint8_t *bytes, size_t *ret)
{
    Elf64_Ehdr header;
    memcpy(&header, bytes, sizeof header);
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_shentsize != sizeof(Elf64_Shdr) || !header.e_shoff ||
        header.e_shoff > IMAGE_MAX_BYTES)
        return IMAGE_CORRUPT;
    Elf64_Shdr section;
    memcpy(&section, bytes + header.e_shoff, sizeof section);
    uint64_t count = header.e_shnum ? header.e_shnum : (uint32_t)section.sh_size;
    uint64_t end = furthest(sizeof header, header.e_shoff, count * sizeof section);
    end = furthest(end, header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr));
    for (uint64_t i = 1; i < count && end <= IMAGE_MAX_BYTES; i++) {
        memcpy(&section, bytes + header.e_shoff + i * sizeof section, sizeof section);
        if (section_type_takes_room(section.sh_type))
            end = furthest(end, section.sh_offset, section.sh_size);
    }
    *ret = end;
    return IMAGE_OK;
}

static enum image_status choose_entry(struct cursor entries, unsigned sm, bool force_ptx, struct image_extent *ret)
{
    struct fatbin_entry entry;
    enum image_status status = fatbin_choose(entries, sm, force_ptx, &entry);
    if (status == IMAGE_OK)
        *ret = entry.extent;
    return status;
}

enum image_status image_extent_within(const void *bytes, size_t size, unsigned sm, int force_ptx,
                                      struct image_extent *ret)
{
    struct cursor cursor = cursor_over(bytes, size);
    *ret = (struct image_extent){.bytes = bytes, .size = size, .kind = image_kind_of(bytes, size)};
    if (ret->kind == IMAGE_FATBIN)
        return choose_entry(fatbin_entries(&cursor), sm, force_ptx, ret);
    if (ret->kind == IMAGE_UNKNOWN)
        return size != UNBOUNDED && fatbin_is_entry(bytes, size) ? choose_entry(cursor, sm, force_ptx, ret)
                                                                 : IMAGE_UNRECOGNISED;
    if (ret->kind == IMAGE_PTX)
        ret->size = strnlen(bytes, size > IMAGE_MAX_BYTES ? IMAGE_MAX_BYTES + 1 : size);
    else if (size == UNBOUNDED && measure_cubin(bytes, &ret->size) != IMAGE_OK)
        return IMAGE_CORRUPT;
    return ret->size > IMAGE_MAX_BYTES ? IMAGE_TOO_LARGE : IMAGE_OK;
}

enum image_status image_extent_find(const void *image, unsigned sm, int force_ptx, struct image_extent *ret)
{
    if (image && starts_with_magic(cursor_over(image, UNBOUNDED), FATBIN_WRAPPER_MAGIC)) {
        struct fatbin_wrapper wrapper;
        memcpy(&wrapper, image, sizeof wrapper);
        image = wrapper.fatbin;
    }
    return image ? image_extent_within(image, UNBOUNDED, sm, force_ptx, ret) : IMAGE_UNRECOGNISED;
}

const char *image_status_text(enum image_status status)
{
    static const char *const texts[] = {
        [IMAGE_OK] = "the image is sound",
        [IMAGE_UNRECOGNISED] = "the image is not a fatbin, a cubin or PTX",
        [IMAGE_CORRUPT] = "the image is truncated or corrupt",
        [IMAGE_TOO_LARGE] = "the image is larger than the limit of 2 GiB",
        [IMAGE_NO_CODE] = "the fatbin has no code for this architecture",
    };
    return texts[status];
}
