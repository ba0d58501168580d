/* A suppression in compute-sanitizer's XML: a <record> that leaves out whatever may vary. */
#pragma once

#include "report/prefix_index.h"
#include "report/xml_record.h"

struct xml_rule;

/* Gives NULL for a record meant for another tool, such as initcheck. */
struct error *xml_rule_parse(mxml_node_t *record, struct xml_rule **ret);
void xml_rule_destroy(struct xml_rule *rule);

/* A finding, as every rule sees it. All zeros needs no release. */
struct xml_subject {
    mxml_node_t *record;
    size_t runtime_frames; /* at the start of its host stack */
    const char *call;      /* the driver's function, if the finding is about one */
};

/* Also adds the texts of its fields to `texts`, which borrows them. */
void xml_subject_init(struct xml_subject *subject, const struct group *group, text_list *texts);
void xml_subject_deinit(struct xml_subject *subject);

/* As line_rule_prefixes. */
void xml_rule_prefixes(const struct xml_rule *rule, prefix_list *prefixes);
bool xml_rule_matches(const struct xml_rule *rule, const struct xml_subject *subject);
