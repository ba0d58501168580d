/* Finds the program to run, and refuses one that our library cannot be loaded into. */
#pragma once

#include "base/error.h"

/* Searches PATH as a shell does, and then the current folder. The caller frees the path. On failure, *ret_status is
 * the status to exit with. */
struct error *program_find(const char *name, char **ret_path, int *ret_status);
