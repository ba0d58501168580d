/* A .debug_line section, which serves as its own .debug_str. */
#include <assert.h>

#include "symbols/line_program.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct line_table table;
    line_program_decode(cursor_over(data, size), cursor_over(data, size), &table);
    ARRAY_EACH (row, table.rows) {
        assert(row->caller <= row - table.rows.items);
        assert(!row->function || strlen(row->function) < size);
        free(line_table_path(&table, row->file));
        const struct line_row *found = line_table_find(&table, row->address);
        assert(!found || found->address <= row->address);
    }
    line_table_deinit(&table);
    return 0;
}
