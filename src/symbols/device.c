#include "symbols/device.h"

#include "symbols/cubin_dwarf.h"
#include "symbols/line_program.h"
#include "symbols/unwind.h"
#include "symbols/variables.h"

struct lazy_lines {
    bool loaded;
    struct debug_section section;
    struct line_table table;
};

struct device_symbols {
    const struct cubin *cubin;
    struct debug_section strings, frames;
    struct lazy_lines source_lines, ptx_lines;
    bool has_dwarf, has_calls;
    struct cubin_dwarf dwarf;
    call_sites calls;
    struct frame_table frame_table;
};

struct device_symbols *device_symbols_create(const struct cubin *cubin)
{
    struct device_symbols *symbols = xcalloc(1, sizeof *symbols);
    symbols->cubin = cubin;
    return symbols;
}

static void lazy_lines_deinit(struct lazy_lines *lines)
{
    line_table_deinit(&lines->table);
    free(lines->section.bytes);
}

void device_symbols_destroy(struct device_symbols *symbols)
{
    if (!symbols)
        return;
    lazy_lines_deinit(&symbols->source_lines);
    lazy_lines_deinit(&symbols->ptx_lines);
    cubin_dwarf_deinit(&symbols->dwarf);
    frame_table_deinit(&symbols->frame_table);
    free(symbols->calls.items);
    free(symbols->strings.bytes);
    free(symbols->frames.bytes);
    free(symbols);
}

static const struct line_table *load_lines(struct device_symbols *symbols, struct lazy_lines *lines, const char *name)
{
    if (!lines->loaded) {
        lines->loaded = true;
        if (!symbols->strings.bytes)
            symbols->strings = debug_section_load(symbols->cubin, ".debug_str");
        lines->section = debug_section_load(symbols->cubin, name);
        line_program_decode(debug_section_cursor(lines->section), debug_section_cursor(symbols->strings),
                            &lines->table);
    }
    return &lines->table;
}

static struct debug_info *load_info(struct device_symbols *symbols)
{
    if (!symbols->has_dwarf)
        cubin_dwarf_init(&symbols->dwarf, symbols->cubin);
    symbols->has_dwarf = true;
    return &symbols->dwarf.info;
}

static bool exists(const struct cubin *cubin, uint32_t function, uint32_t offset)
{
    return function < cubin->functions.count && offset < cubin->functions.items[function].code_size;
}

static struct source_frame real_frame(const struct cubin *cubin, uint64_t address)
{
    const struct cubin_function *function = &cubin->functions.items[code_function(address)];
    const struct cubin_clone *clone = calls_clone_at(function, code_offset(address));
    return (struct source_frame){.symbol = xstrdup(clone ? clone->name : function->name),
                                 .offset = code_offset(address) - (clone ? clone->offset : 0)};
}

static void set_line(struct source_frame *frame, const struct line_table *lines, const struct line_row *row)
{
    frame->file = line_table_path(lines, row->file);
    frame->line = row->line;
}

static void push_inlined_rows(const struct line_table *lines, const struct line_row *row, struct source_frame real,
                              source_frames *frames)
{
    for (unsigned depth = 0; row->caller; row -= row->caller) {
        if (depth++ >= MAX_INLINE_DEPTH)
            continue;
        struct source_frame *frame = ARRAY_PUSH(*frames, {.offset = real.offset, .inlined = true});
        frame->symbol = row->function ? xstrdup(row->function) : NULL;
        set_line(frame, lines, row);
    }
    set_line(ARRAY_PUSH(*frames, real), lines, row);
}

static void push_ptx_line(struct device_symbols *symbols, uint64_t address, struct source_frame real,
                          source_frames *frames)
{
    const struct line_row *row =
        line_table_find(load_lines(symbols, &symbols->ptx_lines, ".nv_debug_line_sass"), address);
    if (row && row->line) {
        real.file = xstrdup("PTX");
        real.line = row->line;
        real.ptx = true;
    }
    ARRAY_PUSH(*frames, real);
}

