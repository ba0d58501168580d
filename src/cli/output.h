/* The report of a run, set up as the options say, and the exit status that follows from it. */
#pragma once

#include "base/pool.h"
#include "cli/options.h"
#include "report/report.h"

struct output {
    struct report *report;
    FILE *log;
    struct pool names;
};

/* `program` is the path of the one to run, or NULL. `ret` needs output_deinit() even after a failure. */
struct error *output_init(const struct options *options, const char *program, struct output *ret);
void output_deinit(struct output *output);

/* Ends the report, and returns the status to exit with. */
int output_finish(struct output *output, const struct options *options, const struct report_ending *ending);

/* Prints an error of our own on standard error, destroys it, and returns `status`. */
int output_failure(struct error *err, int status);
