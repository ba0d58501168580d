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

struct condition {
    enum condition_key key;
    char *pattern;
    char *extended; /* the pattern with the ending that the key lets a user leave off, or NULL */
    size_t fixed;   /* how much of the pattern comes before a wildcard */
};

struct line_rule {
    int kind; /* -1 for any */
    ARRAY(struct condition) conditions;
};

static void add_spelling(text_list *list, const char *text)
{
    if (text)
        ARRAY_PUSH(*list, text);
}

static void add_name(struct line_subject *subject, text_list *list, const char *function, const char *symbol)
{
    add_spelling(list, function);
    add_spelling(list, symbol);
    if (symbol)
        add_spelling(list, pool_keep(&subject->memory, demangle(symbol, DEMANGLE_SIMPLE, false)));
}

static void add_path(text_list *list, const char *path)
{
    for (const char *tail = path; tail; tail = strchr(tail, '/') ? strchr(tail, '/') + 1 : NULL)
        add_spelling(list, tail);
}

static void spell_kernel(struct line_subject *subject, text_list *list)
{
    add_name(subject, list, subject->group->finding.kernel, subject->group->finding.kernel_symbol);
}

static void spell_functions(struct line_subject *subject, text_list *list)
{
    const struct finding_stack *stack = own_stack(&subject->group->finding);
    for (size_t i = 0; i < stack->count; i++)
        add_name(subject, list, stack->frames[i].function, stack->frames[i].symbol);
}

static void spell_files(struct line_subject *subject, text_list *list)
{
    const struct finding_stack *stack = own_stack(&subject->group->finding);
    for (size_t i = 0; i < stack->count; i++) {
        const struct finding_frame *frame = &stack->frames[i];
        add_path(list, frame->file);
        if (frame->file)
            add_path(list, pool_keep(&subject->memory, xasprintf("%s:%" PRIu32, frame->file, frame->line)));
    }
}

static void spell_libraries(struct line_subject *subject, text_list *list)
{
    const struct finding_frame *owner = owner_of_kernel(&subject->group->finding);
    struct finding_stack stack = owner ? (struct finding_stack){owner, 1} : *own_stack(&subject->group->finding);
    for (size_t i = 0; i < stack.count; i++)
        add_path(list, stack.frames[i].module);
}

static void spell_fingerprint(struct line_subject *subject, text_list *list)
{
    add_spelling(list, subject->group->fingerprint);
}

static const struct {
    const char *name;
    void (*spell)(struct line_subject *subject, text_list *list);
    const char *ending;
} KEYS[CONDITION_KEY_COUNT] = {
    [CONDITION_KERNEL] = {"kernel", spell_kernel, "<*>"},
    [CONDITION_FUNCTION] = {"function", spell_functions, "<*>"},
    [CONDITION_FILE] = {"file", spell_files, NULL},
    [CONDITION_LIBRARY] = {"library", spell_libraries, ".[0-9]*"},
    [CONDITION_FINGERPRINT] = {"fingerprint", spell_fingerprint, NULL},
};

/* A signature is full of `*` and `[]`, so one copied from a report also matches as it stands. */
static bool text_matches(const struct condition *condition, const char *text)
{
    if (condition->key == CONDITION_FINGERPRINT)
        return strcasecmp(condition->pattern, text) == 0;
    if (strncmp(condition->pattern, text, condition->fixed) != 0)
        return false;
    return strcmp(condition->pattern, text) == 0 || fnmatch(condition->pattern, text, 0) == 0 ||
           (condition->extended && fnmatch(condition->extended, text, 0) == 0);
}

static bool holds(const struct condition *condition, const struct line_subject *subject)
{
    ARRAY_EACH (text, subject->spellings[condition->key]) {
        if (text_matches(condition, *text))
            return true;
    }
    return false;
}

static enum condition_key find_key(const char *name)
{
    enum condition_key key = 0;
    while (key < CONDITION_KEY_COUNT && strcasecmp(name, KEYS[key].name) != 0)
        key++;
    return key;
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
    enum condition_key found = find_key(key);
    *at += strspn(*at, BLANKS);
    if (found == CONDITION_KEY_COUNT || **at != '=')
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
    char *extended = KEYS[found].ending ? xasprintf("%s%s", pattern, KEYS[found].ending) : NULL;
    size_t fixed = strcspn(pattern, "*?[\\");
    ARRAY_PUSH(rule->conditions, {found, TAKE(pattern), extended, fixed});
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
    ARRAY_EACH (condition, rule->conditions) {
        free(condition->pattern);
        free(condition->extended);
    }
    free(rule->conditions.items);
    free(rule);
}

void line_rule_prefixes(const struct line_rule *rule, prefix_list *prefixes)
{
    ARRAY_EACH (condition, rule->conditions)
        ARRAY_PUSH(*prefixes, {condition->pattern, condition->fixed});
}

bool line_rule_matches(const struct line_rule *rule, const struct line_subject *subject)
{
    if (rule->kind >= 0 && rule->kind != (int)subject->group->finding.kind)
        return false;
    ARRAY_EACH (condition, rule->conditions) {
        if (!holds(condition, subject))
            return false;
    }
    return true;
}

void line_subject_init(struct line_subject *subject, const struct group *group, text_list *texts)
{
    *subject = (struct line_subject){.group = group};
    for (size_t key = 0; key < CONDITION_KEY_COUNT; key++) {
        KEYS[key].spell(subject, &subject->spellings[key]);
        ARRAY_EACH (text, subject->spellings[key])
            ARRAY_PUSH(*texts, *text);
    }
}

void line_subject_deinit(struct line_subject *subject)
{
    for (size_t i = 0; i < CONDITION_KEY_COUNT; i++)
        free(subject->spellings[i].items);
    pool_deinit(&subject->memory);
}

char *write_suppressions(const struct results *results)
{
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    fputs(
        "\n" /* for a file that it is appended to, whose last line may be open */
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
