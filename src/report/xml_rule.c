#include "report/xml_rule.h"

#include <ctype.h>
#include <string.h>
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "report/stacks.h"
#include "report/words.h"

#define METACHARACTERS "\\^$.[|(?*+{"

enum { MAX_DEPTH = 4, MAX_MATCH_STEPS = 100000 };

/* An element of the rule: a leaf has text, and any other has children. */
struct xml_rule {
    char *name, *text;
    pcre2_code *regex; /* NULL for plain text, or for no valid expression, as a signature from a report may be */
    ARRAY(struct xml_rule *) children;
    bool inert; /* a record that is misspelt, and so shows as unused */
};

static bool is_named(mxml_node_t *element, const char *name)
{
    return strcmp(mxmlGetElement(element), name) == 0;
}

/* The text inside an element, without comments or the space around it. */
static char *text_of(mxml_node_t *element)
{
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    for (mxml_node_t *node = mxmlGetFirstChild(element); node; node = mxmlGetNextSibling(node)) {
        const char *piece = mxmlGetType(node) == MXML_OPAQUE ? mxmlGetOpaque(node) : mxmlGetCDATA(node);
        fputs(piece ? piece : "", out);
    }
    AUTO_FREE char *text = buffer_close(&buffer);
    size_t length = strlen(text);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        text[--length] = 0;
    return xstrdup(text + strspn(text, " \t\r\n"));
}

/* These change from run to run, or from build to build, in a record that was saved and fed back. */
static bool is_ignored(mxml_node_t *element)
{
    return is_named(element, "who") || is_named(element, "address") || is_named(element, "pc") ||
           is_named(element, "level") || is_named(element, "saveLocation") ||
           (is_named(element, "line") && is_named(mxmlGetParent(element), "frame"));
}

/* Taken as it stands, <where func="f"/> would match anything. */
static void turn_attributes_into_fields(mxml_node_t *element)
{
    for (int i = 0; i < mxmlElementGetAttrCount(element); i++) {
        const char *name = NULL, *value = mxmlElementGetAttrByIndex(element, i, &name);
        mxmlNewOpaque(xml_element(element, name), value ?: "");
    }
}

