/* A cubin's debug sections, relocated. Every function starts at 0 in the file, so each gets an address of its own. */
#pragma once

#include "image/cubin.h"
#include "image/cursor.h"

static inline uint64_t code_address(uint32_t function, uint32_t offset)
{
    return (function + 1ULL) << 32 | offset;
}

static inline uint32_t code_function(uint64_t address)
{
    return (address >> 32) - 1;
}

static inline uint32_t code_offset(uint64_t address)
{
    return (uint32_t)address;
}

struct debug_section {
    uint8_t *bytes; /* the caller frees them */
    size_t size;    /* 0 if the cubin has no such section */
};

struct debug_section debug_section_load(const struct cubin *cubin, const char *name);

static inline struct cursor debug_section_cursor(struct debug_section section)
{
    return cursor_over(section.bytes, section.size);
}
