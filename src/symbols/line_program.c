#include "symbols/line_program.h"

#include <libdwarf/dwarf.h>

#include "symbols/dwarf_unit.h"

enum { LNE_NVIDIA_INLINED_CALL = 0x90, LNE_NVIDIA_SET_FUNCTION_NAME = 0x91, MAX_STRING_BASE_TRIES = 64 };

struct program_header {
    uint16_t version;
    uint8_t instruction_length, line_range, opcode_base;
    int8_t line_base;
    const uint8_t *operand_counts;
    uint64_t string_base;
};

struct machine_state {
    uint64_t address, file, line;
    uint64_t call_row; /* counts from 1 in the sequence; 0 outside inlined code */
    uint64_t name;     /* from the unit's string base */
};

struct inlined_name {
    size_t row;
    uint64_t offset;
};

struct decoder {
    struct line_table *table;
    struct cursor strings; /* ends with a NUL */
    uint64_t strings_used; /* by the units so far */
    struct program_header header;
    struct line_unit *unit;
    struct machine_state state, last_row;
    ARRAY(struct inlined_name) names; /* of this unit */
};

static void read_files(struct decoder *d, struct cursor *header)
{
    ARRAY(const char *) directories = {0};
    for (const char *name; *(name = cursor_string(header));)
        ARRAY_PUSH(directories, name);
    for (const char *name; *(name = cursor_string(header));) {
        uint64_t directory = cursor_uleb(header) - 1;
        cursor_uleb(header); /* time */
        cursor_uleb(header); /* size */
        ARRAY_PUSH(d->table->files, {directory < directories.count ? directories.items[directory] : NULL, name});
        d->unit->file_count++;
    }
    free((void *)directories.items);
    d->header.string_base = header->left >= 4 ? cursor_uint(header, 4) : 0;
}

/* Leaves `unit` at the program, and returns a cursor over the tables of directories and files. */
static struct cursor read_header(struct program_header *ret, struct cursor *unit, size_t offset_size)
{
    ret->version = cursor_uint(unit, 2);
    cursor_take(unit, ret->version < 5 ? 0 : 2); /* sizes of an address and a segment */
    struct cursor header = cursor_take(unit, cursor_uint(unit, offset_size));
    ret->instruction_length = cursor_uint(&header, 1);
    cursor_take(&header, ret->version < 4 ? 1 : 2); /* operations per instruction, default_is_stmt */
    ret->line_base = (int8_t)cursor_uint(&header, 1);
    ret->line_range = cursor_uint(&header, 1);
    ret->opcode_base = cursor_uint(&header, 1);
    ret->operand_counts = cursor_take(&header, ret->opcode_base - 1ULL).at;
    header.failed |= ret->version < 2 || ret->version > 5 || !ret->line_range;
    return header;
}

static void add_row(struct decoder *d)
{
    struct line_table *table = d->table;
    /* ptxas sometimes writes a row twice, and counts it once. */
    if (table->rows.count > table->closed_rows && !memcmp(&d->state, &d->last_row, sizeof d->state))
        return;
    d->last_row = d->state;
    size_t number = table->rows.count - table->closed_rows + 1;
    uint32_t caller = d->state.call_row && d->state.call_row < number ? number - d->state.call_row : 0;
    if (caller)
        ARRAY_PUSH(d->names, {table->rows.count, d->state.name});
    ARRAY_PUSH(table->rows, {d->state.address, line_unit_file(d->unit, d->state.file), d->state.line, caller, NULL});
}

static void start_sequence(struct decoder *d)
{
    d->state = (struct machine_state){.file = 1, .line = 1};
}

static void run_extended(struct decoder *d, struct cursor operands)
{
    switch (cursor_uint(&operands, 1)) {
    case DW_LNE_end_sequence:
        line_table_end_sequence(d->table, d->state.address);
        start_sequence(d);
        break;
    case DW_LNE_set_address:
        d->state.address = cursor_uint(&operands, operands.left);
        break;
    case LNE_NVIDIA_INLINED_CALL:
        d->state.call_row = cursor_uleb(&operands);
        d->state.name = cursor_uleb(&operands);
        break;
    case LNE_NVIDIA_SET_FUNCTION_NAME:
        d->state.name = cursor_uleb(&operands);
        break;
    default:
        break;
    }
}

