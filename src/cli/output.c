#include "cli/output.h"

#include <string.h>
#include <unistd.h>

#include "cli/patient_stream.h"
#include "cli/status.h"
#include "report/files.h"
#include "report/output_wait.h"
#include "report/words.h"

/* The text for the escape after a '%'. Moves *cursor past it. */
static struct error *expand_escape(const char **cursor, char **ret)
{
    const char *escape = *cursor;
    const char *closing = strncmp(escape, "q{", 2) == 0 ? strchr(escape, '}') : NULL;
    if (closing) {
        AUTO_FREE char *name = xasprintf("%.*s", (int)(closing - escape - 2), escape + 2);
        const char *value = getenv(name);
        *ret = xstrdup(value ? value : "");
    } else if (*escape == 'p' || *escape == '%') {
        *ret = *escape == 'p' ? xasprintf("%d", getpid()) : xstrdup("%");
    } else {
        return error_create("only %%p, %%q{VARIABLE} and %%%% may follow a percent sign");
    }
    *cursor = (closing ? closing : escape) + 1;
    return NULL;
}

/* A NULL pattern gives NULL. */
static struct error *expand_name(struct output *output, const char *pattern, const char **ret)
{
    AUTO_FREE char *name = pattern ? xstrdup("") : NULL;
    for (const char *at = pattern; at && *at;) {
        const char *text = at;
        int length = (int)strcspn(text, "%");
        AUTO_FREE char *expansion = NULL;
        at += length;
        if (*at) {
            at++;
            TRY(error_context(expand_escape(&at, &expansion), "bad file name '%s'", pattern));
        }
        AUTO_FREE char *before = name;
        name = xasprintf("%s%.*s%s", before, length, text, expansion ? expansion : "");
    }
    if (name && !*name)
        return error_create("the file name '%s' comes out empty", pattern);
    *ret = pool_keep(&output->names, TAKE(name));
    return NULL;
}

static struct error *expand_names(struct output *output, const struct options *options, struct report_options *ret)
{
    TRY(expand_name(output, options->baseline, &ret->baseline));
    TRY(expand_name(output, options->json, &ret->json));
    TRY(expand_name(output, options->sarif, &ret->sarif));
    TRY(expand_name(output, options->junit, &ret->junit));
    TRY(expand_name(output, options->save, options->xml ? &ret->xml : &ret->save));
    return expand_name(output, options->gen_suppressions, &ret->gen_suppressions);
}

static bool replaces_any(const char *output, const char *const paths[], size_t count)
{
    for (size_t i = 0; output && i < count; i++)
        if (paths[i] && same_file(output, paths[i]))
            return true;
    return false;
}

/* Other words may be anything, such as the name of a test that its results are named after. */
static const char *script_in(const char *word)
{
    return matches_any(word, (const char *[]){"*.py", "*.sh", "*.jl", "*.pl", "*.rb", "*.R", "*.jar", NULL}) ? word
                                                                                                             : NULL;
}

/* A slip on the command line must not lose a file. The report compares its own files with each other. */
static struct error *check_clashes(const char *log, const char *program, const struct options *options,
                                   const struct report_options *files)
{
    enum { DOCUMENTS = 2, RESULTS = 6 }; /* the first of the outputs, which --read takes; and all but the log */
    const char *const outputs[] = {
        files->json, files->save, files->sarif, files->junit, files->xml, files->gen_suppressions, log};
    for (char **word = options->command; *word; word++) {
        const char *code = word == options->command ? program : script_in(*word);
        if (replaces_any(code, outputs, COUNT_OF(outputs)))
            return error_create("an output would replace the program %s", code);
    }
    for (size_t i = 0; i < RESULTS; i++) {
        if (outputs[i] && same_file(outputs[i], "/dev/stdout"))
            return error_create("an output would replace %s, which standard output goes to", outputs[i]);
    }
    if (replaces_any(options->read, outputs + DOCUMENTS, COUNT_OF(outputs) - DOCUMENTS))
        return error_create("an output would replace the saved run %s", options->read);
    if (replaces_any(log, outputs, RESULTS) || replaces_any(log, &files->baseline, 1) ||
        replaces_any(log, options->suppressions.items, options->suppressions.count))
        return error_create("the log file %s would replace another file on the command line", log);
    return NULL;
}

/* Appending lets ranks that were given the same name interleave their reports rather than overwrite them. */
static struct error *open_log(struct output *output, const char *path, struct report_text_options *text)
{
    int fd = open_to_append(path ? path : "/dev/stdout");
    if (fd < 0)
        return error_create("cannot write the report to %s: %m", path ? path : "standard output");
    text->terminal = isatty(fd);
    text->stream = output->log = patient_stream_open(fd);
    return NULL;
}

static struct report_text_options text_options(const struct options *options)
{
    static const char *const BANNERS[] = {NULL, "COMPUTE-SANITIZER", "CUDA-MEMCHECK"};
    return (struct report_text_options){
        .banner = BANNERS[options->personality],
        .prefix = options->prefix,
        .print_limit = options->print_limit,
        .host_frames = options->num_callers_host,
        .device_frames = options->num_callers_device,
        .level = options->print_level,
        .colour = options->color,
        .demangle = options->demangle,
        .backtrace = options->show_backtrace,
        .quiet = options->quiet,
        .full_paths = !options->strip_paths,
        .full_backtrace = !options->backtrace_short,
        .fortran = options->language == LANGUAGE_FORTRAN,
    };
}

static const char *const *ended_by_null(struct output *output, const option_list *list)
{
    const char **copy = pool_keep(&output->names, xcalloc(list->count + 1, sizeof *copy));
    for (size_t i = 0; i < list->count; i++)
        copy[i] = list->items[i];
    return copy;
}

struct error *output_init(const struct options *options, const char *program, struct output *ret)
{
    *ret = (struct output){0};
    struct report_options settings = {
        .text = text_options(options),
        .cross_allocation = options->cross_allocation,
        .leak_check = options->leak_check == LEAK_CHECK_FULL,
        .allow_unchecked = options->allow_unchecked,
        .command = (const char *const *)options->command,
        .suppressions = ended_by_null(ret, &options->suppressions),
    };
    const char *log_name = NULL;
    TRY(expand_names(ret, options, &settings));
    TRY(expand_name(ret, options->log_file, &log_name));
    TRY(check_clashes(log_name, program, options, &settings));
    TRY(open_log(ret, log_name, &settings.text));
    return report_create(&settings, &ret->report);
}

void output_deinit(struct output *output)
{
    if (output->report)
        report_destroy(output->report);
    if (output->log)
        (void)fclose(output->log);
    pool_deinit(&output->names);
}

int output_finish(struct output *output, const struct options *options, const struct report_ending *ending)
{
    struct report_verdict verdict = {0};
    struct error *err = report_finish(output->report, ending, &verdict);
    if (output->log && fclose(TAKE(output->log)) != 0 && !err)
        err = error_create("cannot write the report: %m");
    bool failed = verdict.incomplete || err;
    if (err)
        (void)output_failure(err, STATUS_NOT_CHECKED);
    if (verdict.errors && options->error_exitcode)
        return options->error_exitcode;
    if (failed)
        return STATUS_NOT_CHECKED;
    return (int)(ending->signal ? STATUS_SIGNAL + ending->signal : ending->exit_status);
}

int output_failure(struct error *err, int status)
{
    AUTO_FREE char *message = printable(err->message);
    AUTO_FREE char *line = xasprintf("gmemcheck: %s\n", message);
    (void)write_patiently(STDERR_FILENO, line, strlen(line));
    error_destroy(err);
    return status;
}
