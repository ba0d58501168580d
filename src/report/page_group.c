/* The layout of one finding. */
#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "report/advice.h"
#include "report/kinds.h"
#include "report/page.h"
#include "report/stacks.h"
#include "symbols/demangle.h"

enum { SHORTEST_FOLDED_RUN = 4, LONGEST_NAME_WITHOUT_SOURCE = 100 };

static char *shown_name(const struct page *page, const char *function, const char *symbol)
{
    if (symbol && page->options->demangle == REPORT_DEMANGLE_SIMPLE)
        return demangle(symbol, DEMANGLE_SIMPLE, page->options->fortran);
    if (symbol && (page->options->demangle == REPORT_DEMANGLE_NO || !function))
        return xstrdup(symbol);
    return xstrdup(function ? function : "");
}

static const char *shown_path(const struct page *page, const char *path)
{
    return page->options->full_paths ? path : base_name(path);
}

static void put_file(const struct page *page, FILE *out, const struct finding_frame *frame)
{
    if (frame->file)
        fprintf(out, " in %s", shown_path(page, frame->file));
    if (frame->file && frame->line)
        fprintf(out, ":%" PRIu32, frame->line);
}

static char *device_place(const struct page *page, const struct finding_frame *frame)
{
    AUTO_FREE char *name = shown_name(page, frame->function, frame->symbol);
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    fprintf(out, "%s%s0x%" PRIx64, name, *name ? "+" : "", frame->offset);
    put_file(page, out, frame);
    return buffer_close(&buffer);
}

static char *host_place(const struct page *page, const struct finding_frame *frame)
{
    AUTO_FREE char *name = shown_name(page, frame->function, frame->symbol);
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    bool cut = !frame->file && !page->options->full_backtrace && strlen(name) > LONGEST_NAME_WITHOUT_SOURCE;
    fprintf(out, "%s%.*s%s", *name ? " " : "", cut ? LONGEST_NAME_WITHOUT_SOURCE : INT_MAX, name, cut ? "..." : "");
    put_file(page, out, frame);
    if (frame->offset)
        fprintf(out, " [0x%" PRIx64 "]", frame->offset);
    if (frame->module)
        fprintf(out, " in %s", shown_path(page, frame->module));
    return buffer_close(&buffer);
}

/* A framework's libraries call each other back and forth, so they count as one. */
static bool in_same_library(const struct finding_frame *one, const struct finding_frame *other)
{
    if (one->file || other->file || !one->module || !other->module)
        return false;
    return (frame_is_packaged(one) && frame_is_packaged(other)) ||
           (strcmp(one->module, other->module) == 0 && strstr(base_name(one->module), ".so"));
}

/* The length of the run at `first` that one line can stand for: a recursion, or a library's frames without source. */
static size_t run_length(const struct finding_stack *stack, size_t first, bool device)
{
    const struct finding_frame *head = &stack->frames[first];
    size_t end = first + 1;
    for (; end < stack->count; end++) {
        const struct finding_frame *frame = &stack->frames[end];
        bool same_call = frame->function && head->function && strcmp(frame->function, head->function) == 0 &&
                         frame->offset == head->offset && frame->line == head->line;
        if (!same_call && (device || !in_same_library(frame, head)))
            break;
    }
    return end - first;
}

static void put_frame(struct page *page, const struct finding_frame *frame, bool device)
{
    AUTO_FREE char *place = device ? device_place(page, frame) : host_place(page, frame);
    enum style style = frame->file && !frame_is_toolkit(frame) ? STYLE_PLAIN : STYLE_FAINT;
    page_line(page, INDENT_FRAME, style, "%s%s", device ? "Device Frame: " : "Host Frame:", place);
}

static void put_frames(struct page *page, const struct finding_stack *stack, bool device)
{
    uint64_t limit = device ? page->options->device_frames : page->options->host_frames;
    bool shorten = !page->options->full_backtrace;
    bool hide_interpreter = shorten && stack_has(stack, frame_is_python);
    for (size_t i = 0, shown = 0; i < stack->count && (limit == 0 || shown < limit); i++) {
        if (hide_interpreter && frame_is_interpreter(&stack->frames[i]))
            continue;
        put_frame(page, &stack->frames[i], device);
        shown++;
        size_t run = shorten && shown != limit ? run_length(stack, i, device) : 1;
        if (run >= SHORTEST_FOLDED_RUN) {
            page_line(page, INDENT_FRAME, STYLE_FAINT, "... %zu more frames like it", run - 2);
            i += run - 2;
        }
    }
}

static bool shows(const struct page *page, enum report_backtrace side)
{
    return page->options->backtrace == REPORT_BACKTRACE_YES || page->options->backtrace == side;
}

