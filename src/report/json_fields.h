/* The JSON document as tables of fields, from which it is both written and read. A field that is zero is left out. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "report/kinds.h"

#define JSON_FORMAT "gmemcheck"
enum { JSON_VERSION = 1 };

enum field_type {
    FIELD_BOOL,
    FIELD_U32,
    FIELD_U64,
    FIELD_ADDRESS, /* a string in hex, since many readers keep only 53 bits of a number */
    FIELD_TEXT,
    FIELD_NAME, /* an enum, by `names` */
    FIELD_XYZ,
    FIELD_OBJECT, /* a struct, by `members` */
    FIELD_STACK,
};

/* A table ends with a field that has no key. */
struct field {
    const char *key;
    size_t offset;
    enum field_type type;
    bool required; /* written even when zero */
    const struct names *names;
    const struct field *members;
};

extern const struct field FRAME_FIELDS[], GROUP_FIELDS[], UNCHECKED_FIELDS[], NOTE_FIELDS[], RUN_FIELDS[];
