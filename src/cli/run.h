/* The jobs that make a report. Those that return a number return the status to exit with. */
#pragma once

#include "cli/options.h"
#include "report/report.h"

struct trial;

/* Runs and checks a program. */
int run_program(const struct options *options);

/* Runs the self-test's runner as a program with the default options. */
struct error *run_trial(struct trial *trial, struct report *report, struct report_ending *ret);

/* --read */
int run_saved(const struct options *options);
