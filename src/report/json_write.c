/* --json and --save. */
#include <inttypes.h>

#include "report/describe.h"
#include "report/formats.h"
#include "report/json_build.h"
#include "report/json_fields.h"
#include "report/stacks.h"

static bool is_zero(const struct field *field, const void *value)
{
    switch (field->type) {
    case FIELD_BOOL:
        return !*(const bool *)value;
    case FIELD_U32:
    case FIELD_NAME:
        return *(const uint32_t *)value == 0;
    case FIELD_U64:
    case FIELD_ADDRESS:
        return *(const uint64_t *)value == 0;
    case FIELD_TEXT:
        return !*(const char *const *)value;
    case FIELD_XYZ:
        return (((const uint32_t *)value)[0] | ((const uint32_t *)value)[1] | ((const uint32_t *)value)[2]) == 0;
    case FIELD_STACK:
        return ((const struct finding_stack *)value)->count == 0;
    case FIELD_OBJECT:
        break;
    }
    for (const struct field *member = field->members; member->key; member++) {
        if (!is_zero(member, (const char *)value + member->offset))
            return false;
    }
    return true;
}

static json_object *encode_record(const struct field *fields, const void *record);

static json_object *encode_address(uint64_t address)
{
    AUTO_FREE char *text = xasprintf("0x%" PRIx64, address);
    return new_text(text);
}

static json_object *encode_xyz(const uint32_t xyz[3])
{
    json_object *array = new_array();
    for (int i = 0; i < 3; i++)
        append(array, json_object_new_uint64(xyz[i]));
    return array;
}

static json_object *encode_list(const struct field *fields, const void *records, size_t count, size_t size)
{
    json_object *array = new_array();
    for (size_t i = 0; i < count; i++)
        append(array, encode_record(fields, (const char *)records + i * size));
    return array;
}

static json_object *encode(const struct field *field, const void *value)
{
    const struct finding_stack *stack = value;
    switch (field->type) {
    case FIELD_BOOL:
        return json_object_new_boolean(*(const bool *)value);
    case FIELD_U32:
        return json_object_new_uint64(*(const uint32_t *)value);
    case FIELD_U64:
        return json_object_new_uint64(*(const uint64_t *)value);
    case FIELD_ADDRESS:
        return encode_address(*(const uint64_t *)value);
    case FIELD_TEXT:
        return new_text(*(const char *const *)value);
    case FIELD_NAME:
        return new_text(field->names->items[*(const uint32_t *)value]);
    case FIELD_XYZ:
        return encode_xyz(value);
    case FIELD_STACK:
        return encode_list(FRAME_FIELDS, stack->frames, stack->count, sizeof *stack->frames);
    case FIELD_OBJECT:
        break;
    }
    return encode_record(field->members, value);
}

static json_object *encode_record(const struct field *fields, const void *record)
{
    json_object *object = new_object();
    for (const struct field *field = fields; field->key; field++) {
        const void *value = (const char *)record + field->offset;
        if (field->required || !is_zero(field, value))
            put(object, field->key, encode(field, value));
    }
    return object;
}

static json_object *encode_texts(const char *const *texts, size_t count)
{
    json_object *array = new_array();
    for (size_t i = 0; i < count; i++)
        append(array, new_text(texts[i]));
    return array;
}

/* Beside the stored fields go some that a reader would otherwise have to work out. */
static json_object *encode_group(const struct group *group)
{
    const struct finding *finding = &group->finding;
    json_object *object = encode_record(GROUP_FIELDS, group);
    if (finding->has_thread) {
        put(object, "thread", encode_xyz(finding->thread));
        put(object, "block", encode_xyz(finding->block_index));
    }
    const struct finding_frame *blamed = blamed_frame(finding);
    if (blamed)
        put(object, "location", encode_record(FRAME_FIELDS, blamed));
    struct description description = describe(finding, group->status == STATUS_WARNING);
    put_text(object, "title", description.title);
    put(object, "facts", encode_texts((const char **)description.facts.items, description.facts.count));
    put(object, "advice", encode_texts((const char **)description.advice.items, description.advice.count));
    description_deinit(&description);
    return object;
}

static json_object *encode_summary(const struct results *results)
{
    struct totals totals = results_totals(results);
    json_object *summary = new_object();
    put_number(summary, "errors", totals.groups[STATUS_ERROR]);
    put_number(summary, "warnings", totals.groups[STATUS_WARNING]);
    put_number(summary, "suppressed", totals.groups[STATUS_SUPPRESSED]);
    put_number(summary, "baseline", totals.groups[STATUS_BASELINE]);
    put_number(summary, "leaked_bytes", totals.leaked_bytes);
    put_number(summary, "leaked_allocations", totals.leaked_blocks);
    put(summary, "complete", json_object_new_boolean(results_are_complete(results)));
    return summary;
}

#define ENCODE_LIST(fields, array) encode_list(fields, (array).items, (array).count, sizeof *(array).items)

char *write_json(const struct results *results)
{
    json_object *root = new_object();
    put_text(root, "format", JSON_FORMAT);
    put_number(root, "version", JSON_VERSION);
    put_text(root, "tool_version", GMEMCHECK_VERSION);
    put(root, "command", encode_texts(results->command.items, results->command.count));
    put(root, "summary", encode_summary(results));
    put(root, "run", encode_record(RUN_FIELDS, results));
    json_object *findings = put(root, "findings", new_array());
    ARRAY_EACH (group, results->groups)
        append(findings, encode_group(group));
    put(root, "unchecked", ENCODE_LIST(UNCHECKED_FIELDS, results->unchecked));
    put(root, "notes", ENCODE_LIST(NOTE_FIELDS, results->notes));
    put(root, "unused_suppressions", encode_texts(results->unused_rules.items, results->unused_rules.count));
    return finish_json(root);
}
