/* Fatbins made by hand, written from the format's description and not from the reader's structures. */
#pragma once

#include "image/elf_output.h"

enum { ENTRY_PTX = 1, ENTRY_CUBIN = 2, ENTRY_LTO = 8 };
enum { ENTRY_LZ4 = 0x2000, ENTRY_ZSTD = 0x8000, ENTRY_ARCH = 0x100000, ENTRY_FAMILY = 0x200000 };

struct test_entry {
    uint32_t kind, sm;
    uint64_t flags;
    const void *payload;
    uint64_t size, unpacked_size;
};

static inline void put_number(byte_buffer *out, uint64_t value, size_t size)
{
    buffer_append(out, &value, size);
}

static inline byte_buffer build_fatbin(const struct test_entry *entries, size_t count)
{
    byte_buffer out = {0};
    put_number(&out, 0x00100001ba55ed50, 8);
    put_number(&out, 0, 8);
    for (const struct test_entry *entry = entries; entry < entries + count; entry++) {
        put_number(&out, entry->kind | 0x01010000, 4);
        put_number(&out, 64, 4);
        put_number(&out, ROUND_UP(entry->size, 8), 8);
        put_number(&out, entry->flags & (ENTRY_LZ4 | ENTRY_ZSTD) ? entry->size : 0, 8);
        put_number(&out, (uint64_t)entry->sm << 32, 8);
        put_number(&out, 0, 8);
        put_number(&out, entry->flags | 0x11, 8);
        put_number(&out, 0, 8);
        put_number(&out, entry->unpacked_size, 8);
        buffer_append(&out, entry->payload, entry->size);
        buffer_append(&out, NULL, -entry->size % 8);
    }
    memcpy(out.items + 8, &(uint64_t){out.count - 16}, 8);
    return out;
}
