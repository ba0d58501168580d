#include "report/suppressions.h"

#include <string.h>

static struct error *parse_lines(struct suppressions *suppressions, const char *path, const char *text)
{
    for (size_t number = 1; *text; number++) {
        size_t length = strcspn(text, "\r\n");
        AUTO_FREE char *line = or_exit(strndup(text, length));
        text += length;
        text += *text == '\r';
        text += *text == '\n';
        struct line_rule *rule = NULL;
        TRY(error_context(line_rule_parse(line, &rule), "line %zu", number));
        if (rule)
            ARRAY_PUSH(suppressions->rules, {.line = rule, .origin = xasprintf("%s:%zu", path, number)});
    }
    return NULL;
}

static struct error *parse_records(struct suppressions *suppressions, const char *path, mxml_node_t *root)
{
    size_t number = 0;
    XML_EACH (record, root) {
        if (strcmp(mxmlGetElement(record), "record") != 0)
            continue;
        struct xml_rule *rule = NULL;
        TRY(error_context(xml_rule_parse(record, &rule), "record %zu", ++number));
        if (rule)
            ARRAY_PUSH(suppressions->rules, {.xml = rule, .origin = xasprintf("%s, record %zu", path, number)});
    }
    return NULL;
}

/* Mini-XML's error callback takes no context. */
static __thread char xml_failure[200];

static void note_xml_failure(const char *message)
{
    if (!*xml_failure)
        snprintf(xml_failure, sizeof xml_failure, "%s", message);
}

/* Mini-XML takes quadratic time over the attributes of an element. The format has none, but for the declaration's. */
static struct error *check_attribute_count(const char *text)
{
    size_t count = 0;
    for (const char *at = text; (at = strchr(at, '=')); at += strspn(at, "=")) {
        if (++count > SUPPRESSIONS_MAX_ATTRIBUTES)
            return error_create("it has more than %d equals signs", SUPPRESSIONS_MAX_ATTRIBUTES);
    }
    return NULL;
}

static struct error *parse_xml(struct suppressions *suppressions, const char *path, const char *text)
{
    TRY(check_attribute_count(text));
    *xml_failure = 0;
    mxmlSetErrorCallback(note_xml_failure);
    mxml_node_t *top = xml_element(NULL, "file");
    bool loaded = mxmlLoadString(top, text, MXML_OPAQUE_CALLBACK);
    mxml_node_t *root = mxmlFindElement(top, top, XML_ROOT, NULL, NULL, MXML_DESCEND);
    struct error *err = NULL;
    if (!loaded || *xml_failure)
        err = error_create("bad XML: %s", xml_failure);
    else if (!root)
        err = error_create("it has no <" XML_ROOT "> element");
    else
        err = parse_records(suppressions, path, root);
    mxmlDelete(top);
    return err;
}

struct error *suppressions_parse(struct suppressions *suppressions, const char *path, const char *text)
{
    const char *start = text + strspn(text, " \t\r\n");
    return *start == '<' ? parse_xml(suppressions, path, start) : parse_lines(suppressions, path, text);
}

void suppressions_deinit(struct suppressions *suppressions)
{
    ARRAY_EACH (rule, suppressions->rules) {
        line_rule_destroy(rule->line);
        xml_rule_destroy(rule->xml);
        free(rule->origin);
    }
    free(suppressions->rules.items);
}

bool suppressions_match(struct suppressions *suppressions, const struct group *group)
{
    struct line_subject for_lines = {.group = group};
    struct xml_subject for_xml = {0};
    bool matched = false;
    ARRAY_EACH (rule, suppressions->rules) {
        if (rule->xml && !for_xml.record)
            xml_subject_init(&for_xml, group);
        if (matched && rule->used)
            continue;
        if (rule->xml ? xml_rule_matches(rule->xml, &for_xml) : line_rule_matches(rule->line, &for_lines))
            matched = rule->used = true;
    }
    xml_subject_deinit(&for_xml);
    line_subject_deinit(&for_lines);
    return matched;
}

void suppressions_list_unused(const struct suppressions *suppressions, struct results *results)
{
    ARRAY_EACH (rule, suppressions->rules) {
        if (!rule->used)
            ARRAY_PUSH(results->unused_rules, results_copy_text(results, rule->origin));
    }
}
