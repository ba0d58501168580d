/* Reading and writing whole files. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/memory.h"

/* The length of the one that a text starts with, or 0. */
size_t byte_order_mark(const char *text);

/* Gives the text without a byte order mark. Refuses a file that is larger than `limit` or holds a zero byte. */
struct error *read_text_file(const char *path, size_t limit, char **ret);

/* Empties or creates a regular file. It leaves one that another gmemcheck has open, and what a pipe, a device or a name
 * such as /dev/stderr leads to. Returns a new descriptor, or -1 and errno. */
int open_to_append(const char *path);

/* Finds out, without changing the file, whether write_whole_file() could write it. */
struct error *check_writable(const char *path);

/* Replaces a file in one step, so that a reader sees all of the text or none. A pipe or device is written in place. */
struct error *write_whole_file(const char *path, const char *text);

/* Whether writing one path would replace the other. Neither needs to exist. */
bool same_file(const char *path, const char *other);
