#include "report/text.h"

#include <inttypes.h>
#include <string.h>

#include "report/describe.h"
#include "report/page.h"

enum { MAX_UNUSED_RULES_SHOWN = 10 };

static bool wants_colour(const struct report_text_options *options)
{
    if (options->colour != REPORT_COLOUR_AUTO)
        return options->colour == REPORT_COLOUR_ALWAYS;
    const char *no_colour = getenv("NO_COLOR");
    const char *terminal = getenv("TERM");
    return options->terminal && !(no_colour && *no_colour) && !(terminal && strcmp(terminal, "dumb") == 0);
}

static bool shows_warnings(const struct text_writer *writer)
{
    enum report_level level = writer->options.level;
    return !writer->options.quiet && (level == REPORT_LEVEL_WARN || level == REPORT_LEVEL_INFO);
}

void text_init(struct text_writer *writer, const struct report_text_options *options)
{
    *writer = (struct text_writer){.options = *options, .colour = wants_colour(options)};
    if (!options->prefix)
        writer->options.prefix = "=========";
    if (options->quiet)
        return;
    struct page page;
    page_open(&page, writer);
    page_line(&page, 0, STYLE_PLAIN, "%s", options->banner ? options->banner : "GMEMCHECK");
    page_send(&page, writer);
}

bool text_group(struct text_writer *writer, const struct group *group)
{
    bool error = group->status == STATUS_ERROR;
    uint64_t limit = writer->options.print_limit;
    uint64_t *printed = error ? &writer->errors_printed : &writer->warnings_printed;
    if ((error ? writer->options.level == REPORT_LEVEL_FATAL : !shows_warnings(writer)) || (limit && *printed >= limit))
        return false;
    ++*printed;

    struct page page;
    page_open(&page, writer);
    page_group(&page, group);
    const char *flags = describe_line_tables(&group->finding, writer->options.fortran);
    if (flags && !writer->told_of_line_tables) {
        page_line(&page, INDENT_DETAIL, STYLE_ADVICE, "For source lines, %s.", flags);
        writer->told_of_line_tables = true;
    }
    if (error)
        page_break(&page);
    else
        page_line(&page, INDENT_DETAIL, STYLE_PLAIN, "%s", "");
    page_send(&page, writer);
    return true;
}

char *text_of_group(const struct group *group)
{
    struct text_writer writer = {.options = {.prefix = ""}};
    struct page page;
    page_open(&page, &writer);
    page_group(&page, group);
    return buffer_close(&page.buffer);
}

void text_unchecked(struct text_writer *writer, const struct report_unchecked *unchecked, bool allowed)
{
    uint64_t limit = writer->options.print_limit;
    if ((allowed && !shows_warnings(writer)) || (limit && writer->unchecked_printed >= limit))
        return;
    writer->unchecked_printed++;
    struct page page;
    page_open(&page, writer);
    AUTO_FREE char *text = describe_unchecked(unchecked);
    page_line(&page, 0, allowed ? STYLE_WARNING : STYLE_ERROR, "UNCHECKED: %s", text);
    page_send(&page, writer);
}

void text_note(struct text_writer *writer, const struct note *note)
{
    static const struct {
        const char *label;
        enum style style;
    } forms[] = {
        [REPORT_INFO] = {"INFO: ", STYLE_FAINT},
        [REPORT_NOTE] = {"NOTE: ", STYLE_PLAIN},
        [REPORT_WARNING] = {"WARNING: ", STYLE_WARNING},
        [REPORT_FAILURE] = {"Internal Sanitizer Error: ", STYLE_ERROR},
        [REPORT_NO_CUDA] = {"", STYLE_PLAIN},
    };
    bool hidden = note->kind == REPORT_INFO && writer->options.level != REPORT_LEVEL_INFO;
    if (hidden || (!note_is_failure(note) && !shows_warnings(writer)))
        return;
    struct page page;
    page_open(&page, writer);
    bool no_cuda = note->kind == REPORT_NO_CUDA;
    if (no_cuda)
        page_line(&page, 0, STYLE_ERROR, "Error: Target application terminated before first instrumented API call");
    if (*note->text)
        page_line(&page, no_cuda ? INDENT_DETAIL : 0, forms[note->kind].style, "%s%s", forms[note->kind].label,
                  note->text);
    page_send(&page, writer);
}

static void put_ending(struct page *page, const struct report_ending *ending)
{
    static const char failed[] = "NOTE: Target application returned an error";
    if (ending->ignore_exit_status)
        return;
    if (ending->signal)
        page_line(page, 0, STYLE_WARNING, "%s: signal %" PRIu32 " (%s) ended it", failed, ending->signal,
                  strsignal((int)ending->signal));
    else if (ending->exit_status)
        page_line(page, 0, STYLE_WARNING, "%s: exit status %" PRIu32, failed, ending->exit_status);
}

