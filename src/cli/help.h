/* --help, and the words that it shares with the manual page and docs/options.md. */
#pragma once

#include <stddef.h>

struct help_row {
    const char *term, *text;
};

extern const char *const help_usages[]; /* ended by NULL */
extern const char help_summary[];
extern const char help_syntax[];
extern const struct help_row help_statuses[], help_processes[]; /* ended by zeros */

void help_print(void);
