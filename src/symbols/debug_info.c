#include "symbols/debug_info.h"

#include "symbols/search.h"

enum { MAX_NESTING = 2 * MAX_INLINE_DEPTH };

static Dwarf_Off die_offset(Dwarf_Die die)
{
    Dwarf_Off offset = 0;
    dwarf_dieoffset(die, &offset, NULL);
    return offset;
}

static void add_scopes(const struct debug_info *info, struct debug_unit *unit, Dwarf_Die die)
{
    address_ranges ranges = {0};
    die_ranges(info->dwarf, die, unit->base, &ranges);
    ARRAY_EACH (range, ranges)
        ARRAY_PUSH(unit->scopes, {range->start, range->end, die_offset(die), die_tag(die) != DW_TAG_subprogram});
    free(ranges.items);
}

static void index_children(const struct debug_info *info, struct debug_unit *unit, Dwarf_Die parent, Dwarf_Off function,
                           unsigned depth)
{
    AUTO_DIE Dwarf_Die die = depth < MAX_NESTING ? die_child(parent) : NULL;
    for (; die; die_replace(&die, die_sibling(info->dwarf, die))) {
        Dwarf_Half tag = die_tag(die);
        if (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine)
            add_scopes(info, unit, die);
        else if (info->wants_variables && (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter))
            ARRAY_PUSH(unit->variables, {die_offset(die), function});
        index_children(info, unit, die, tag == DW_TAG_subprogram ? die_offset(die) : function, depth + 1);
    }
}

static void index_unit(const struct debug_info *info, struct debug_unit *unit)
{
    if (unit->indexed)
        return;
    unit->indexed = true;
    AUTO_DIE Dwarf_Die die = die_at(info->dwarf, unit->die);
    index_children(info, unit, die, 0, 0);
}

static void add_unit(struct debug_info *info, Dwarf_Die die)
{
    size_t index = info->units.count;
    struct debug_unit *unit = ARRAY_PUSH(info->units, {.die = die_offset(die)});
    die_number(die, DW_AT_stmt_list, &unit->line_offset);
    Dwarf_Addr base;
    if (dwarf_lowpc(die, &base, NULL) == DW_DLV_OK)
        unit->base = base;

    address_ranges ranges = {0};
    if (!info->wants_variables)
        die_ranges(info->dwarf, die, unit->base, &ranges);
    ARRAY_EACH (range, ranges)
        ARRAY_PUSH(info->ranges, {range->start, range->end, index});
    free(ranges.items);
    if (!info->wants_variables)
        return;
    /* A cubin's units do not say what code they cover. */
    index_unit(info, unit);
    ARRAY_EACH (scope, unit->scopes)
        if (!scope->inlined)
            ARRAY_PUSH(info->ranges, {scope->start, scope->end, index});
}

/* libdwarf crashes on a file that it refuses unless it has somewhere to put the error. */
static Dwarf_Debug open_dwarf(int fd)
{
    Dwarf_Debug dwarf = NULL;
    Dwarf_Error error = NULL;
    int status = dwarf_init_b(fd, DW_DLC_READ, DW_GROUPNUMBER_ANY, die_ignore_error, NULL, &dwarf, &error);
    if (status == DW_DLV_ERROR)
        dwarf_dealloc(NULL, error, DW_DLA_ERROR);
    return status == DW_DLV_OK ? dwarf : NULL;
}

void debug_info_init(struct debug_info *info, int fd, bool variables)
{
    Dwarf_Debug dwarf = fd < 0 ? NULL : open_dwarf(fd);
    *info = (struct debug_info){.dwarf = dwarf, .wants_variables = variables};
    if (!dwarf)
        return;
    Dwarf_Unsigned next;
    Dwarf_Half type;
    while (dwarf_next_cu_header_d(dwarf, true, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, &next, &type, NULL) ==
           DW_DLV_OK) {
        AUTO_DIE Dwarf_Die die = NULL;
        if (dwarf_siblingof_b(dwarf, NULL, true, &die, NULL) == DW_DLV_OK)
            add_unit(info, die);
    }
    SORT_BY_ADDRESS(info->ranges);
}

void debug_info_deinit(struct debug_info *info)
{
    ARRAY_EACH (unit, info->units) {
        free(unit->scopes.items);
        free(unit->variables.items);
    }
    free(info->units.items);
    free(info->ranges.items);
    if (info->dwarf)
        dwarf_finish(info->dwarf, NULL);
}

struct debug_unit *debug_info_unit_at(struct debug_info *info, uint64_t address)
{
    const struct debug_unit_range *range = LAST_AT_OR_BELOW(info->ranges, address);
    if (!range || address >= range->end)
        return NULL;
    index_unit(info, &info->units.items[range->unit]);
    return &info->units.items[range->unit];
}

static bool covers(const struct debug_scope *scope, uint64_t address)
{
    return scope->start <= address && address < scope->end;
}

const struct debug_scope *debug_unit_function_at(const struct debug_unit *unit, uint64_t address)
{
    const struct debug_scope *found = NULL;
    ARRAY_EACH (scope, unit->scopes)
        if (!scope->inlined && covers(scope, address))
            found = scope;
    return found;
}

static char *copy_symbol(const struct debug_info *info, const struct debug_scope *scope)
{
    const char *symbol = die_symbol(info->dwarf, scope->die);
    return symbol ? xstrdup(symbol) : NULL;
}

/* Splits the last frame in two: the inlined function keeps the line, and its caller gets that of the call. */
static void split_frame(const struct debug_info *info, const struct debug_scope *call, const struct line_table *lines,
                        const struct line_unit *files, source_frames *frames)
{
    AUTO_DIE Dwarf_Die die = die_at(info->dwarf, call->die);
    struct source_frame *callee = &frames->items[frames->count - 1];
    struct source_frame caller = {.symbol = callee->symbol, .offset = callee->offset};
    callee->symbol = copy_symbol(info, call);
    callee->inlined = true;
    uint64_t number;
    if (die_number(die, DW_AT_call_file, &number))
        caller.file = line_table_path(lines, line_unit_file(files, number));
    if (die_number(die, DW_AT_call_line, &number))
        caller.line = number;
    ARRAY_PUSH(*frames, caller);
}

void debug_info_expand(const struct debug_info *info, const struct debug_unit *unit, const struct line_table *lines,
                       uint64_t address, source_frames *frames)
{
    const struct debug_scope *function = debug_unit_function_at(unit, address);
    if (!function)
        return;
    struct source_frame *last = &frames->items[frames->count - 1];
    if (!last->symbol) {
        last->symbol = copy_symbol(info, function);
        last->offset = address - function->start;
    }
    const struct line_unit *files = LAST_AT_OR_BELOW(lines->units, unit->line_offset);
    unsigned depth = 0;
    for (const struct debug_scope *scope = unit->scopes.items + unit->scopes.count; --scope > function;)
        if (covers(scope, address) && depth++ < MAX_INLINE_DEPTH)
            split_frame(info, scope, lines, files, frames);
}
