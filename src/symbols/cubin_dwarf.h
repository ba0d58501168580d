/* libdwarf on the relocated .debug_info of a -G cubin. */
#pragma once

#include "symbols/debug_info.h"
#include "symbols/debug_section.h"

struct cubin_dwarf {
    struct debug_info info; /* all zeros if the cubin has none */
    int fd;                 /* what libdwarf reads, if `info` has a handle */
};

void cubin_dwarf_init(struct cubin_dwarf *dwarf, const struct cubin *cubin);
void cubin_dwarf_deinit(struct cubin_dwarf *dwarf);
