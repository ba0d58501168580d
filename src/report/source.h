/* Lines of the user's source, for quoting. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "base/memory.h"

enum { SOURCE_MAX_FILE_BYTES = 64 << 20, SOURCE_MAX_LINE_BYTES = 160 };

/* The file that was last quoted. All zeros is none. */
struct source_file {
    struct stat status;
    char *text;
    ARRAY(uint32_t) lines; /* where each starts */
};

void source_file_deinit(struct source_file *file);

/* Returns the line without its indentation, cut short if it is long, or NULL if there is nothing to quote. */
char *source_line(struct source_file *last, const char *path, uint32_t line);
