#include "report/report.h"

#include <malloc.h>
#include <string.h>
#include <sys/param.h>

#include "report/baseline.h"
#include "report/files.h"
#include "report/formats.h"
#include "report/source.h"
#include "report/stacks.h"
#include "report/suppressions.h"
#include "report/text.h"

struct output {
    const char *path;
    char *(*write)(const struct results *results);
};

struct report {
    struct results results;
    struct text_writer text;
    struct suppressions suppressions;
    struct baseline baseline;
    bool has_baseline;
    ARRAY(size_t) undecided; /* groups that may be known ones which have moved */
    struct source_file source;
    enum report_cross cross_allocation;
    ARRAY(struct output) outputs;
    struct key_map *groups, *unchecked; /* to an index in the results, plus one */
    struct key_map *notes;
};

static struct error *load_saved_run(const char *path, struct results *results)
{
    AUTO_FREE char *text = NULL;
    TRY(read_text_file(path, SAVED_RUN_MAX_BYTES, &text));
    return parse_saved_run(text, results);
}

static struct error *load_baseline(struct report *report, const char *path)
{
    struct results earlier = {0};
    struct error *err = load_saved_run(path, &earlier);
    if (!err)
        baseline_init(&report->baseline, &earlier);
    results_deinit(&earlier);
    malloc_trim(0); /* the parser took many times the file's size, and the run may be long */
    return error_context(err, "cannot read the baseline %s", path);
}

static struct error *load_suppressions(struct report *report, const char *path)
{
    AUTO_FREE char *text = NULL;
    TRY(read_text_file(path, SUPPRESSIONS_MAX_BYTES, &text));
    return suppressions_parse(&report->suppressions, path, text);
}

static struct error *check_output(const struct report *report, const struct report_options *options,
                                  struct output output)
{
    ARRAY_EACH (other, report->outputs) {
        if (other->write != output.write && same_file(output.path, other->path))
            return error_create("two formats would go to the same file");
    }
    for (const char *const *path = options->suppressions; path && *path; path++) {
        if (same_file(output.path, *path))
            return error_create("it would replace the suppressions");
    }
    if (options->baseline && output.write != write_json && same_file(output.path, options->baseline))
        return error_create("it would replace the baseline");
    return check_writable(output.path);
}

static struct error *prepare_files(struct report *report, const struct report_options *options)
{
    for (const char *const *path = options->suppressions; path && *path; path++)
        TRY(error_context(load_suppressions(report, *path), "cannot read the suppressions in %s", *path));
    if (options->baseline)
        TRY(load_baseline(report, options->baseline));
    const struct output outputs[] = {
        {options->json, write_json},   {options->save, write_json}, {options->sarif, write_sarif},
        {options->junit, write_junit}, {options->xml, write_xml},   {options->gen_suppressions, write_suppressions},
    };
    for (size_t i = 0; i < COUNT_OF(outputs); i++) {
        if (!outputs[i].path)
            continue;
        TRY(error_context(check_output(report, options, outputs[i]), "cannot write %s", outputs[i].path));
        ARRAY_PUSH(report->outputs, outputs[i]);
    }
    return NULL;
}

struct error *report_create(const struct report_options *options, struct report **ret)
{
    struct report *report = xcalloc(1, sizeof *report);
    struct error *err = prepare_files(report, options);
    if (err) {
        report_destroy(report);
        return err;
    }
    report->has_baseline = options->baseline;
    report->cross_allocation = options->cross_allocation;
    report->results.leak_check = options->leak_check;
    report->results.allow_unchecked = options->allow_unchecked;
    for (const char *const *word = options->command; word && *word; word++)
        ARRAY_PUSH(report->results.command, results_copy_text(&report->results, *word));
    text_init(&report->text, &options->text);
    *ret = report;
    return NULL;
}

void report_destroy(struct report *report)
{
    if (!report)
        return;
    results_deinit(&report->results);
    suppressions_deinit(&report->suppressions);
    baseline_deinit(&report->baseline);
    key_map_destroy(report->groups);
    key_map_destroy(report->unchecked);
    key_map_destroy(report->notes);
    source_file_deinit(&report->source);
    free(report->undecided.items);
    free(report->outputs.items);
    free(report);
}

