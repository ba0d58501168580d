/* --read and --baseline. Keys that this release does not know are passed over. */
#include <json-c/json.h>
#include <signal.h>
#include <string.h>

#include "report/formats.h"
#include "report/json_fields.h"

static struct error *expect(json_object *json, json_type type)
{
    if (json_object_is_type(json, type))
        return NULL;
    return error_create("expected %s, found %s", json_type_to_name(type),
                        json_type_to_name(json_object_get_type(json)));
}

static struct error *decode_number(json_object *json, uint64_t limit, uint64_t *ret)
{
    TRY(expect(json, json_type_int));
    *ret = json_object_get_uint64(json);
    if (json_object_get_int64(json) < 0 || *ret > limit)
        return error_create("%s is out of range", json_object_get_string(json));
    return NULL;
}

static struct error *decode_u32(json_object *json, uint32_t *ret)
{
    uint64_t number = 0;
    TRY(decode_number(json, UINT32_MAX, &number));
    *ret = (uint32_t)number;
    return NULL;
}

static struct error *decode_address(json_object *json, uint64_t *ret)
{
    TRY(expect(json, json_type_string));
    const char *text = json_object_get_string(json);
    size_t digits = strncmp(text, "0x", 2) == 0 ? strspn(text + 2, "0123456789abcdef") : 0;
    if (digits == 0 || digits > 16 || text[2 + digits])
        return error_create("expected a hex number such as \"0x10\"");
    *ret = strtoull(text, NULL, 16);
    return NULL;
}

static struct error *decode_text(struct results *results, json_object *json, const char **ret)
{
    TRY(expect(json, json_type_string));
    *ret = results_copy_text(results, json_object_get_string(json));
    return NULL;
}

static struct error *decode_name(json_object *json, const struct names *names, uint32_t *ret)
{
    TRY(expect(json, json_type_string));
    int index = names_find(names, json_object_get_string(json));
    if (index < 0)
        return error_create("unknown value %.80s", json_object_to_json_string(json));
    *ret = (uint32_t)index;
    return NULL;
}

static struct error *decode_xyz(json_object *json, uint32_t xyz[3])
{
    TRY(expect(json, json_type_array));
    if (json_object_array_length(json) != 3)
        return error_create("expected three numbers");
    for (size_t i = 0; i < 3; i++)
        TRY(decode_u32(json_object_array_get_idx(json, i), &xyz[i]));
    return NULL;
}

static struct error *decode_record(struct results *results, json_object *json, const struct field *fields,
                                   void *record);

/* Without `fields`, the items are strings. The caller frees `*items`, even on failure. */
static struct error *decode_list(struct results *results, json_object *json, const struct field *fields, size_t size,
                                 void **items, size_t *count)
{
    TRY(expect(json, json_type_array));
    size_t length = json_object_array_length(json);
    *items = xcalloc(length, size);
    for (size_t i = 0; i < length; i++) {
        json_object *item = json_object_array_get_idx(json, i);
        void *record = (char *)*items + i * size;
        struct error *err = fields ? decode_record(results, item, fields, record) : decode_text(results, item, record);
        TRY(error_context(err, "item %zu", i + 1));
    }
    *count = length;
    return NULL;
}

static struct error *decode_stack(struct results *results, json_object *json, struct finding_stack *stack)
{
    void *frames = NULL;
    struct error *err = decode_list(results, json, FRAME_FIELDS, sizeof *stack->frames, &frames, &stack->count);
    stack->frames = pool_keep(&results->memory, frames);
    return err;
}

