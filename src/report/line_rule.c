#include "report/line_rule.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

#include "report/describe.h"
#include "report/formats.h"
#include "report/identity.h"
#include "report/kinds.h"
#include "report/stacks.h"
#include "report/words.h"
#include "symbols/demangle.h"

#define BLANKS " \t"

typedef bool condition_test(const char *pattern, const struct group *group);

struct condition {
    condition_test *test;
    char *pattern;
};

struct line_rule {
    int kind; /* -1 for any */
    ARRAY(struct condition) conditions;
};

/* A signature is full of `*` and `[]`, so one copied from a report also matches as it stands. */
static bool text_matches(const char *pattern, const char *text)
{
    return text && (strcmp(pattern, text) == 0 || fnmatch(pattern, text, 0) == 0);
}

static bool name_matches(const char *pattern, const char *function, const char *symbol)
{
    if (text_matches(pattern, function) || text_matches(pattern, symbol))
        return true;
    AUTO_FREE char *simple = symbol ? demangle(symbol, DEMANGLE_SIMPLE, false) : NULL;
    if (text_matches(pattern, simple))
        return true;
    AUTO_FREE char *instance = xasprintf("%s<*>", pattern);
    return text_matches(instance, simple);
}

static bool path_matches(const char *pattern, const char *path)
{
    for (const char *tail = path; tail; tail = strchr(tail, '/') ? strchr(tail, '/') + 1 : NULL) {
        if (text_matches(pattern, tail))
            return true;
    }
    return false;
}

static bool frame_has_function(const char *pattern, const struct finding_frame *frame)
{
    return name_matches(pattern, frame->function, frame->symbol);
}

static bool frame_has_file(const char *pattern, const struct finding_frame *frame)
{
    AUTO_FREE char *place = frame->file ? xasprintf("%s:%" PRIu32, frame->file, frame->line) : NULL;
    return path_matches(pattern, frame->file) || path_matches(pattern, place);
}

static bool frame_has_library(const char *pattern, const struct finding_frame *frame)
{
    AUTO_FREE char *versioned = xasprintf("%s.[0-9]*", pattern);
    return path_matches(pattern, frame->module) || path_matches(versioned, frame->module);
}

static bool any_frame(const char *pattern, const struct group *group,
                      bool (*test)(const char *, const struct finding_frame *))
{
    const struct finding_stack *stack = own_stack(&group->finding);
    for (size_t i = 0; i < stack->count; i++) {
        if (test(pattern, &stack->frames[i]))
            return true;
    }
    return false;
}

static bool has_kernel(const char *pattern, const struct group *group)
{
    return name_matches(pattern, group->finding.kernel, group->finding.kernel_symbol);
}

static bool has_function(const char *pattern, const struct group *group)
{
    return any_frame(pattern, group, frame_has_function);
}

static bool has_file(const char *pattern, const struct group *group)
{
    return any_frame(pattern, group, frame_has_file);
}

static bool has_library(const char *pattern, const struct group *group)
{
    const struct finding_frame *owner = owner_of_kernel(&group->finding);
    return owner ? frame_has_library(pattern, owner) : any_frame(pattern, group, frame_has_library);
}

static bool has_fingerprint(const char *pattern, const struct group *group)
{
    return strcasecmp(pattern, group->fingerprint) == 0;
}

static condition_test *find_test(const char *key)
{
    static const struct {
        const char *key;
        condition_test *test;
    } tests[] = {{"kernel", has_kernel},
                 {"function", has_function},
                 {"file", has_file},
                 {"library", has_library},
                 {"fingerprint", has_fingerprint}};
    for (size_t i = 0; i < COUNT_OF(tests); i++) {
        if (strcasecmp(key, tests[i].key) == 0)
            return tests[i].test;
    }
    return NULL;
}

static char *take(const char **at, const char *delimiters)
{
    size_t length = strcspn(*at, delimiters);
    char *word = or_exit(strndup(*at, length));
    *at += length;
    return word;
}

