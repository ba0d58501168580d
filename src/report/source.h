/* Lines of the user's source, for quoting. */
#pragma once

#include <stdint.h>

enum { SOURCE_MAX_FILE_BYTES = 64 << 20, SOURCE_MAX_LINE_BYTES = 160 };

/* Returns the line without its indentation, cut short if it is long, or NULL if there is nothing to quote. */
char *source_line(const char *path, uint32_t line);
