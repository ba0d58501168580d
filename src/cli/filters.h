/* Which kernels and processes the user wants checked. Any thread may ask. */
#pragma once

#include "cli/options.h"

struct filters;

struct error *filters_create(const struct options *options, struct filters **ret);
void filters_destroy(struct filters *filters);

bool filters_exclude_kernel(const struct filters *filters, const char *mangled);
/* Whether there is any filter of processes, and whether one of them takes a program. */
bool filters_name_processes(const struct filters *filters);
bool filters_match_process(const struct filters *filters, const char *program);