static struct error *decode(struct results *results, json_object *json, const struct field *field, void *value)
{
    switch (field->type) {
    case FIELD_BOOL:
        *(bool *)value = json_object_get_boolean(json);
        return expect(json, json_type_boolean);
    case FIELD_U32:
        return decode_u32(json, value);
    case FIELD_U64:
        return decode_number(json, UINT64_MAX, value);
    case FIELD_ADDRESS:
        return decode_address(json, value);
    case FIELD_TEXT:
        return decode_text(results, json, value);
    case FIELD_NAME:
        return decode_name(json, field->names, value);
    case FIELD_XYZ:
        return decode_xyz(json, value);
    case FIELD_STACK:
        return decode_stack(results, json, value);
    case FIELD_OBJECT:
        break;
    }
    return decode_record(results, json, field->members, value);
}

static struct error *decode_record(struct results *results, json_object *json, const struct field *fields, void *record)
{
    TRY(expect(json, json_type_object));
    for (const struct field *field = fields; field->key; field++) {
        json_object *member = json_object_object_get(json, field->key);
        if (member || field->required)
            TRY(error_context(decode(results, member, field, (char *)record + field->offset), "%s", field->key));
    }
    return NULL;
}

#define DECODE_LIST(key, fields, array)                                                                        \
    ({                                                                                                         \
        void *items = NULL;                                                                                    \
        json_object *list = json_object_object_get(root, key);                                                 \
        struct error *err = decode_list(results, list, fields, sizeof *(array).items, &items, &(array).count); \
        (array).items = items;                                                                                 \
        (array).capacity = (array).count;                                                                      \
        error_context(err, key);                                                                               \
    })

static struct error *decode_document(struct results *results, json_object *root)
{
    const char *format = json_object_get_string(json_object_object_get(root, "format"));
    if (!format || strcmp(format, JSON_FORMAT) != 0)
        return error_create("it is not from gmemcheck --json or --save");
    uint32_t version = 0;
    TRY(error_context(decode_u32(json_object_object_get(root, "version"), &version), "version"));
    if (version == 0 || version > JSON_VERSION)
        return error_create("it has format version %u, and this release reads up to %d", version, JSON_VERSION);
    TRY(error_context(decode_record(results, json_object_object_get(root, "run"), RUN_FIELDS, results), "run"));
    if (results->ending.exit_status > UINT8_MAX || results->ending.signal >= NSIG) /* 256 would exit as 0 */
        return error_create("run: the exit status or signal is out of range");
    TRY(DECODE_LIST("command", NULL, results->command));
    TRY(DECODE_LIST("findings", GROUP_FIELDS, results->groups));
    TRY(DECODE_LIST("unchecked", UNCHECKED_FIELDS, results->unchecked));
    TRY(DECODE_LIST("notes", NOTE_FIELDS, results->notes));
    return DECODE_LIST("unused_suppressions", NULL, results->unused_rules);
}

/* However short its text, a value costs the parser about 100 bytes, and an object or array eight times that. */
static struct error *check_value_count(const char *text)
{
    size_t count = 0;
    for (const char *at = text; (at = strpbrk(at, "{[,")); at++) {
        count += *at == ',' ? 1 : 8;
        if (count > SAVED_RUN_MAX_WEIGHT)
            return error_create("it holds too many values");
    }
    return NULL;
}

static struct error *parse_failure(json_tokener *tokener)
{
    enum json_tokener_error cause = json_tokener_get_error(tokener);
    if (cause == json_tokener_success) /* json-c has no code for this before 0.17 */
        return error_create("there is not enough memory");
    return error_create("bad JSON at byte %zu: %s", json_tokener_get_parse_end(tokener),
                        json_tokener_error_desc(cause));
}

struct error *parse_saved_run(const char *text, struct results *results)
{
    if (text[strspn(text, " \t\r\n")] != '{')
        return error_create("it is not from gmemcheck --json or --save");
    TRY(check_value_count(text));
    json_tokener *tokener = or_exit(json_tokener_new());
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    json_object *root = json_tokener_parse_ex(tokener, text, (int)strlen(text) + 1);
    struct error *err = root ? decode_document(results, root) : parse_failure(tokener);
    json_tokener_free(tokener);
    json_object_put(root);
    return err;
}