static bool skip_to_word(const char **at)
{
    *at += strspn(*at, BLANKS);
    return **at && **at != '#';
}

static struct error *unexpected(const char *word, const char *wanted)
{
    AUTO_FREE char *safe = printable(word);
    return error_create("found '%.80s' in place of %s", safe, wanted);
}

static struct error *parse_condition(const char **at, struct line_rule *rule)
{
    AUTO_FREE char *key = take(at, "=" BLANKS);
    condition_test *test = find_test(key);
    *at += strspn(*at, BLANKS);
    if (!test || **at != '=')
        return unexpected(key, "kernel=, function=, file=, library= or fingerprint= (quote a value that has spaces)");
    ++*at;
    bool more = skip_to_word(at);
    bool quoted = **at == '"' || **at == '\'';
    const char quote[] = {**at, 0};
    *at += quoted;
    AUTO_FREE char *pattern = take(at, quoted ? quote : BLANKS);
    if (quoted && **at != *quote)
        return error_create("the value of %s= has no closing quote", key);
    *at += quoted;
    if (!more || !*pattern)
        return error_create("%s= has no value", key);
    ARRAY_PUSH(rule->conditions, {test, TAKE(pattern)});
    return NULL;
}

static struct error *unknown_kind(const char *word)
{
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    fputs("a kind: *", out);
    for (size_t i = 0; i < KIND_NAMES.count; i++)
        fprintf(out, ", %s", KIND_NAMES.items[i]);
    AUTO_FREE char *kinds = buffer_close(&buffer);
    return unexpected(word, kinds);
}

static struct error *parse_rule(const char *at, struct line_rule *rule)
{
    AUTO_FREE char *kind = take(&at, BLANKS);
    rule->kind = names_find(&KIND_NAMES, kind);
    if (rule->kind < 0 && strcmp(kind, "*") != 0)
        return unknown_kind(kind);
    while (skip_to_word(&at))
        TRY(parse_condition(&at, rule));
    if (rule->kind < 0 && rule->conditions.count == 0)
        return error_create("'*' with no condition would suppress everything");
    return NULL;
}

struct error *line_rule_parse(const char *line, struct line_rule **ret)
{
    *ret = NULL;
    if (!skip_to_word(&line))
        return NULL;
    struct line_rule *rule = xcalloc(1, sizeof *rule);
    struct error *err = parse_rule(line, rule);
    if (err)
        line_rule_destroy(rule);
    else
        *ret = rule;
    return err;
}

void line_rule_destroy(struct line_rule *rule)
{
    if (!rule)
        return;
    ARRAY_EACH (condition, rule->conditions)
        free(condition->pattern);
    free(rule->conditions.items);
    free(rule);
}

bool line_rule_matches(const struct line_rule *rule, const struct group *group)
{
    if (rule->kind >= 0 && rule->kind != (int)group->finding.kind)
        return false;
    ARRAY_EACH (condition, rule->conditions) {
        if (!condition->test(condition->pattern, group))
            return false;
    }
    return true;
}

char *write_suppressions(const struct results *results)
{
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    fputs(
        "# For gmemcheck --suppressions. Each line is KIND or *, then any of kernel=, function=, file=, library= and\n"
        "# fingerprint=. A fingerprint names one finding; the others take wildcards.\n",
        out);
    struct key_map *written = NULL;
    ARRAY_EACH (group, results->groups) {
        if (!group_is_reported(group) || (*key_map_at(&written, key_of(&group->fingerprint, 1, 0)))++)
            continue;
        AUTO_FREE char *brief = describe_briefly(&group->finding);
        AUTO_FREE char *comment = printable(brief);
        AUTO_FREE char *print = printable(group->fingerprint);
        fprintf(out, "\n# %s\n%s fingerprint=%s\n", comment, finding_kind_name(group->finding.kind), print);
    }
    key_map_destroy(written);
    return buffer_close(&buffer);
}
