/* Small pieces of text that every format needs. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Returns a copy that is one line of valid UTF-8 and means nothing to a terminal: each byte of a control character, a
 * line separator, a change of writing direction or an invalid sequence becomes \xNN. */
char *printable(const char *text);
bool is_utf8(const char *text);

/* Returned by value, so that `grouped(n).text` can be an argument of printf. */
struct phrase {
    char text[64];
};

struct phrase grouped(uint64_t number);                   /* "4,000" */
struct phrase counted(uint64_t number, const char *noun); /* "1 access", "4,000 accesses" */

const char *base_name(const char *path);

/* Whether `text`, which may be NULL, matches one of the shell patterns, which end with NULL. */
bool matches_any(const char *text, const char *const patterns[]);

/* A stream that collects text in memory. */
struct buffer {
    FILE *stream;
    char *text;
    size_t size;
};

FILE *buffer_open(struct buffer *buffer);
char *buffer_close(struct buffer *buffer); /* the caller frees the text */
