#include "cli/option_table.h"

#include <string.h>

#include "cli/options.h"

const struct option_spec option_table[] = {
#define GROUP(title) {OPTION_GROUP, 0, NULL, NULL, NULL, title, OPTION_NO_FIELD},
#define OPTION(field, flag, letter, kind, value, fallback, help) \
    {OPTION_##kind, letter, flag, value, fallback, help, offsetof(struct options, field)},
#define IGNORED(flag, kind, value, help) {OPTION_##kind, 0, flag, value, NULL, help, OPTION_NO_FIELD},
#define ALIAS(flag, letter, other) {OPTION_ALIAS, letter, flag, other, NULL, NULL, OPTION_NO_FIELD},
#include "cli/options.def"
};
const size_t option_count = COUNT_OF(option_table);

const struct option_spec *option_named(const char *flag)
{
    OPTION_EACH (spec)
        if (spec->flag && strcmp(spec->flag, flag) == 0)
            return spec;
    return NULL;
}

const char *option_value_name(const struct option_spec *spec)
{
    if (spec->kind == OPTION_ALIAS)
        return NULL;
    return spec->kind == OPTION_BOOLEAN ? "yes|no" : spec->value;
}

char *option_synopsis(const struct option_spec *spec)
{
    if (!spec->flag)
        return xasprintf("-%c", spec->letter);
    const char *value = option_value_name(spec);
    const char letter[] = {'-', spec->letter, ',', ' ', 0};
    return xasprintf("%s--%s%s%s", spec->letter ? letter : "", spec->flag, value ? " " : "", value ? value : "");
}

char *option_description(const struct option_spec *spec)
{
    if (spec->kind == OPTION_ALIAS)
        return xasprintf("The same as --%s.", spec->value);
    if (spec->kind == OPTION_LIST || spec->kind == OPTION_PATHS)
        return xasprintf("%s May be repeated.", spec->help);
    return spec->fallback ? xasprintf("%s Default: %s.", spec->help, spec->fallback) : xstrdup(spec->help);
}