static enum status status_by_kind(const struct report *report, const struct finding *finding)
{
    if (finding->kind == FINDING_LEAK && is_library_cache(&finding->block.allocated))
        return STATUS_LIBRARY_CACHE;
    if (finding->kind != FINDING_CROSS_ALLOCATION || report->cross_allocation == REPORT_CROSS_ERROR)
        return STATUS_ERROR;
    return report->cross_allocation == REPORT_CROSS_WARN ? STATUS_WARNING : STATUS_IGNORED;
}

static void set_aside_if_known(struct report *report, struct group *group)
{
    if (!group_is_reported(group))
        return;
    if (suppressions_match(&report->suppressions, group))
        group->status = STATUS_SUPPRESSED;
    else if (baseline_covers_in_place(&report->baseline, group))
        group->status = STATUS_BASELINE;
}

static void conclude(struct report *report, struct group *group)
{
    if (!group_is_reported(group))
        return;
    if (baseline_covers(&report->baseline, group))
        group->status = STATUS_BASELINE;
    else if (text_group(&report->text, group))
        group->total_when_printed = MAX(group->finding.counts.accesses, 1);
}

/* Takes a group whose finding the results already own. A leak waits for the end, when its size is known. */
static void admit(struct report *report, struct group group)
{
    struct group *added = ARRAY_PUSH(report->results.groups, group);
    if (group.finding.kind == FINDING_LEAK)
        return;
    set_aside_if_known(report, added);
    if (baseline_may_cover(&report->baseline, added))
        ARRAY_PUSH(report->undecided, report->results.groups.count - 1);
    else
        conclude(report, added);
}

static void quote_source(struct report *report, struct finding *copy)
{
    struct finding_frame *frame = (struct finding_frame *)blamed_frame(copy);
    if (frame && !frame->source)
        frame->source = pool_keep(&report->results.memory, source_line(&report->source, frame->file, frame->line));
}

size_t report_add(struct report *report, const struct finding *finding)
{
    struct results *results = &report->results;
    struct finding_counts counts = finding->counts;
    counts.total = MAX(MAX(counts.total, counts.accesses), 1);
    counts.last_launch = MAX(counts.last_launch, finding->launch);
    counts.bytes = finding->kind == FINDING_LEAK ? finding->block.size : 0;

    size_t *slot = key_map_at(&report->groups, group_key(finding));
    if (*slot) {
        results->groups.items[*slot - 1].finding.counts.bytes += counts.bytes;
        report_add_repeats(report, *slot - 1, counts.total, counts.last_launch);
        return *slot - 1;
    }
    struct group group = {.finding = results_copy_finding(results, finding), .status = status_by_kind(report, finding)};
    group.finding.counts = counts;
    quote_source(report, &group.finding);
    group.fingerprint = pool_keep(&results->memory, fingerprint(&group.finding));
    admit(report, group);
    *slot = results->groups.count;
    return *slot - 1;
}

void report_add_repeats(struct report *report, size_t group, uint64_t more, uint64_t last_launch)
{
    struct finding_counts *counts = &report->results.groups.items[group].finding.counts;
    counts->total += more;
    counts->last_launch = MAX(counts->last_launch, last_launch);
}

void report_add_unchecked(struct report *report, const struct report_unchecked *unchecked)
{
    struct results *results = &report->results;
    const char *const texts[] = {unchecked->kernel, unchecked->module, unchecked->reason};
    size_t *slot = key_map_at(&report->unchecked, key_of(texts, COUNT_OF(texts), 0));
    if (*slot) {
        results->unchecked.items[*slot - 1].launches += unchecked->launches;
        return;
    }
    struct report_unchecked *copy = ARRAY_PUSH(results->unchecked, *unchecked);
    copy->kernel = results_copy_text(results, unchecked->kernel);
    copy->module = results_copy_text(results, unchecked->module);
    copy->reason = results_copy_text(results, unchecked->reason);
    *slot = results->unchecked.count;
    text_unchecked(&report->text, copy, results->allow_unchecked);
}

