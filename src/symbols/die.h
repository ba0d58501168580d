/* Reading DWARF's debugging information entries through libdwarf, where a failure only means that less is known. */
#pragma once

#include <libdwarf/dwarf.h>
#include <libdwarf/libdwarf.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"

/* For libdwarf's constructors; without it an error would end the process. */
void die_ignore_error(Dwarf_Error error, Dwarf_Ptr argument);

static inline void die_release(Dwarf_Die *die)
{
    if (*die)
        dwarf_dealloc_die(*die);
}
#define AUTO_DIE __attribute__((cleanup(die_release)))

static inline void attribute_release(Dwarf_Attribute *attribute)
{
    if (*attribute)
        dwarf_dealloc_attribute(*attribute);
}
#define AUTO_ATTRIBUTE __attribute__((cleanup(attribute_release)))

/* These take NULL for a DIE, and give NULL, 0 or false where there is no answer. */
Dwarf_Die die_at(Dwarf_Debug dwarf, Dwarf_Off offset);
Dwarf_Die die_child(Dwarf_Die die);
void die_replace(Dwarf_Die *die, Dwarf_Die next);
Dwarf_Die die_sibling(Dwarf_Debug dwarf, Dwarf_Die die);
Dwarf_Die die_follow(Dwarf_Debug dwarf, Dwarf_Die die, Dwarf_Half reference);
Dwarf_Half die_tag(Dwarf_Die die);
Dwarf_Attribute die_attribute(Dwarf_Die die, Dwarf_Half name);
bool die_number(Dwarf_Die die, Dwarf_Half name, uint64_t *ret);

/* The DIE with an attribute: the one at `offset`, or the declaration or abstract instance that it completes. */
Dwarf_Die die_with(Dwarf_Debug dwarf, Dwarf_Off offset, Dwarf_Half name);

/* Borrowed from libdwarf, and found as by die_with(). */
const char *die_text(Dwarf_Debug dwarf, Dwarf_Off offset, Dwarf_Half name);

/* The name that a symbol table would have. */
const char *die_symbol(Dwarf_Debug dwarf, Dwarf_Off offset);

struct address_range {
    uint64_t start, end;
};
typedef ARRAY(struct address_range) address_ranges;

/* Appends the code that a DIE covers. `base` is the DW_AT_low_pc of its unit. */
void die_ranges(Dwarf_Debug dwarf, Dwarf_Die die, uint64_t base, address_ranges *ranges);
