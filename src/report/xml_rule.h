/* A suppression in compute-sanitizer's XML: a <record> that leaves out whatever may vary. */
#pragma once

#include "report/xml_record.h"

struct xml_rule;

/* Gives NULL for a record meant for another tool, such as initcheck. */
struct error *xml_rule_parse(mxml_node_t *record, struct xml_rule **ret);
void xml_rule_destroy(struct xml_rule *rule);

/* `record` is xml_record() of `group`. */
bool xml_rule_matches(const struct xml_rule *rule, const struct group *group, mxml_node_t *record);
