/* A finding in words. The strings may hold the user's names as they came, so a writer must still make them printable.
 */
#pragma once

#include "base/memory.h"
#include "report/report.h"

typedef ARRAY(char *) lines;

struct description {
    char *title; /* compute-sanitizer's first line */
    lines facts;
    lines advice; /* the likely cause and the cure, where the facts support one */
};

struct description describe(const struct finding *finding, bool warning);
void description_deinit(struct description *description);

/* The kind and the place on one line: "out of bounds write at scale.cu:12". */
char *describe_briefly(const struct finding *finding);

/* How to get line tables for a finding in device code that has none; NULL if it has, or if the code is a library's. */
const char *describe_line_tables(const struct finding *finding, bool fortran);

/* The call and the error as the program knows them: by the runtime's names if it went through the runtime. */
char *describe_call(const struct finding *finding);
char *describe_error(const struct finding *finding);

/* "3 accesses in kernel scale(float*) of app: unknown instruction" */
char *describe_unchecked(const struct report_unchecked *unchecked);
