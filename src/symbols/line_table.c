#include "symbols/line_table.h"

#include "symbols/search.h"

void line_table_deinit(struct line_table *table)
{
    free(table->rows.items);
    free(table->sequences.items);
    free(table->files.items);
    free(table->units.items);
}

void line_table_end_sequence(struct line_table *table, uint64_t end)
{
    size_t first = table->closed_rows;
    /* Code that a linker dropped is left at address 0. */
    if (first < table->rows.count && table->rows.items[first].address)
        ARRAY_PUSH(table->sequences, {table->rows.items[first].address, end, first, table->rows.count - first});
    table->closed_rows = table->rows.count;
}

void line_table_sort(struct line_table *table)
{
    SORT_BY_ADDRESS(table->sequences);
}

const struct line_row *line_table_find(const struct line_table *table, uint64_t address)
{
    const struct line_sequence *sequence = LAST_AT_OR_BELOW(table->sequences, address);
    if (!sequence || address >= sequence->end)
        return NULL;
    return last_at_or_below(&table->rows.items[sequence->first], sequence->count, sizeof(struct line_row), address);
}

uint32_t line_unit_file(const struct line_unit *unit, uint64_t number)
{
    return unit && number - unit->first_number < unit->file_count ? unit->first_file + number - unit->first_number
                                                                  : LINE_NO_FILE;
}

char *line_table_path(const struct line_table *table, uint32_t file)
{
    if (file == LINE_NO_FILE)
        return NULL;
    const struct line_file *entry = &table->files.items[file];
    return entry->directory && entry->name[0] != '/' ? xasprintf("%s/%s", entry->directory, entry->name)
                                                     : xstrdup(entry->name);
}
