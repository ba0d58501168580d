/* The variables that bring our library into the program and its descendants. */
#pragma once

#include "cli/options.h"

#define ENVIRONMENT_LIBRARY "libgmemcheck.so"

/* The path of the library, or of another file in its folder. The caller frees it. */
struct error *environment_own_file(const char *name, char **ret);

/* Changes our own environment, which the program inherits. */
struct error *environment_prepare(const struct options *options, const char *socket_name);
