#include "image/fatbin.h"

#include "image/compat.h"
#include "image/fatbin_format.h"

enum { SM_VOLTA = 70 };
enum {
    FLAG_OLD_PACKING = 0x1000,
    FLAG_LZ4 = 0x2000,
    FLAG_ZSTD = 0x8000,
    FLAG_ARCH_SPECIFIC = 0x100000,
    FLAG_FAMILY_SPECIFIC = 0x200000,
};

struct cursor fatbin_entries(struct cursor *cursor)
{
    struct fatbin_header header;
    cursor_read(cursor, &header, sizeof header);
    if (header.magic != FATBIN_MAGIC || header.version != 1 || header.header_size < sizeof header)
        cursor->failed = true;
    cursor_take(cursor, header.header_size - sizeof header);
    return cursor_take(cursor, header.size);
}

static enum image_kind entry_kind(unsigned kind)
{
    switch (kind) {
    case ENTRY_PTX:
        return IMAGE_PTX;
    case ENTRY_CUBIN:
        return IMAGE_CUBIN;
    case ENTRY_LTO:
        return IMAGE_LTO;
    default:
        return IMAGE_UNKNOWN;
    }
}

static enum fatbin_packing entry_packing(uint64_t flags)
{
    if (flags & FLAG_LZ4)
        return FATBIN_LZ4;
    if (flags & FLAG_ZSTD)
        return FATBIN_ZSTD;
    return flags & FLAG_OLD_PACKING ? FATBIN_UNKNOWN_PACKING : FATBIN_RAW;
}

/* The header points to an offset and a size. The result is empty if there are none, or if they lead out of it. */
static struct cursor entry_options(const uint8_t *start, const struct entry_header *header)
{
    struct cursor place = cursor_over(start, header->options ? header->header_size : 0), options = place;
    cursor_take(&place, header->options);
    cursor_take(&options, cursor_uint(&place, sizeof(uint32_t)));
    return cursor_take(&options, cursor_uint(&place, sizeof(uint32_t)));
}

bool fatbin_next(struct cursor *entries, struct fatbin_entry *ret)
{
    if (!cursor_more(entries))
        return false;
    const uint8_t *start = entries->at;
    struct entry_header header;
    cursor_read(entries, &header, sizeof header);
    enum fatbin_packing packing = entry_packing(header.flags);
    if (header.header_size < sizeof header || (packing != FATBIN_RAW && header.packed_size > header.padded_size))
        entries->failed = true;
    cursor_take(entries, header.header_size - sizeof header);
    struct cursor payload = cursor_take(entries, header.padded_size);
    *ret = (struct fatbin_entry){
        .extent = {start, header.header_size + header.padded_size, entry_kind(header.kind),
                   packing == FATBIN_RAW ? header.padded_size : header.unpacked_size},
        .sm = header.sm,
        .arch_specific = header.flags & FLAG_ARCH_SPECIFIC,
        .family_specific = header.flags & FLAG_FAMILY_SPECIFIC,
        .options = entries->failed ? *entries : entry_options(start, &header),
        .packing = packing,
        .payload = payload.at,
        .payload_size = packing == FATBIN_RAW ? header.padded_size : header.packed_size,
    };
    return !entries->failed;
}

bool fatbin_is_entry(const void *bytes, size_t size)
{
    struct cursor cursor = cursor_over(bytes, size);
    return entry_kind(cursor_uint(&cursor, 2)) != IMAGE_UNKNOWN && cursor_uint(&cursor, 2) == ENTRY_VERSION;
}

static bool can_run(const struct fatbin_entry *entry, unsigned sm)
{
    if (entry->sm == sm)
        return true;
    if (entry->sm > sm || entry->arch_specific)
        return false;
    if (entry->extent.kind == IMAGE_CUBIN || entry->family_specific)
        return compat_is_accepted(entry->sm, sm);
    return true;
}

/* The driver would take these too: Volta's code on Turing, and code that it must generate anew. */
static bool can_be_rewritten(const struct fatbin_entry *entry, unsigned sm)
{
    return (entry->sm == sm || entry->sm != SM_VOLTA) && compat_runs_unchanged(entry->options, entry->sm, sm);
}

/* Higher is better, and 0 is of no use. */
static uint64_t rank(const struct fatbin_entry *entry, unsigned sm, bool force_ptx)
{
    enum image_kind kind = entry->extent.kind;
    if (kind == IMAGE_UNKNOWN || (force_ptx && kind == IMAGE_CUBIN) || !can_run(entry, sm))
        return 0;
    uint64_t by_kind = kind == IMAGE_CUBIN ? (can_be_rewritten(entry, sm) ? 4 : 2) : kind == IMAGE_PTX ? 3 : 1;
    uint64_t by_variant = entry->arch_specific ? 2 : entry->family_specific;
    return by_kind << 40 | (uint64_t)entry->sm << 2 | by_variant;
}

enum image_status fatbin_choose(struct cursor entries, unsigned sm, bool force_ptx, struct fatbin_entry *ret)
{
    uint64_t best = 0;
    for (struct fatbin_entry entry; fatbin_next(&entries, &entry);) {
        uint64_t score = rank(&entry, sm, force_ptx);
        if (score > best) {
            best = score;
            *ret = entry;
        }
    }
    if (entries.failed)
        return IMAGE_CORRUPT;
    if (!best)
        return IMAGE_NO_CODE;
    return ret->extent.size > IMAGE_MAX_BYTES || ret->extent.unpacked_size > IMAGE_MAX_BYTES ? IMAGE_TOO_LARGE
                                                                                             : IMAGE_OK;
}
