#include "cli/options.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "cli/option_table.h"

enum { LONGEST_TYPO = 64, CUDA_MEMCHECK_PRINT_LIMIT = 10000, MOST_PADDING = 1 << 30 };

/* The position of a word in a list such as "a|b|c", or -1. */
static int choice_index(const char *choices, const char *word)
{
    for (int index = 0;; index++) {
        size_t length = strcspn(choices, "|");
        if (length == strlen(word) && strncasecmp(choices, word, length) == 0)
            return index;
        if (!choices[length])
            return -1;
        choices += length + 1;
    }
}

/* 0 or 1, or -1 for any other word. */
static int truth_value(const char *word)
{
    int index = choice_index("no|yes|false|true|off|on|0|1", word);
    return index < 0 ? -1 : index % 2;
}

static bool parse_number(const char *text, uint64_t *ret)
{
    char *end = NULL;
    errno = 0;
    *ret = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    return isdigit((unsigned char)*text) && !*end && !errno && *ret != OPTION_UNSET;
}

/* Larger numbers are refused, since 256 would exit as 0. */
static bool parse_status(const char *text, int *ret)
{
    bool negative = *text == '-';
    uint64_t magnitude = 0;
    if (!parse_number(text + negative, &magnitude) || magnitude > UINT8_MAX)
        return false;
    *ret = (uint8_t)(negative ? -magnitude : magnitude);
    return true;
}

static struct error *bad_value(const struct option_spec *spec, const char *wanted, const char *text)
{
    return error_create("--%s takes %s, not '%s'", spec->flag, wanted, text);
}

static struct error *set_option(struct options *options, const struct option_spec *spec, const char *text)
{
    option_list discarded = {0}; /* room for any kind of value */
    void *field = spec->field == OPTION_NO_FIELD ? (void *)&discarded : (char *)options + spec->field;
    switch (spec->kind) {
    case OPTION_SWITCH:
    case OPTION_BOOLEAN:
        *(bool *)field = truth_value(text) == 1;
        return truth_value(text) < 0 ? bad_value(spec, "yes or no", text) : NULL;
    case OPTION_NUMBER:
        return parse_number(text, field) ? NULL : bad_value(spec, "a whole number from 0 up", text);
    case OPTION_STATUS:
        return parse_status(text, field) ? NULL : bad_value(spec, "a number from -255 to 255", text);
    case OPTION_CHOICE:
        *(int *)field = choice_index(spec->value, text);
        return *(int *)field < 0 ? bad_value(spec, spec->value, text) : NULL;
    case OPTION_LIST:
    case OPTION_PATHS:
        ARRAY_PUSH(*(option_list *)field, text);
        return NULL;
    default:
        *(const char **)field = text;
        return spec->kind == OPTION_PATH && !*text ? bad_value(spec, "a file name", text) : NULL;
    }
}

static size_t edit_distance(const char *typed, const char *flag)
{
    size_t length = strnlen(typed, LONGEST_TYPO);
    size_t row[LONGEST_TYPO + 1];
    for (size_t i = 0; i <= length; i++)
        row[i] = i;
    for (; *flag; flag++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= length; i++) {
            size_t replaced = diagonal + (typed[i - 1] != *flag);
            diagonal = row[i];
            row[i] = MIN(replaced, MIN(row[i], row[i - 1]) + 1);
        }
    }
    return row[length];
}

static struct error *unknown_option(const char *word)
{
    const char *typed = word + strspn(word, "-");
    const char *nearest = NULL;
    size_t least = strlen(typed) / 2 + 1;
    OPTION_EACH (spec) {
        size_t distance = spec->flag ? edit_distance(typed, spec->flag) : SIZE_MAX;
        if (distance < least) {
            least = distance;
            nearest = spec->flag;
        }
    }
    return nearest ? error_create("unknown option %s; did you mean --%s?", word, nearest)
                   : error_create("unknown option %s; --help lists the options", word);
}

/* Finds "--flag", or an abbreviation that fits no other flag. */
static struct error *find_long(const char *word, const struct option_spec **ret)
{
    const char *typed = word + 2;
    *ret = option_named(typed);
    if (*ret)
        return NULL;
    OPTION_EACH (spec) {
        if (!*typed || !spec->flag || strncmp(spec->flag, typed, strlen(typed)) != 0)
            continue;
        if (*ret)
            return error_create("%s is ambiguous; did you mean --%s or --%s?", word, (*ret)->flag, spec->flag);
        *ret = spec;
    }
    return *ret ? NULL : unknown_option(word);
}

/* Finds "-c", or "-c5" with its value. */
static struct error *find_short(const char *word, const struct option_spec **ret)
{
    OPTION_EACH (spec) {
        if (spec->letter == word[1] && (!word[2] || (spec->kind == OPTION_NUMBER && isdigit((unsigned char)word[2])))) {
            *ret = spec;
            return NULL;
        }
    }
    return unknown_option(word);
}

