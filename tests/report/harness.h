/* A report whose text is captured, and scratch files. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/memory.h"
#include "report/words.h"
#include "samples.h"

#define TEST(name) static void name(__attribute__((unused)) void **state)

struct run {
    struct report *report;
    struct report_ending ending;
    struct report_verdict verdict;
    struct buffer output;
};

void run_start(struct run *run, struct report_options options);
char *run_finish(struct run *run); /* returns what was printed */

/* A whole run with one finding. */
char *run_one(struct report_options options, const struct finding *finding);

/* Group set-up and tear-down: the tests run in a folder of their own. */
int enter_scratch_folder(void **state);
int leave_scratch_folder(void **state);

void write_file(const char *path, const char *text);
char *read_file(const char *path);

void assert_ok(struct error *err);
void assert_error(struct error *err, const char *part);
void assert_contains(const char *text, const char *part);
void assert_lacks(const char *text, const char *part);

/* Compares with a file beside the tests. With UPDATE_EXPECTED set, it rewrites the file instead. */
void assert_expected(const char *name, const char *text);