static void put_host_stack(struct page *page, const char *heading, const struct finding_stack *stack,
                           const char *kernel)
{
    if (stack->count == 0 || !shows(page, REPORT_BACKTRACE_HOST))
        return;
    struct finding_stack part = page->options->full_backtrace ? *stack : user_part(stack, kernel);
    page_line(page, INDENT_DETAIL, STYLE_PLAIN, "%s", heading);
    put_frames(page, &part, false);
}

static void put_block_stack(struct page *page, const char *heading, const struct finding_block *block,
                            const struct finding_stack *stack)
{
    if (block->kind != GMC_BLOCK_HEAP) {
        put_host_stack(page, heading, stack, NULL);
    } else if (stack->count && shows(page, REPORT_BACKTRACE_DEVICE)) {
        page_line(page, INDENT_DETAIL, STYLE_PLAIN, "%s", heading);
        put_frames(page, stack, true);
    }
}

#define SAVED_BACKTRACE "Saved host backtrace up to driver entry point at "

static void put_stacks(struct page *page, const struct finding *finding)
{
    const struct finding_block *block = &finding->block;
    const struct finding_block *origin = &finding->origin;
    const char *heading = !has_launch_stack(finding) ? SAVED_BACKTRACE "error"
                          : finding->graph           ? SAVED_BACKTRACE "graph node creation time"
                                                     : SAVED_BACKTRACE "kernel launch time";
    put_host_stack(page, heading, &finding->host, finding->kernel);
    if (is_wild_access(finding))
        return;
    bool host_leak = finding->kind == FINDING_LEAK && block->kind != GMC_BLOCK_HEAP;
    put_block_stack(page, "The allocation was freed at", block, &block->freed);
    put_block_stack(page, host_leak ? SAVED_BACKTRACE "allocation time" : "The allocation was made at", block,
                    &block->allocated);
    if (origin->start != block->start)
        put_block_stack(page, "The pointer's own allocation was made at", origin, &origin->allocated);
}

static void put_place(struct page *page, const struct finding *finding, const struct finding_frame *blamed)
{
    if (finding->device.count) {
        AUTO_FREE char *place = device_place(page, blamed);
        page_line(page, INDENT_DETAIL, STYLE_PLACE, "at %s", place);
    } else if (finding->kernel || finding->kernel_symbol) {
        AUTO_FREE char *kernel = shown_name(page, finding->kernel, finding->kernel_symbol);
        page_line(page, INDENT_DETAIL, STYLE_PLACE, "in kernel %s", kernel);
    }
    const uint32_t *thread = finding->thread;
    const uint32_t *block = finding->block_index;
    uint32_t base = page->options->fortran;
    if (finding->has_thread)
        page_line(page, INDENT_DETAIL, STYLE_PLAIN, "by thread (%u,%u,%u) in block (%u,%u,%u)", thread[0] + base,
                  thread[1] + base, thread[2] + base, block[0] + base, block[1] + base, block[2] + base);
}

static void put_device_stack(struct page *page, const struct finding *finding, const struct finding_frame *blamed)
{
    const struct finding_stack *device = &finding->device;
    if (device->count == 0 || !shows(page, REPORT_BACKTRACE_DEVICE))
        return;
    /* The headline is the innermost frame unless that is a header's; then the list starts from the real one. */
    size_t first = blamed == device->frames;
    struct finding_stack callers = {device->frames + first, device->count - first};
    if (callers.count)
        page_line(page, INDENT_DETAIL, STYLE_PLAIN, "%s", first ? "Called from" : "The whole device stack is");
    put_frames(page, &callers, true);

    const struct finding_frame *outermost = &device->frames[device->count - 1];
    if (finding->kernel && (!outermost->function || strcmp(outermost->function, finding->kernel) != 0)) {
        AUTO_FREE char *kernel = shown_name(page, finding->kernel, finding->kernel_symbol);
        page_line(page, INDENT_DETAIL, STYLE_PLAIN, "in kernel %s", kernel);
    }
}

void page_group(struct page *page, const struct group *group)
{
    const struct finding *finding = &group->finding;
    const struct finding_frame *blamed = blamed_frame(finding);
    bool warning = group->status == STATUS_WARNING;
    struct description description = describe(finding, warning);

    page_line(page, 0, warning ? STYLE_WARNING : STYLE_ERROR, "%s%s", warning ? "WARNING: " : "", description.title);
    put_place(page, finding, blamed);
    ARRAY_EACH (fact, description.facts)
        page_line(page, INDENT_DETAIL, STYLE_PLAIN, "%s", *fact);
    if (blamed && blamed->source)
        page_line(page, INDENT_FRAME, STYLE_PLACE, "%" PRIu32 " | %s", blamed->line, blamed->source);
    ARRAY_EACH (advice, description.advice)
        page_line(page, INDENT_DETAIL, STYLE_ADVICE, "%s", *advice);
    put_device_stack(page, finding, blamed);
    put_stacks(page, finding);
    description_deinit(&description);
}