/* Scripts may write "--switch yes". A last word is the program, though, even if it is called `yes` or `true`. */
static bool switch_has_value(char **next)
{
    return next[0] && next[1] && choice_index("yes|no|true|false", next[0]) >= 0;
}

/* Parses the option at *cursor, and moves past it and its value. */
static struct error *parse_option(struct options *options, char ***cursor, bool *seen_tool)
{
    const char *word = *(*cursor)++;
    size_t length = strcspn(word, "=");
    AUTO_FREE char *name = xasprintf("%.*s", (int)length, word);
    const char *value = word[length] ? word + length + 1 : NULL;
    const struct option_spec *spec = NULL;
    TRY(name[1] == '-' ? find_long(name, &spec) : find_short(name, &spec));
    assert(spec);
    if (name[1] != '-' && name[2])
        value = word + 2;
    if (spec->kind == OPTION_ALIAS)
        spec = option_named(spec->value);

    if (!value && spec->kind == OPTION_SWITCH && !switch_has_value(*cursor))
        value = "yes";
    if (!value && !**cursor)
        return error_create("--%s needs a value: %s", spec->flag, option_value_name(spec));
    if (spec->field == offsetof(struct options, tool)) {
        if (*seen_tool)
            return error_create("--tool is given twice");
        *seen_tool = true;
    }
    return set_option(options, spec, value ? value : *(*cursor)++);
}

static struct error *set_defaults(struct options *options, const char *own_name)
{
    OPTION_EACH (spec)
        if (spec->fallback)
            TRY(set_option(options, spec, spec->fallback));
    options->padding = options->quarantine = OPTION_UNSET;
    if (strstr(own_name, "compute-sanitizer"))
        options->personality = PERSONALITY_COMPUTE_SANITIZER;
    if (strstr(own_name, "cuda-memcheck"))
        options->personality = PERSONALITY_CUDA_MEMCHECK;
    return NULL;
}

/* CTest counts the reports in its log. */
static uint64_t default_print_limit(const struct options *options, uint64_t usual)
{
    if (options->log_file && fnmatch("MemoryChecker.*.log", basename(options->log_file), 0) == 0)
        return 0;
    return options->personality == PERSONALITY_CUDA_MEMCHECK ? CUDA_MEMCHECK_PRINT_LIMIT : usual;
}

/* A job that makes no report would leave a script without the file that it asked for, or with an old one. */
static struct error *refuse_report_files(const struct options *options, const char *job)
{
    OPTION_EACH (spec) {
        bool names_file = spec->kind == OPTION_PATH && spec->field != offsetof(struct options, inspect);
        if (names_file && *(const char *const *)((const char *)options + spec->field))
            return error_create("--%s prints to standard output, and does not take --%s", job, spec->flag);
    }
    return NULL;
}

static struct error *check_combination(const struct options *options)
{
    if (options->help || options->version)
        return NULL;
    if (options->tool != TOOL_MEMCHECK)
        return error_create("racecheck, initcheck and synccheck are not supported: only --tool memcheck is");
    if (options->padding != OPTION_UNSET && options->padding > MOST_PADDING)
        return error_create("--padding takes at most %d bytes", MOST_PADDING);
    if (options->xml && !options->save)
        return error_create("--xml needs --save FILE");
    if (options->arch && !options->inspect)
        return error_create("--arch needs --inspect FILE");
    int jobs = !!options->inspect + !!options->read + options->self_test + !!options->command[0];
    if (jobs > 1)
        return error_create("give only one of --inspect FILE, --read FILE, --self-test and a program to run");
    if (options->inspect || options->self_test)
        return refuse_report_files(options, options->inspect ? "inspect" : "self-test");
    return jobs ? NULL : error_create("no program to run; usage: gmemcheck [OPTION]... PROGRAM [ARGUMENT]...");
}

struct error *options_parse(char **argv, struct options *options)
{
    *options = (struct options){0};
    TRY(set_defaults(options, argv[0] ? basename(argv[0]) : ""));
    char **cursor = argv[0] ? argv + 1 : argv;
    bool seen_tool = false;
    uint64_t usual_limit = options->print_limit;
    options->print_limit = OPTION_UNSET;
    while (*cursor && (*cursor)[0] == '-' && (*cursor)[1] && (*cursor)[1] != '=') {
        if (strcmp(*cursor, "--") == 0) {
            cursor++;
            break;
        }
        TRY(parse_option(options, &cursor, &seen_tool));
    }
    options->command = cursor;
    if (options->print_limit == OPTION_UNSET)
        options->print_limit = default_print_limit(options, usual_limit);
    return check_combination(options);
}

void options_deinit(struct options *options)
{
    OPTION_EACH (spec)
        if (spec->kind == OPTION_LIST || spec->kind == OPTION_PATHS)
            free(((option_list *)((char *)options + spec->field))->items);
}
