/* The length that begins a line program, a CIE or an FDE. */
#pragma once

#include "image/cursor.h"

/* Steps over the record and returns a cursor over its body. Offsets in it are 4 or 8 bytes wide. */
static inline struct cursor dwarf_unit_take(struct cursor *section, size_t *ret_offset_size)
{
    uint64_t length = cursor_uint(section, 4);
    *ret_offset_size = length == UINT32_MAX ? 8 : 4;
    return cursor_take(section, length == UINT32_MAX ? cursor_uint(section, 8) : length);
}
