/* The line programs of a cubin: DWARF 2 to 4, with NVIDIA's extension for inlined calls, which no library decodes. */
#pragma once

#include "image/cursor.h"
#include "symbols/line_table.h"

/* Decodes a relocated .debug_line as far as it is sound. `strings` is .debug_str. */
void line_program_decode(struct cursor section, struct cursor strings, struct line_table *ret);