void report_note(struct report *report, enum report_note kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = xvasprintf(format, args);
    va_end(args);
    if ((*key_map_at(&report->notes, key_of((const char *[]){text}, 1, kind)))++)
        return;
    struct note note = {kind, pool_keep(&report->results.memory, TAKE(text))};
    text_note(&report->text, ARRAY_PUSH(report->results.notes, note));
}

static int by_leaked_bytes(const void *left, const void *right)
{
    const struct group *a = *(struct group *const *)left;
    const struct group *b = *(struct group *const *)right;
    if (a->finding.counts.bytes != b->finding.counts.bytes)
        return a->finding.counts.bytes > b->finding.counts.bytes ? -1 : 1;
    return (a > b) - (a < b);
}

/* The largest first, since --print-limit may cut the list. */
static void judge_leaks(struct report *report)
{
    AUTO_FREE struct group **leaks = xcalloc(report->results.groups.count, sizeof *leaks);
    size_t count = 0;
    ARRAY_EACH (group, report->results.groups) {
        if (group->finding.kind == FINDING_LEAK)
            leaks[count++] = group;
    }
    qsort(leaks, count, sizeof *leaks, by_leaked_bytes);
    for (size_t i = 0; i < count; i++)
        set_aside_if_known(report, leaks[i]);
    for (size_t i = 0; i < count; i++)
        conclude(report, leaks[i]);
}

struct error *report_finish(struct report *report, const struct report_ending *ending, struct report_verdict *verdict)
{
    struct results *results = &report->results;
    results->ending = *ending;
    ARRAY_EACH (index, report->undecided)
        conclude(report, &results->groups.items[*index]);
    judge_leaks(report);
    suppressions_list_unused(&report->suppressions, results);
    text_summary(&report->text, results);
    struct totals totals = results_totals(results);
    *verdict = (struct report_verdict){totals.groups[STATUS_ERROR], totals.groups[STATUS_WARNING], totals.incomplete};

    struct error *first = NULL;
    if (report->text.write_error)
        first = error_create("cannot write the report: %s", strerror(report->text.write_error));
    ARRAY_EACH (output, report->outputs) {
        AUTO_FREE char *text = output->write(results);
        struct error *err = error_context(write_whole_file(output->path, text), "cannot write %s", output->path);
        if (first)
            error_destroy(err);
        else
            first = err;
    }
    return first;
}

static void replay(struct report *report, const struct results *saved)
{
    struct results *results = &report->results;
    results->leak_check = saved->leak_check;
    results->allow_unchecked |= saved->allow_unchecked;
    results->command.count = 0;
    ARRAY_EACH (word, saved->command)
        ARRAY_PUSH(results->command, results_copy_text(results, *word));
    ARRAY_EACH (rule, saved->unused_rules)
        ARRAY_PUSH(results->unused_rules, results_copy_text(results, *rule));
    ARRAY_EACH (note, saved->notes)
        report_note(report, note->kind, "%s", note->text);
    ARRAY_EACH (unchecked, saved->unchecked)
        report_add_unchecked(report, unchecked);
    ARRAY_EACH (group, saved->groups) {
        bool again = group->status == STATUS_WARNING || (group->status == STATUS_BASELINE && report->has_baseline);
        admit(report, (struct group){.finding = results_copy_finding(results, &group->finding),
                                     .status = again ? status_by_kind(report, &group->finding) : group->status,
                                     .fingerprint = results_copy_text(results, group->fingerprint)});
    }
}

struct error *report_replay(struct report *report, const char *path, struct report_ending *ending)
{
    struct results saved = {0};
    struct error *err = load_saved_run(path, &saved);
    if (!err && report->results.leak_check && !saved.leak_check)
        err = error_create("it did not look for leaks; save a run that has --leak-check full");
    if (!err) {
        replay(report, &saved);
        *ending = saved.ending;
    }
    results_deinit(&saved);
    return error_context(err, "cannot read the saved run %s", path);
}