static void locate(struct device_symbols *symbols, uint64_t address, source_frames *frames)
{
    struct source_frame real = real_frame(symbols->cubin, address);
    const struct line_table *lines = load_lines(symbols, &symbols->source_lines, ".debug_line");
    const struct line_row *row = line_table_find(lines, address);
    if (!row) {
        push_ptx_line(symbols, address, real, frames);
        return;
    }
    push_inlined_rows(lines, row, real, frames);
    /* -G describes inlined calls in .debug_info instead. */
    const struct debug_unit *unit = row->caller ? NULL : debug_info_unit_at(load_info(symbols), address);
    if (unit)
        debug_info_expand(load_info(symbols), unit, lines, address, frames);
}

void device_symbols_locate(struct device_symbols *symbols, uint32_t function, uint32_t offset, source_frames *frames)
{
    if (exists(symbols->cubin, function, offset))
        locate(symbols, code_address(function, offset), frames);
}

static const call_sites *load_calls(struct device_symbols *symbols)
{
    if (!symbols->has_calls) {
        symbols->has_calls = true;
        symbols->calls = calls_find(symbols->cubin);
        symbols->frames = debug_section_load(symbols->cubin, ".debug_frame");
        frame_table_init(&symbols->frame_table, debug_section_cursor(symbols->frames));
    }
    return &symbols->calls;
}

static void unwind_fault(struct device_symbols *symbols, const struct gmc_fault *fault, struct unwound_stack *ret)
{
    *ret = (struct unwound_stack){0};
    if (exists(symbols->cubin, fault->function, fault->offset))
        unwind(symbols->cubin, load_calls(symbols), &symbols->frame_table, fault, ret);
}

bool device_symbols_calls_indirectly(struct device_symbols *symbols, uint32_t kernel)
{
    AUTO_FREE bool *reachable = calls_reachable(symbols->cubin, load_calls(symbols), kernel);
    ARRAY_EACH (site, symbols->calls)
        if (site->callee == CALLEE_INDIRECT && reachable[code_function(site->after)])
            return true;
    return false;
}

static bool same_lines(const source_frames *a, const source_frames *b)
{
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++)
        same = a->items[i].line == b->items[i].line &&
               !strcmp(a->items[i].file ? a->items[i].file : "", b->items[i].file ? b->items[i].file : "");
    return same;
}

/* Whether all the calls that the frame may stand for are on one line, as in an unrolled loop. */
static bool line_is_certain(struct device_symbols *symbols, const struct unwound_frame *frame)
{
    bool certain = frame->rival_count <= UNWIND_MAX_RIVALS;
    for (size_t i = 0; certain && i < frame->rival_count; i++) {
        source_frames first = {0}, rival = {0};
        locate(symbols, frame->address, &first);
        locate(symbols, frame->rivals[i], &rival);
        certain = same_lines(&first, &rival);
        source_frames_deinit(&first);
        source_frames_deinit(&rival);
    }
    return certain;
}

static void push_unwound(struct device_symbols *symbols, const struct unwound_frame *frame, source_frames *frames)
{
    size_t first = frames->count;
    if (line_is_certain(symbols, frame))
        locate(symbols, frame->address, frames);
    else
        ARRAY_PUSH(*frames, real_frame(symbols->cubin, frame->address));
    for (size_t i = first; frame->rival_count && i < frames->count; i++)
        frames->items[i].offset = 0;
}

bool device_symbols_backtrace(struct device_symbols *symbols, const struct gmc_fault *fault, source_frames *frames)
{
    struct unwound_stack stack;
    unwind_fault(symbols, fault, &stack);
    for (size_t i = 0; i < stack.count; i++)
        push_unwound(symbols, &stack.frames[i], frames);
    return stack.complete;
}

bool device_symbols_variable(struct device_symbols *symbols, const struct gmc_fault *fault, struct device_variable *ret)
{
    struct unwound_stack stack;
    switch (fault->space) {
    case GMC_SPACE_SHARED:
        return variable_find_shared(symbols->cubin, load_info(symbols), fault, ret);
    case GMC_SPACE_CONSTANT:
        return variable_find_constant(symbols->cubin, load_info(symbols), fault, ret);
    case GMC_SPACE_LOCAL:
        unwind_fault(symbols, fault, &stack);
        return variable_find_local(load_info(symbols), &stack, fault->address, ret);
    default:
        return false;
    }
}

char *device_symbols_describe(struct device_symbols *symbols, const char *symbol)
{
    return variable_describe(load_info(symbols), symbol);
}
