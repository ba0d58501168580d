#include "cli/filters.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <string.h>

#include "symbols/demangle.h"

enum match { MATCH_WHOLE, MATCH_SUBSTRING, MATCH_REGEX };

struct pattern {
    enum match match;
    char *text;
    pcre2_code *regex;
};

typedef ARRAY(struct pattern) patterns;

struct filters {
    patterns included, included_demangled, excluded, processes;
};

static const struct key {
    const char *text;
    enum match match;
} KEYS[] = {
    {"kernel_name=", MATCH_WHOLE}, {"kne=", MATCH_WHOLE},   {"kernel_substring=", MATCH_SUBSTRING},
    {"kns=", MATCH_SUBSTRING},     {"regex=", MATCH_REGEX},
};

static struct error *compile(const char *expression, pcre2_code **ret)
{
    int problem = 0;
    PCRE2_SIZE offset = 0;
    *ret = pcre2_compile((PCRE2_SPTR)expression, PCRE2_ZERO_TERMINATED, 0, &problem, &offset, NULL);
    if (*ret)
        return NULL;
    PCRE2_UCHAR reason[256];
    (void)pcre2_get_error_message(problem, reason, sizeof reason);
    return error_create("bad regular expression '%s': %s", expression, reason);
}

static struct error *add_pattern(patterns *list, enum match match, const char *text, size_t length)
{
    if (!length)
        return error_create("a name or expression is empty");
    AUTO_FREE char *copy = xasprintf("%.*s", (int)length, text);
    pcre2_code *regex = NULL;
    if (match == MATCH_REGEX)
        TRY(compile(copy, &regex));
    ARRAY_PUSH(*list, {match, TAKE(copy), regex});
    return NULL;
}

static const struct key *key_at(const char *text)
{
    for (const struct key *key = KEYS; key < KEYS + COUNT_OF(KEYS); key++)
        if (strncmp(text, key->text, strlen(key->text)) == 0)
            return key;
    return NULL;
}

/* Expressions and demangled names hold commas too, so there only a comma before another key ends the value. */
static const char *value_end(const char *value, bool may_hold_commas)
{
    const char *end = strchrnul(value, ',');
    while (may_hold_commas && *end && !key_at(end + 1))
        end = strchrnul(end + 1, ',');
    return end;
}

static struct error *add_kernel_filter(patterns *list, const char *text, bool demangled)
{
    for (;;) {
        const struct key *key = key_at(text);
        if (!key)
            return error_create("'%s' does not start with kernel_name=, kne=, kernel_substring=, kns= or regex=", text);
        text += strlen(key->text);
        const char *end = value_end(text, demangled || key->match == MATCH_REGEX);
        TRY(add_pattern(list, key->match, text, (size_t)(end - text)));
        if (!*end)
            return NULL;
        text = end + 1;
    }
}

static struct error *add_process_filter(patterns *list, const char *text)
{
    for (;;) {
        bool is_regex = strncmp(text, "regex:", strlen("regex:")) == 0;
        text += is_regex ? strlen("regex:") : 0;
        size_t length = strcspn(text, ",");
        TRY(add_pattern(list, is_regex ? MATCH_REGEX : MATCH_WHOLE, text, length));
        if (!text[length])
            return NULL;
        text += length + 1;
    }
}

static struct error *add_all(struct filters *filters, const struct options *options)
{
    ARRAY_EACH (text, options->kernel_name)
        TRY(error_context(add_kernel_filter(&filters->included, *text, false), "--kernel-name"));
    ARRAY_EACH (text, options->kernel_name_exclude)
        TRY(error_context(add_kernel_filter(&filters->excluded, *text, false), "--kernel-name-exclude"));
    ARRAY_EACH (text, options->filter)
        TRY(error_context(add_kernel_filter(&filters->included_demangled, *text, true), "--filter"));
    ARRAY_EACH (text, options->target_processes_filter)
        TRY(error_context(add_process_filter(&filters->processes, *text), "--target-processes-filter"));
    return NULL;
}

struct error *filters_create(const struct options *options, struct filters **ret)
{
    struct filters *filters = xcalloc(1, sizeof *filters);
    struct error *err = add_all(filters, options);
    if (err)
        filters_destroy(filters);
    else
        *ret = filters;
    return err;
}

static void patterns_deinit(patterns *list)
{
    ARRAY_EACH (pattern, *list) {
        pcre2_code_free(pattern->regex);
        free(pattern->text);
    }
    free(list->items);
}

void filters_destroy(struct filters *filters)
{
    if (!filters)
        return;
    patterns_deinit(&filters->included);
    patterns_deinit(&filters->included_demangled);
    patterns_deinit(&filters->excluded);
    patterns_deinit(&filters->processes);
    free(filters);
}

/* `in_doubt` is the answer for an expression that takes too long. Callers choose it so that the kernel is checked. */
static bool matches(const struct pattern *pattern, const char *name, bool in_doubt)
{
    if (pattern->match != MATCH_REGEX)
        return pattern->match == MATCH_WHOLE ? strcmp(name, pattern->text) == 0 : strstr(name, pattern->text) != NULL;
    pcre2_match_data *data = or_exit(pcre2_match_data_create(1, NULL));
    int result = pcre2_match(pattern->regex, (PCRE2_SPTR)name, PCRE2_ZERO_TERMINATED, 0, 0, data, NULL);
    pcre2_match_data_free(data);
    return result >= 0 || (result != PCRE2_ERROR_NOMATCH && in_doubt);
}

static bool any_matches(const patterns *list, const char *name, bool in_doubt)
{
    ARRAY_EACH (pattern, *list)
        if (matches(pattern, name, in_doubt))
            return true;
    return false;
}

static bool any_spelling_matches(const patterns *list, const char *mangled)
{
    for (enum demangle_style style = DEMANGLE_FULL; list->count && style <= DEMANGLE_NONE; style++) {
        AUTO_FREE char *name = demangle(mangled, style, false);
        if (any_matches(list, name, true))
            return true;
    }
    return false;
}

bool filters_exclude_kernel(const struct filters *filters, const char *mangled)
{
    if (any_matches(&filters->excluded, mangled, false))
        return true;
    return (filters->included.count || filters->included_demangled.count) &&
           !any_matches(&filters->included, mangled, true) &&
           !any_spelling_matches(&filters->included_demangled, mangled);
}

bool filters_name_processes(const struct filters *filters)
{
    return filters->processes.count;
}

bool filters_match_process(const struct filters *filters, const char *program)
{
    return any_matches(&filters->processes, program, true);
}
