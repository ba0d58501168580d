/* Building JSON with json-c. A parent owns what is added to it. */
#pragma once

#include <json-c/json.h>
#include <stdint.h>

json_object *new_object(void);
json_object *new_array(void);
json_object *new_text(const char *text); /* made printable */

/* These two return `value`. */
json_object *put(json_object *object, const char *key, json_object *value);
json_object *append(json_object *array, json_object *value);

void put_text(json_object *object, const char *key, const char *text);
void put_number(json_object *object, const char *key, uint64_t number);

/* Releases `root`. */
char *finish_json(json_object *root);
