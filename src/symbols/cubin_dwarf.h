/* libdwarf on the relocated .debug_info of a -G cubin. */
#pragma once

#include "symbols/debug_info.h"
#include "symbols/debug_section.h"

enum { CUBIN_DWARF_SECTIONS = 5 };

struct cubin_dwarf {
    struct debug_info info; /* all zeros if the cubin has none */
    struct debug_section sections[CUBIN_DWARF_SECTIONS];
    Dwarf_Obj_Access_Interface access;
};

/* The result must stay where it is. */
void cubin_dwarf_init(struct cubin_dwarf *dwarf, const struct cubin *cubin);
void cubin_dwarf_deinit(struct cubin_dwarf *dwarf);