static void advance(struct decoder *d, uint64_t instructions)
{
    d->state.address += instructions * d->header.instruction_length;
}

static void run_standard(struct decoder *d, unsigned opcode, struct cursor *program)
{
    switch (opcode) {
    case DW_LNS_copy:
        add_row(d);
        break;
    case DW_LNS_advance_pc:
        advance(d, cursor_uleb(program));
        break;
    case DW_LNS_advance_line:
        d->state.line += cursor_sleb(program);
        break;
    case DW_LNS_set_file:
        d->state.file = cursor_uleb(program);
        break;
    case DW_LNS_const_add_pc:
        advance(d, (UINT8_MAX - d->header.opcode_base) / d->header.line_range);
        break;
    case DW_LNS_fixed_advance_pc:
        d->state.address += cursor_uint(program, 2);
        break;
    default:
        for (unsigned i = 0; i < d->header.operand_counts[opcode - 1]; i++)
            cursor_uleb(program);
    }
}

static void run_program(struct decoder *d, struct cursor program)
{
    start_sequence(d);
    while (cursor_more(&program)) {
        unsigned opcode = cursor_uint(&program, 1);
        if (opcode >= d->header.opcode_base) {
            unsigned special = opcode - d->header.opcode_base;
            advance(d, special / d->header.line_range);
            d->state.line += d->header.line_base + (int)(special % d->header.line_range);
            add_row(d);
        } else if (opcode) {
            run_standard(d, opcode, &program);
        } else {
            run_extended(d, cursor_take(&program, cursor_uleb(&program)));
        }
    }
    d->table->closed_rows = d->table->rows.count; /* an unfinished sequence is dropped */
}

static uint64_t after_string(const struct decoder *d, uint64_t offset)
{
    return offset + strlen((const char *)d->strings.at + offset) + 1;
}

static bool names_fit(const struct decoder *d, uint64_t base)
{
    ARRAY_EACH (name, d->names) {
        uint64_t offset = base + name->offset;
        if (offset < base || offset >= d->strings.left || (offset && d->strings.at[offset - 1]))
            return false;
    }
    return true;
}

/* nvlink joins the strings of all units but leaves each one's base at 0. The true base is the first after the strings
 * of earlier units at which every name begins a string. */
static uint64_t find_string_base(const struct decoder *d)
{
    uint64_t base = d->header.string_base ? d->header.string_base : d->strings_used;
    for (int tries = 0; tries < MAX_STRING_BASE_TRIES && base < d->strings.left; tries++) {
        if (names_fit(d, base))
            return base;
        base = after_string(d, base);
    }
    return d->header.string_base;
}

static void resolve_names(struct decoder *d)
{
    uint64_t base = find_string_base(d), last = 0;
    if (d->names.count && names_fit(d, base)) {
        ARRAY_EACH (name, d->names) {
            d->table->rows.items[name->row].function = (const char *)d->strings.at + base + name->offset;
            last = name->offset > last ? name->offset : last;
        }
        d->strings_used = after_string(d, base + last);
    }
    d->names.count = 0;
}

void line_program_decode(struct cursor section, struct cursor strings, struct line_table *ret)
{
    *ret = (struct line_table){0};
    while (strings.left && strings.at[strings.left - 1])
        strings.left--;
    struct decoder d = {.table = ret, .strings = strings};
    for (size_t size = section.left; cursor_more(&section);) {
        d.unit = ARRAY_PUSH(ret->units, {size - section.left, ret->files.count, 0, 1});
        size_t offset_size;
        struct cursor unit = dwarf_unit_take(&section, &offset_size);
        struct cursor tables = read_header(&d.header, &unit, offset_size);
        if (tables.failed || d.header.version == 5) /* whose tables have another form */
            continue;
        read_files(&d, &tables);
        run_program(&d, unit);
        resolve_names(&d);
    }
    free(d.names.items);
    line_table_sort(ret);
}

void line_program_decode_rows(struct cursor section, struct line_table *table)
{
    struct decoder d = {.table = table, .unit = table->units.items};
    cursor_take(&section, d.unit->offset);
    size_t offset_size;
    struct cursor unit = dwarf_unit_take(&section, &offset_size);
    if (read_header(&d.header, &unit, offset_size).failed)
        return;
    d.unit->first_number = d.header.version < 5;
    run_program(&d, unit);
    free(d.names.items);
    line_table_sort(table);
}
