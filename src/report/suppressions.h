/* Rules that set findings aside, in the one-line form or in compute-sanitizer's XML. */
#pragma once

#include "report/line_rule.h"
#include "report/xml_rule.h"

enum { SUPPRESSIONS_MAX_BYTES = 16 << 20, SUPPRESSIONS_MAX_ATTRIBUTES = 20000 };

/* One of `line` and `xml` is set. */
struct rule {
    struct line_rule *line;
    struct xml_rule *xml;
    char *origin; /* where the user finds it */
    bool used;
};

/* All zeros is an empty set. */
struct suppressions {
    ARRAY(struct rule) rules;
    struct prefix_index index; /* of the same rules, so that a finding meets few of them */
    bool has_lines, has_xml;
};

/* Adds the rules of one file. */
struct error *suppressions_parse(struct suppressions *suppressions, const char *path, const char *text);
void suppressions_deinit(struct suppressions *suppressions);

/* Marks every rule that matches as used. */
bool suppressions_match(struct suppressions *suppressions, const struct group *group);

void suppressions_list_unused(const struct suppressions *suppressions, struct results *results);