static struct error *parse_element(mxml_node_t *element, int depth, struct xml_rule *rule)
{
    rule->name = xstrdup(mxmlGetElement(element));
    if (!mxmlGetFirstChild(element))
        turn_attributes_into_fields(element);
    if (depth > MAX_DEPTH)
        return error_create("elements are nested more than %d deep", MAX_DEPTH);
    XML_EACH (child, element) {
        if (!is_ignored(child))
            TRY(parse_element(child, depth + 1, *ARRAY_PUSH(rule->children, xcalloc(1, sizeof *rule))));
    }
    AUTO_FREE char *text = xml_first(element) ? NULL : text_of(element);
    if (text && strpbrk(text, METACHARACTERS)) {
        int code = 0;
        PCRE2_SIZE offset = 0;
        rule->regex = pcre2_compile((PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, PCRE2_ANCHORED | PCRE2_ENDANCHORED, &code,
                                    &offset, NULL);
    }
    if (text && *text)
        rule->text = TAKE(text);
    return NULL;
}

static mxml_node_t *child_named(mxml_node_t *parent, const char *name)
{
    mxml_node_t *child = xml_first(parent);
    while (child && !is_named(child, name))
        child = xml_next(child);
    return child;
}

struct error *xml_rule_parse(mxml_node_t *record, struct xml_rule **ret)
{
    *ret = NULL;
    AUTO_FREE char *kind = text_of(child_named(record, "kind"));
    if (!*kind && is_named(record, "record"))
        return error_create("it has no <kind>");
    if (matches_any(kind, (const char *[]){"Initcheck*", "UnusedMemory", "Analysis", "Hazard", "Synccheck", "SyncLog",
                                           "ClusterEntryExit", "Tcgen05Guardrail", "Sanitizer", NULL}))
        return NULL;
    struct xml_rule *rule = xcalloc(1, sizeof *rule);
    rule->inert = !is_named(record, "record") || !xml_kind_is_ours(kind);
    struct error *err = rule->inert ? NULL : parse_element(record, 1, rule);
    if (err)
        xml_rule_destroy(rule);
    else
        *ret = rule;
    return err;
}

void xml_rule_destroy(struct xml_rule *rule)
{
    if (!rule)
        return;
    ARRAY_EACH (child, rule->children)
        xml_rule_destroy(*child);
    free(rule->children.items);
    pcre2_code_free(rule->regex);
    free(rule->name);
    free(rule->text);
    free(rule);
}

static const char *skip_address(const char *text)
{
    return *text == ' ' && strncmp(text, " at 0x", 6) == 0 ? text + 6 + strspn(text + 6, "0123456789abcdef") : text;
}

/* A leak's text holds its address. */
static bool equal_but_for_addresses(const char *left, const char *right)
{
    for (;; left++, right++) {
        left = skip_address(left);
        right = skip_address(right);
        if (*left != *right || !*left)
            return *left == *right;
    }
}

static bool text_matches(const struct xml_rule *rule, const char *text)
{
    if (equal_but_for_addresses(rule->text, text))
        return true;
    if (!rule->regex)
        return false;
    pcre2_match_data *data = or_exit(pcre2_match_data_create(1, NULL));
    pcre2_match_context *limits = or_exit(pcre2_match_context_create(NULL));
    pcre2_set_match_limit(limits, MAX_MATCH_STEPS);
    int result = pcre2_match(rule->regex, (PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, 0, 0, data, limits);
    pcre2_match_context_free(limits);
    pcre2_match_data_free(data);
    return result >= 0;
}

static bool element_matches(const struct xml_rule *rule, mxml_node_t *element, const struct xml_subject *subject);

/* Whether the rule's frames from `first` on match those from `frame` on. */
static bool frames_match(const struct xml_rule *stack, size_t first, mxml_node_t *frame)
{
    for (size_t i = first; i < stack->children.count; i++, frame = xml_next(frame)) {
        if (!frame || !element_matches(stack->children.items[i], frame, &(struct xml_subject){0}))
            return false;
    }
    return true;
}

static const struct xml_rule *field_of(const struct xml_rule *frame, const char *name)
{
    ARRAY_EACH (field, frame->children) {
        if (strcmp((*field)->name, name) == 0)
            return *field;
    }
    return NULL;
}

static bool is_driver_frame(const struct xml_rule *frame)
{
    const struct xml_rule *module = field_of(frame, "module");
    return module && matches_any(module->text, (const char *[]){"*libcuda[.\\\\]*", "*libsanitizer*", NULL});
}

/* A frame in the driver may name its entry point, with or without the version. */
static bool names_another_call(const struct xml_rule *frame, const char *call)
{
    const struct xml_rule *function = field_of(frame, "func");
    if (!call || !function || !matches_any(function->text, (const char *[]){"cu[A-Z]*", NULL}))
        return false;
    size_t length = strlen(call);
    return !text_matches(function, call) &&
           (strncmp(function->text, call, length) != 0 || function->text[length] != '_');
}

/* compute-sanitizer's stacks start inside the driver and ours where it is called, and either may hide the runtime. */
static bool host_stack_matches(const struct xml_rule *stack, mxml_node_t *element, const struct xml_subject *subject)
{
    size_t first = 0;
    for (; first < stack->children.count && is_driver_frame(stack->children.items[first]); first++) {
        if (names_another_call(stack->children.items[first], subject->call))
            return false;
    }
    mxml_node_t *frame = child_named(element, "frame");
    for (size_t skipped = 0; skipped <= subject->runtime_frames; skipped++, frame = xml_next(frame)) {
        if (frames_match(stack, first, frame))
            return true;
    }
    return false;
}

/* `element` is NULL where the finding has no such field. */
static bool element_matches(const struct xml_rule *rule, mxml_node_t *element, const struct xml_subject *subject)
{
    if (rule->text) {
        const char *text = mxmlGetOpaque(element);
        return text_matches(rule, text ? text : "");
    }
    if (strcmp(rule->name, "hostStack") == 0)
        return host_stack_matches(rule, element, subject);
    if (strcmp(rule->name, "deviceStack") == 0)
        return frames_match(rule, 0, xml_first(element));
    ARRAY_EACH (child, rule->children) {
        if (!element_matches(*child, child_named(element, (*child)->name), subject))
            return false;
    }
    return true;
}

/* What follows the plain start of an expression may make its last character optional. */
static size_t plain_length(const struct xml_rule *leaf)
{
    if (!leaf->regex)
        return strlen(leaf->text);
    size_t length = strcspn(leaf->text, METACHARACTERS);
    return length && !strchr(leaf->text, '|') ? length - 1 : 0;
}

/* A `text` may differ in its addresses. */
void xml_rule_prefixes(const struct xml_rule *rule, prefix_list *prefixes)
{
    if (rule->text && strcmp(rule->name, "text") != 0)
        ARRAY_PUSH(*prefixes, {rule->text, plain_length(rule)});
    ARRAY_EACH (child, rule->children) {
        if (!is_driver_frame(*child))
            xml_rule_prefixes(*child, prefixes);
    }
}

void xml_subject_init(struct xml_subject *subject, const struct group *group, text_list *texts)
{
    const struct finding *finding = &group->finding;
    const struct finding_stack *host = finding->kind == FINDING_LEAK ? &finding->block.allocated : &finding->host;
    subject->record = xml_record(NULL, group);
    subject->runtime_frames = host->count ? user_part(host, finding->kernel).frames - host->frames : 0;
    subject->call = finding->api.call;
    mxml_node_t *record = subject->record;
    for (mxml_node_t *node = record; node; node = mxmlWalkNext(node, record, MXML_DESCEND)) {
        if (mxmlGetType(node) == MXML_OPAQUE)
            ARRAY_PUSH(*texts, mxmlGetOpaque(node));
    }
}

void xml_subject_deinit(struct xml_subject *subject)
{
    mxmlDelete(subject->record);
}

bool xml_rule_matches(const struct xml_rule *rule, const struct xml_subject *subject)
{
    return !rule->inert && element_matches(rule, subject->record, subject);
}
