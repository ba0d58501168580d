#include "report/json_build.h"

#include "base/memory.h"
#include "report/words.h"

json_object *new_object(void)
{
    return or_exit(json_object_new_object());
}

json_object *new_array(void)
{
    return or_exit(json_object_new_array());
}

json_object *new_text(const char *text)
{
    AUTO_FREE char *safe = printable(text);
    return or_exit(json_object_new_string(safe));
}

json_object *put(json_object *object, const char *key, json_object *value)
{
    return or_exit(json_object_object_add(object, key, value) == 0 ? value : NULL);
}

json_object *append(json_object *array, json_object *value)
{
    return or_exit(json_object_array_add(array, value) == 0 ? value : NULL);
}

void put_text(json_object *object, const char *key, const char *text)
{
    put(object, key, new_text(text));
}

void put_number(json_object *object, const char *key, uint64_t number)
{
    put(object, key, json_object_new_uint64(number));
}

char *finish_json(json_object *root)
{
    int flags = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
    char *text = xasprintf("%s\n", (char *)or_exit((char *)json_object_to_json_string_ext(root, flags)));
    json_object_put(root);
    return text;
}
