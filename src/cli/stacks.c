#include "cli/stacks.h"

#include <string.h>

#include "cli/table.h"

struct known_stack {
    uint32_t id;
    struct finding_stack stack;
    UT_hash_handle hh;
};

typedef ARRAY(struct finding_frame) frame_list;

/* Takes the strings of `from`. */
static struct finding_frame convert(const struct process *process, struct source_frame *from, struct pool *pool)
{
    const char *symbol = pool_keep(pool, TAKE(from->symbol));
    const char *function = process_demangle(process, symbol, pool);
    return (struct finding_frame){
        .function = function,
        .symbol = symbol && strcmp(symbol, function) != 0 ? symbol : NULL,
        .file = pool_keep(pool, TAKE(from->file)),
        .offset = from->offset,
        .line = from->line,
        .inlined = from->inlined,
    };
}

static struct finding_stack keep_frames(frame_list *frames, struct pool *pool)
{
    return (struct finding_stack){pool_keep(pool, frames->items), frames->count};
}

static void add_native(struct process *process, const struct gmc_object_entry *object, uint64_t address,
                       frame_list *frames)
{
    if (!object) {
        ARRAY_PUSH(*frames, {.offset = address});
        return;
    }
    source_frames places = {0};
    host_symbols_locate(process->session->host_symbols, object->path, address - object->bias - 1, &places);
    ARRAY_EACH (place, places) {
        struct finding_frame *frame = ARRAY_PUSH(*frames, convert(process, place, &process->stack_memory));
        frame->module = object->path;
        frame->offset = address - object->bias;
    }
    source_frames_deinit(&places);
}

static void add_python(struct process *process, const struct gmc_stack_entry *entry, frame_list *frames)
{
    const struct gmc_python_frame *python = (const void *)(entry->addresses + entry->address_count);
    for (uint32_t i = 0; i < entry->python_count; i++)
        ARRAY_PUSH(*frames, {.function = process_text(process, python[i].function, &process->stack_memory),
                             .file = process_text(process, python[i].file, &process->stack_memory),
                             .line = python[i].line});
}

static bool is_interpreter(const struct gmc_object_entry *object)
{
    const char *name = object ? basename(object->path) : "";
    return strncmp(name, "python", strlen("python")) == 0 || strncmp(name, "libpython", strlen("libpython")) == 0;
}

/* A script's frames stand in for the interpreter's, which say nothing to its author. */
static struct finding_stack symbolize(struct process *process, uint32_t id)
{
    AUTO_FREE struct gmc_stack_entry *entry = journal_stack(&process->journal, id);
    frame_list frames = {0};
    if (!entry)
        return (struct finding_stack){0};
    bool hide_interpreter = entry->python_count && process->session->options->backtrace_short;
    for (uint32_t i = 0; i < entry->address_count; i++) {
        const struct gmc_object_entry *object = journal_object(&process->journal, id, entry->addresses[i] - 1);
        if (hide_interpreter && is_interpreter(object))
            break;
        add_native(process, object, entry->addresses[i], &frames);
    }
    add_python(process, entry, &frames);
    return keep_frames(&frames, &process->stack_memory);
}

struct finding_stack stacks_host(struct process *process, uint32_t id)
{
    struct known_stack *known = NULL;
    HASH_FIND(hh, process->stacks, &id, sizeof id, known);
    if (!known) {
        known = pool_keep(&process->stack_memory, xcalloc(1, sizeof *known));
        *known = (struct known_stack){.id = id, .stack = symbolize(process, id)};
        HASH_ADD(hh, process->stacks, id, sizeof id, known);
    }
    return known->stack;
}

void stacks_forget(struct process *process)
{
    HASH_CLEAR(hh, process->stacks);
    pool_deinit(&process->stack_memory);
}

struct finding_stack stacks_device(const struct process *process, struct module *module, const struct gmc_fault *fault,
                                   struct pool *pool)
{
    struct device_symbols *symbols = module ? module_symbols(module) : NULL;
    const char *origin = process_text(process, process_module_origin(process, fault->module), pool);
    source_frames places = {0};
    frame_list frames = {0};
    if (symbols)
        (void)device_symbols_backtrace(symbols, fault, &places);
    ARRAY_EACH (place, places) {
        struct finding_frame *frame = ARRAY_PUSH(frames, convert(process, place, pool));
        frame->module = origin;
        if (place->ptx)
            frame->source = pool_keep(pool, module_ptx_line(module, place->line));
    }
    if (!frames.count)
        ARRAY_PUSH(frames, {.module = origin, .offset = fault->offset});
    source_frames_deinit(&places);
    return keep_frames(&frames, pool);
}
