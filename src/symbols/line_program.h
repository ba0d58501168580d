/* DWARF line programs. libdwarf skips NVIDIA's records of inlined calls, and starts DWARF 5 rows in the wrong file. */
#pragma once

#include "image/cursor.h"
#include "symbols/line_table.h"

/* Decodes a cubin's relocated .debug_line as far as it is sound. `strings` is .debug_str. */
void line_program_decode(struct cursor section, struct cursor strings, struct line_table *ret);

/* Decodes the rows of one program, for a table that has that one unit and its files already. */
void line_program_decode_rows(struct cursor section, struct line_table *table);
