/* What .debug_info says about code, through libdwarf: the calls inlined at an address, and the variables around it. */
#pragma once

#include "symbols/die.h"
#include "symbols/line_table.h"

/* One range of a function's code, or of a call inlined into it. */
struct debug_scope {
    uint64_t start, end;
    Dwarf_Off die;
    bool inlined;
};

struct debug_variable {
    Dwarf_Off die;
    Dwarf_Off function; /* the real function that declares it, or 0 */
};

struct debug_unit {
    Dwarf_Off die;
    uint64_t line_offset; /* of its line program */
    uint64_t base;        /* of its range lists */
    bool indexed;
    ARRAY(struct debug_scope) scopes; /* outer ones first */
    ARRAY(struct debug_variable) variables;
};

struct debug_unit_range {
    uint64_t start, end;
    size_t unit;
};

struct debug_info {
    Dwarf_Debug dwarf;
    bool wants_variables;
    ARRAY(struct debug_unit) units;
    ARRAY(struct debug_unit_range) ranges;
};

/* Borrows an ELF file, and gives an empty result if that is -1 or has no DWARF. With `variables`, every unit is indexed
 * at once, and with its variables. */
void debug_info_init(struct debug_info *info, int fd, bool variables);
void debug_info_deinit(struct debug_info *info);

/* The unit that describes an address, indexed, or NULL. */
struct debug_unit *debug_info_unit_at(struct debug_info *info, uint64_t address);

/* The real function at an address, or NULL. */
const struct debug_scope *debug_unit_function_at(const struct debug_unit *unit, uint64_t address);

/* The last frame is the real function, with the innermost line at `address`. Puts the calls inlined there before it,
 * each with its own line, and names it if it has no name. */
void debug_info_expand(const struct debug_info *info, const struct debug_unit *unit, const struct line_table *lines,
                       uint64_t address, source_frames *frames);
