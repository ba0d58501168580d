/* Source lines by address, for host and device code alike. Strings are borrowed from the debug information. */
#pragma once

#include <stddef.h>

#include "symbols/frames.h"

#define LINE_NO_FILE UINT32_MAX

struct line_row {
    uint64_t address;
    uint32_t file, line;  /* `file` is an index in line_table.files, or LINE_NO_FILE */
    uint32_t caller;      /* in inlined device code, how many rows back the call is; else 0 */
    const char *function; /* the inlined one, or NULL */
};

struct line_file {
    const char *directory; /* NULL if the name has it */
    const char *name;
};

/* The rows for one run of code, in rising order. */
struct line_sequence {
    uint64_t start, end;
    size_t first, count;
};

/* The files that one line program names. */
struct line_unit {
    uint64_t offset; /* in .debug_line */
    uint32_t first_file, file_count;
    unsigned first_number; /* 1, but 0 from DWARF 5 on */
};

struct line_table {
    ARRAY(struct line_row) rows;
    ARRAY(struct line_sequence) sequences;
    ARRAY(struct line_file) files;
    ARRAY(struct line_unit) units;
    size_t closed_rows; /* those in a sequence */
};

void line_table_deinit(struct line_table *table);

/* Makes a sequence of the rows that were pushed since the last one. */
void line_table_end_sequence(struct line_table *table, uint64_t end);

/* Comes between the last sequence and the first search. */
void line_table_sort(struct line_table *table);

/* The innermost row at an address, or NULL. */
const struct line_row *line_table_find(const struct line_table *table, uint64_t address);

/* Turns a unit's own number for a file into an index in the table. */
uint32_t line_unit_file(const struct line_unit *unit, uint64_t number);

/* A new string, or NULL for LINE_NO_FILE. */
char *line_table_path(const struct line_table *table, uint32_t file);
