#include "report/suppressions.h"

#include <string.h>

#include "report/files.h"
#include "report/words.h"

static void add_rule(struct suppressions *suppressions, struct rule rule)
{
    prefix_list prefixes = {0};
    if (rule.xml)
        xml_rule_prefixes(rule.xml, &prefixes);
    else
        line_rule_prefixes(rule.line, &prefixes);
    prefix_index_add(&suppressions->index, &prefixes);
    free(prefixes.items);
    ARRAY_PUSH(suppressions->rules, rule);
    *(rule.xml ? &suppressions->has_xml : &suppressions->has_lines) = true;
}

/* Files that were joined may each have a byte order mark. */
static struct error *parse_lines(struct suppressions *suppressions, const char *path, const char *text)
{
    for (size_t number = 1; *text; number++) {
        text += byte_order_mark(text);
        size_t length = strcspn(text, "\r\n");
        AUTO_FREE char *line = or_exit(strndup(text, length));
        text += length;
        text += *text == '\r';
        text += *text == '\n';
        struct line_rule *rule = NULL;
        TRY(error_context(line_rule_parse(line, &rule), "line %zu", number));
        if (rule)
            add_rule(suppressions, (struct rule){.line = rule, .origin = xasprintf("%s:%zu", path, number)});
    }
    return NULL;
}

static struct error *parse_records(struct suppressions *suppressions, const char *path, mxml_node_t *root,
                                   size_t *number)
{
    XML_EACH (record, root) {
        if (strcasecmp(mxmlGetElement(record), "record") != 0)
            continue;
        struct xml_rule *rule = NULL;
        TRY(error_context(xml_rule_parse(record, &rule), "record %zu", ++*number));
        if (rule)
            add_rule(suppressions, (struct rule){.xml = rule, .origin = xasprintf("%s, record %zu", path, *number)});
    }
    return NULL;
}

static struct error *parse_appended(struct suppressions *suppressions, const char *path, const char *text)
{
    AUTO_FREE char *origin = xasprintf("%s, after the XML", path);
    return error_context(parse_lines(suppressions, origin, text), "after the XML");
}

/* Appending to an XML file gives it more roots, or one-line rules after its root. */
static struct error *parse_document(struct suppressions *suppressions, const char *path, mxml_node_t *top,
                                    mxml_node_t *root)
{
    size_t records = 0;
    for (mxml_node_t *node = root; node;) {
        bool is_root = strcmp(mxmlGetElement(node) ?: "", XML_ROOT) == 0;
        if (is_root)
            TRY(parse_records(suppressions, path, node, &records));
        if (mxmlGetType(node) == MXML_OPAQUE)
            TRY(parse_appended(suppressions, path, mxmlGetOpaque(node)));
        node = mxmlWalkNext(node, top, is_root ? MXML_NO_DESCEND : MXML_DESCEND);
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
        err = error_create("bad XML: %s", is_utf8(text) ? xml_failure : "it is not UTF-8 text");
    else if (!root)
        err = error_create("it has no <" XML_ROOT "> element");
    else
        err = parse_document(suppressions, path, top, root);
    mxmlDelete(top);
    return err;
}

/* Where the one-line rules at the end of an XML file begin, which may hold `<` and `&`. */
static const char *end_of_xml(const char *text)
{
    static const char CLOSING[] = "</" XML_ROOT ">";
    const char *end = NULL;
    for (const char *at = text; (at = strstr(at, CLOSING));)
        end = at += strlen(CLOSING);
    return end && end[strspn(end, " \t\r\n")] != '<' && !strstr(end, "-->") ? end : strchr(text, 0);
}

struct error *suppressions_parse(struct suppressions *suppressions, const char *path, const char *text)
{
    const char *start = text + strspn(text, " \t\r\n");
    if (*start != '<')
        return parse_lines(suppressions, path, text);
    const char *end = end_of_xml(start);
    /* Mini-XML drops text that nothing follows. */
    AUTO_FREE char *xml = xasprintf("%.*s<!-- -->", (int)(end - start), start);
    TRY(parse_xml(suppressions, path, xml));
    return parse_appended(suppressions, path, end);
}

void suppressions_deinit(struct suppressions *suppressions)
{
    ARRAY_EACH (rule, suppressions->rules) {
        line_rule_destroy(rule->line);
        xml_rule_destroy(rule->xml);
        free(rule->origin);
    }
    free(suppressions->rules.items);
    prefix_index_deinit(&suppressions->index);
}

bool suppressions_match(struct suppressions *suppressions, const struct group *group)
{
    struct line_subject for_lines = {0};
    struct xml_subject for_xml = {0};
    text_list texts = {0};
    if (suppressions->has_lines)
        line_subject_init(&for_lines, group, &texts);
    if (suppressions->has_xml)
        xml_subject_init(&for_xml, group, &texts);
    item_list candidates = prefix_index_find(&suppressions->index, &texts);
    bool matched = false;
    ARRAY_EACH (index, candidates) {
        struct rule *rule = &suppressions->rules.items[*index];
        if (matched && rule->used)
            continue;
        if (rule->xml ? xml_rule_matches(rule->xml, &for_xml) : line_rule_matches(rule->line, &for_lines))
            matched = rule->used = true;
    }
    free(candidates.items);
    free((void *)texts.items);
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
