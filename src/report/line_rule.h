/* The one-line suppression: a kind or `*`, then conditions such as `kernel=scale*`, all of which must hold. */
#pragma once

#include "report/results.h"

enum condition_key {
    CONDITION_KERNEL,
    CONDITION_FUNCTION,
    CONDITION_FILE,
    CONDITION_LIBRARY,
    CONDITION_FINGERPRINT,
    CONDITION_KEY_COUNT,
};

typedef ARRAY(const char *) spellings;

/* A finding, with the texts that each key may match, worked out once for all rules. Only `group` is set at first. */
struct line_subject {
    const struct group *group;
    spellings spellings[CONDITION_KEY_COUNT];
    struct pool memory;
};

void line_subject_deinit(struct line_subject *subject);

struct line_rule;

/* Gives NULL for a blank line or a comment. */
struct error *line_rule_parse(const char *line, struct line_rule **ret);
void line_rule_destroy(struct line_rule *rule);
bool line_rule_matches(const struct line_rule *rule, struct line_subject *subject);
