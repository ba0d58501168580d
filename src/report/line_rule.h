/* The one-line suppression: a kind or `*`, then conditions such as `kernel=scale*`, all of which must hold. */
#pragma once

#include "report/results.h"

struct line_rule;

/* Gives NULL for a blank line or a comment. */
struct error *line_rule_parse(const char *line, struct line_rule **ret);
void line_rule_destroy(struct line_rule *rule);
bool line_rule_matches(const struct line_rule *rule, const struct group *group);
