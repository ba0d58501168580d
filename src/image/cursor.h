/* Checked reading of foreign bytes. A read past the end gives zeros and sets `failed`, which stays set, so a parser
 * can read a whole record and test once. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct cursor {
    const uint8_t *at;
    size_t left;
    bool failed;
};

static inline struct cursor cursor_over(const void *bytes, size_t size)
{
    return (struct cursor){.at = bytes, .left = size};
}

static inline bool cursor_more(const struct cursor *cursor)
{
    return cursor->left && !cursor->failed;
}

/* Steps over `size` bytes and returns a cursor over them. */
static inline struct cursor cursor_take(struct cursor *cursor, uint64_t size)
{
    if (cursor->failed || size > cursor->left) {
        *cursor = (struct cursor){.failed = true};
        return *cursor;
    }
    struct cursor taken = cursor_over(cursor->at, size);
    if (size) {
        cursor->at += size;
        cursor->left -= size;
    }
    return taken;
}

static inline void cursor_read(struct cursor *cursor, void *into, size_t size)
{
    struct cursor taken = cursor_take(cursor, size);
    if (taken.left)
        memcpy(into, taken.at, size);
    else
        memset(into, 0, size);
}

/* A little-endian number of up to 8 bytes. */
static inline uint64_t cursor_uint(struct cursor *cursor, size_t size)
{
    uint64_t value = 0;
    cursor_read(cursor, &value, size < sizeof value ? size : sizeof value);
    return value;
}

static inline uint64_t cursor_leb(struct cursor *cursor, bool is_signed)
{
    uint64_t value = 0, byte;
    unsigned shift = 0;
    do {
        byte = cursor_uint(cursor, 1);
        if (shift < 64) {
            value |= (byte & 0x7f) << shift;
            shift += 7;
        }
    } while (byte & 0x80);
    return is_signed && shift < 64 && byte & 0x40 ? value | UINT64_MAX << shift : value;
}

static inline uint64_t cursor_uleb(struct cursor *cursor)
{
    return cursor_leb(cursor, false);
}

/* In two's complement, so that sums of foreign numbers wrap. */
static inline uint64_t cursor_sleb(struct cursor *cursor)
{
    return cursor_leb(cursor, true);
}

/* Empty on failure. */
static inline const char *cursor_string(struct cursor *cursor)
{
    size_t length = cursor->left ? strnlen((const char *)cursor->at, cursor->left) : 0;
    struct cursor taken = cursor_take(cursor, length + 1);
    return taken.failed ? "" : (const char *)taken.at;
}
