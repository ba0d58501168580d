/* Findings of every kind, as the command would hand them over. */
#pragma once

#include "report/report.h"

#define STACK(...)                                                                             \
    {                                                                                          \
        (const struct finding_frame[]){__VA_ARGS__},                                           \
            sizeof((const struct finding_frame[]){__VA_ARGS__}) / sizeof(struct finding_frame) \
    }

extern const struct finding OVERRUN, CROSS_ALLOCATION, API_ERROR, LEAK, LIBRARY_LEAK, NO_LINES, HOSTILE;

/* Adds 22 errors, one warning and a library's cache. */
void add_every_kind(struct report *report);
