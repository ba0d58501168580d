/* The formats that programs read. Each writer returns the whole file's text. */
#pragma once

#include "report/results.h"

char *write_json(const struct results *results);
char *write_sarif(const struct results *results);
char *write_junit(const struct results *results);
char *write_xml(const struct results *results);
char *write_suppressions(const struct results *results);

enum { SAVED_RUN_MAX_BYTES = 256 << 20, SAVED_RUN_MAX_WEIGHT = 16 << 20 };

/* Reads what write_json() wrote, in this release or an earlier one. The caller deinitializes `results` either way. */
struct error *parse_saved_run(const char *text, struct results *results);
