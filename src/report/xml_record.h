/* A finding as a <record> of compute-sanitizer's XML, which is both its output and its form of suppression. */
#pragma once

#include "report/results.h"
#include "report/xml_build.h"

#define XML_ROOT "ComputeSanitizerOutput"

/* `parent` may be NULL. */
mxml_node_t *xml_record(mxml_node_t *parent, const struct group *group);

/* Whether gmemcheck has findings of this <kind>. */
bool xml_kind_is_ours(const char *kind);
