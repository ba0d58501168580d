/* options.def as data, for the parser and for everything that describes the options. */
#pragma once

#include <stddef.h>

enum option_kind {
    OPTION_GROUP,   /* not an option: a heading, in `help` */
    OPTION_ALIAS,   /* another spelling of the flag in `value` */
    OPTION_SWITCH,  /* needs no value, but takes yes or no */
    OPTION_BOOLEAN, /* needs yes or no */
    OPTION_NUMBER,
    OPTION_STATUS,
    OPTION_CHOICE,
    OPTION_TEXT,
    OPTION_PATH,
    OPTION_LIST,  /* text that may be given many times */
    OPTION_PATHS, /* a path that may be given many times */
};

#define OPTION_NO_FIELD ((size_t)-1)

struct option_spec {
    enum option_kind kind;
    char letter;
    const char *flag, *value, *fallback, *help;
    size_t field; /* offset in struct options, or OPTION_NO_FIELD */
};

extern const struct option_spec option_table[];
extern const size_t option_count;

#define OPTION_EACH(spec) \
    for (const struct option_spec *(spec) = option_table; (spec) < option_table + option_count; (spec)++)

/* NULL if there is no such flag. */
const struct option_spec *option_named(const char *flag);

/* What the option takes, as shown to users, or NULL. */
const char *option_value_name(const struct option_spec *spec);

/* "-s, --launch-skip N". The caller frees it. */
char *option_synopsis(const struct option_spec *spec);

/* The help with the default, or what an alias stands for. The caller frees it. */
char *option_description(const struct option_spec *spec);
