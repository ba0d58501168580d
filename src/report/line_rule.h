/* The one-line suppression: a kind or `*`, then conditions such as `kernel=scale*`, all of which must hold. */
#pragma once

#include "report/prefix_index.h"
#include "report/results.h"

enum condition_key {
    CONDITION_KERNEL,
    CONDITION_FUNCTION,
    CONDITION_FILE,
    CONDITION_LIBRARY,
    CONDITION_FINGERPRINT,
    CONDITION_KEY_COUNT,
};

/* A finding, with the texts that each key may match. All zeros needs no release. */
struct line_subject {
    const struct group *group;
    text_list spellings[CONDITION_KEY_COUNT];
    struct pool memory;
};

/* Also adds those texts to `texts`, which borrows them. */
void line_subject_init(struct line_subject *subject, const struct group *group, text_list *texts);
void line_subject_deinit(struct line_subject *subject);

struct line_rule;

/* Gives NULL for a blank line or a comment. */
struct error *line_rule_parse(const char *line, struct line_rule **ret);
void line_rule_destroy(struct line_rule *rule);
/* Adds prefixes, each of which some text of any subject that it matches starts with. */
void line_rule_prefixes(const struct line_rule *rule, prefix_list *prefixes);
bool line_rule_matches(const struct line_rule *rule, const struct line_subject *subject);