static void put_repeats(struct page *page, const struct results *results)
{
    bool headed = false;
    ARRAY_EACH (group, results->groups) {
        const struct finding *finding = &group->finding;
        bool grew = group->total_when_printed && finding->counts.total > group->total_when_printed;
        if (!grew || finding->kind == FINDING_LEAK)
            continue;
        if (!headed)
            page_line(page, 0, STYLE_PLAIN, "REPEAT SUMMARY: totals over the whole run");
        headed = true;
        AUTO_FREE char *what = describe_briefly(finding);
        uint64_t last = finding->counts.last_launch;
        page_line(page, INDENT_DETAIL, STYLE_PLAIN, "%s: %s%s%s", what, counted(finding->counts.total, "time").text,
                  last ? ", last in launch " : "", last ? grouped(last).text : "");
    }
}

static void put_clause(FILE *out, uint64_t count, const char *noun, const char *rest)
{
    if (count)
        fprintf(out, ", %s %s", counted(count, noun).text, rest);
}

static void put_coverage(struct page *page, const struct results *results)
{
    const struct report_ending *ending = &results->ending;
    uint64_t skipped = ending->filtered_launches + ending->unchecked_launches;
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    fprintf(out, "%s checked", counted(ending->launches > skipped ? ending->launches - skipped : 0, "launch").text);
    if (ending->processes > 1)
        fprintf(out, " in %s", counted(ending->processes, "process").text);
    put_clause(out, ending->filtered_launches, "launch", "left out by filters");
    put_clause(out, ending->unchecked_launches, "launch", "with unchecked accesses");
    put_clause(out, ending->out_of_scope, "instruction", "out of scope");
    AUTO_FREE char *text = buffer_close(&buffer);
    page_line(page, 0, STYLE_PLAIN, "COVERAGE SUMMARY: %s", text);
    if (results->unchecked.count && !results->allow_unchecked)
        page_line(page, INDENT_DETAIL, STYLE_ADVICE, "To pass in spite of unchecked kernels, use --allow-unchecked.");
}

static void put_set_aside(struct page *page, const struct results *results, const struct totals *totals)
{
    size_t unused = results->unused_rules.count;
    if (totals->groups[STATUS_SUPPRESSED] || unused)
        page_line(page, 0, STYLE_PLAIN, "SUPPRESSION SUMMARY: %s suppressed, %s unused",
                  counted(totals->groups[STATUS_SUPPRESSED], "finding").text, counted(unused, "rule").text);
    for (size_t i = 0; i < unused && i < MAX_UNUSED_RULES_SHOWN; i++)
        page_line(page, INDENT_DETAIL, STYLE_FAINT, "unused: %s", results->unused_rules.items[i]);
    if (totals->groups[STATUS_BASELINE])
        page_line(page, 0, STYLE_PLAIN, "BASELINE SUMMARY: %s already known",
                  counted(totals->groups[STATUS_BASELINE], "finding").text);
    if (totals->groups[STATUS_WARNING])
        page_line(page, 0, STYLE_WARNING, "WARNING SUMMARY: %s",
                  counted(totals->groups[STATUS_WARNING], "warning").text);
}

static void put_leaks(struct page *page, const struct totals *totals)
{
    page_line(page, 0, STYLE_PLAIN, "LEAK SUMMARY: %" PRIu64 " bytes leaked in %" PRIu64 " allocations",
              totals->leaked_bytes, totals->leaked_blocks);
    if (totals->cached_blocks)
        page_line(page, INDENT_DETAIL, STYLE_FAINT, "not counted: %s in %s that libraries keep for themselves",
                  counted(totals->cached_bytes, "byte").text, counted(totals->cached_blocks, "allocation").text);
}

static void put_errors(struct page *page, const struct text_writer *writer, const struct totals *totals)
{
    uint64_t errors = totals->groups[STATUS_ERROR];
    /* Scripts take "0 errors" for a pass, so an incomplete run must not say it. */
    if (errors == 0 && totals->incomplete)
        page_line(page, 0, STYLE_ERROR, "ERROR SUMMARY: 0 found, but the run was not fully checked");
    else
        page_line(page, 0, errors ? STYLE_ERROR : STYLE_GOOD, "ERROR SUMMARY: %" PRIu64 " error%s", errors,
                  errors == 1 ? "" : "s");
    uint64_t unprinted = errors - writer->errors_printed;
    if (unprinted && writer->options.level != REPORT_LEVEL_FATAL)
        page_line(page, 0, STYLE_PLAIN,
                  "ERROR SUMMARY: %" PRIu64 " %s not printed. Use --print-limit option to adjust the number of printed "
                  "errors",
                  unprinted, unprinted == 1 ? "error was" : "errors were");
}

void text_summary(struct text_writer *writer, const struct results *results)
{
    struct totals totals = results_totals(results);
    bool quiet = writer->options.quiet;
    if (quiet && totals.groups[STATUS_ERROR] == 0 && !totals.incomplete)
        return;
    struct page page;
    page_open(&page, writer);
    put_ending(&page, &results->ending);
    put_repeats(&page, results);
    if (!quiet) {
        put_coverage(&page, results);
        put_set_aside(&page, results, &totals);
    }
    if (results->leak_check)
        put_leaks(&page, &totals);
    put_errors(&page, writer, &totals);
    page_send(&page, writer);
}
