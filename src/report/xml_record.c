#include "report/xml_record.h"

#include <inttypes.h>
#include <string.h>

#include "report/describe.h"
#include "report/formats.h"
#include "report/kinds.h"

static const char *record_kind(enum finding_kind kind, bool from_host)
{
    if (kind == FINDING_LEAK)
        return "Leak";
    if (from_host)
        return "Api";
    if (kind == FINDING_STACK_OVERFLOW)
        return "StackOverflow";
    if (kind_is_free(kind))
        return "Syscall";
    return kind_is_access(kind) ? "Precise" : "Imprecise";
}

bool xml_kind_is_ours(const char *kind)
{
    for (enum finding_kind ours = 0; ours < FINDING_KIND_COUNT; ours++) {
        if (strcmp(kind, record_kind(ours, false)) == 0 || strcmp(kind, record_kind(ours, true)) == 0)
            return true;
    }
    return false;
}

static void add_text(mxml_node_t *parent, const char *name, const char *text)
{
    if (text)
        xml_leaf(parent, name, "%s", text);
}

static void add_what(mxml_node_t *what, const struct group *group)
{
    const struct finding *finding = &group->finding;
    struct description description = describe(finding, group->status == STATUS_WARNING);
    add_text(what, "text", description.title);
    description_deinit(&description);
    if (is_host_misuse(finding)) {
        AUTO_FREE char *call = describe_call(finding);
        add_text(what, "api", call);
    }
    if (kind_is_access(finding->kind)) {
        xml_leaf(what, "space", "__%s__", SPACE_NAMES.items[finding->access.space]);
        xml_leaf(what, "size", "%" PRIu64, finding->access.size);
        add_text(what, "direction", direction_word(finding));
    }
    if (finding->kind == FINDING_API_ERROR) {
        AUTO_FREE char *error = describe_error(finding);
        add_text(what, "error", error);
        add_text(what, "message", finding->api.message);
        xml_leaf(what, "result", "%" PRIu32, finding->api.code);
    } else if (finding->kind == FINDING_LEAK) {
        xml_leaf(what, "size", "%" PRIu64, finding->counts.bytes);
    } else {
        add_text(what, "error", kind_words(finding->kind));
    }
    if (kind_is_access(finding->kind) || kind_is_free(finding->kind))
        xml_leaf(what, "address", "0x%" PRIx64, finding->access.address);
}

static void add_place(mxml_node_t *parent, const struct finding_frame *frame)
{
    add_text(parent, "func", frame->function);
    add_text(parent, "path", frame->file);
    if (frame->line)
        xml_leaf(parent, "line", "%" PRIu32, frame->line);
    xml_leaf(parent, "pc", "0x%" PRIx64, frame->offset);
}

static void add_stack(mxml_node_t *record, const char *name, const char *saved_at, const struct finding_stack *stack)
{
    if (stack->count == 0)
        return;
    mxml_node_t *element = xml_element(record, name);
    add_text(element, "saveLocation", saved_at);
    for (size_t i = 0; i < stack->count; i++) {
        mxml_node_t *frame = xml_element(element, "frame");
        add_place(frame, &stack->frames[i]);
        add_text(frame, "module", stack->frames[i].module);
    }
}

static void add_index(mxml_node_t *who, const char *name, const uint32_t xyz[3])
{
    mxml_node_t *element = xml_element(who, name);
    xml_leaf(element, "x", "%" PRIu32, xyz[0]);
    xml_leaf(element, "y", "%" PRIu32, xyz[1]);
    xml_leaf(element, "z", "%" PRIu32, xyz[2]);
}

mxml_node_t *xml_record(mxml_node_t *parent, const struct group *group)
{
    const struct finding *finding = &group->finding;
    mxml_node_t *record = xml_element(parent, "record");
    add_text(record, "kind", record_kind(finding->kind, is_host_misuse(finding)));
    add_text(record, "level", group->status == STATUS_WARNING ? "Warning" : "Error");
    add_what(xml_element(record, "what"), group);
    if (finding->device.count)
        add_place(xml_element(record, "where"), finding->device.frames);
    else if (finding->kernel)
        add_text(xml_element(record, "where"), "func", finding->kernel);
    if (finding->has_thread) {
        mxml_node_t *who = xml_element(record, "who");
        add_index(who, "threadIdx", finding->thread);
        add_index(who, "blockIdx", finding->block_index);
    }
    add_stack(record, "deviceStack", NULL, &finding->device);
    if (finding->kind == FINDING_LEAK)
        add_stack(record, "hostStack", "allocation time", &finding->block.allocated);
    else
        add_stack(record, "hostStack", has_launch_stack(finding) ? "kernel launch time" : "error", &finding->host);
    return record;
}

static void add_own_record(mxml_node_t *root, bool error, const char *label, const char *text)
{
    mxml_node_t *record = xml_element(root, "record");
    add_text(record, "kind", "Sanitizer");
    add_text(record, "level", error ? "Error" : "Warning");
    xml_leaf(xml_element(record, "what"), "text", "%s%s", label, text);
}

char *write_xml(const struct results *results)
{
    mxml_node_t *document = xml_document();
    mxml_node_t *root = xml_element(document, XML_ROOT);
    ARRAY_EACH (group, results->groups) {
        if (group_is_reported(group))
            xml_record(root, group);
    }
    ARRAY_EACH (unchecked, results->unchecked) {
        AUTO_FREE char *text = describe_unchecked(unchecked);
        add_own_record(root, !results->allow_unchecked, "Unchecked: ", text);
    }
    ARRAY_EACH (note, results->notes) {
        if (note_is_failure(note))
            add_own_record(root, true, "", note->text);
    }
    return finish_xml(document);
}
