#include "report/results.h"

void results_deinit(struct results *results)
{
    pool_deinit(&results->memory);
    free(results->groups.items);
    free(results->unchecked.items);
    free(results->notes.items);
    free(results->command.items);
    free(results->unused_rules.items);
}

const char *results_copy_text(struct results *results, const char *text)
{
    return text ? pool_keep(&results->memory, xstrdup(text)) : NULL;
}

static void own_texts(struct results *results, const char **const texts[], size_t count)
{
    for (size_t i = 0; i < count; i++)
        *texts[i] = results_copy_text(results, *texts[i]);
}

static void own_stack(struct results *results, struct finding_stack *stack)
{
    if (stack->count == 0)
        return;
    struct finding_frame *frames = pool_keep(&results->memory, xcalloc(stack->count, sizeof *frames));
    for (size_t i = 0; i < stack->count; i++) {
        struct finding_frame *frame = &frames[i];
        *frame = stack->frames[i];
        const char **const texts[] = {&frame->function, &frame->symbol, &frame->file, &frame->module, &frame->source};
        own_texts(results, texts, COUNT_OF(texts));
    }
    stack->frames = frames;
}

struct finding results_copy_finding(struct results *results, const struct finding *finding)
{
    struct finding copy = *finding;
    const char **const texts[] = {&copy.kernel,      &copy.kernel_symbol, &copy.api.call,    &copy.api.error,
                                  &copy.api.message, &copy.block.name,    &copy.origin.name, &copy.detail};
    own_texts(results, texts, COUNT_OF(texts));
    struct finding_stack *const stacks[] = {
        &copy.device, &copy.host, &copy.block.allocated, &copy.block.freed, &copy.origin.allocated, &copy.origin.freed};
    for (size_t i = 0; i < COUNT_OF(stacks); i++)
        own_stack(results, stacks[i]);
    return copy;
}

struct totals results_totals(const struct results *results)
{
    struct totals totals = {0};
    ARRAY_EACH (group, results->groups) {
        const struct finding_counts *counts = &group->finding.counts;
        totals.groups[group->status]++;
        if (group->status == STATUS_LIBRARY_CACHE) {
            totals.cached_bytes += counts->bytes;
            totals.cached_blocks += counts->total;
        } else if (group->status == STATUS_ERROR && group->finding.kind == FINDING_LEAK) {
            totals.leaked_bytes += counts->bytes;
            totals.leaked_blocks += counts->total;
        }
    }
    totals.incomplete = !results->allow_unchecked && (results->unchecked.count || results->ending.unchecked_launches);
    ARRAY_EACH (note, results->notes)
        totals.incomplete |= note_is_failure(note);
    return totals;
}

bool results_are_complete(const struct results *results)
{
    return !results_totals(results).incomplete && (!results->ending.signal || results->ending.ignore_exit_status);
}
