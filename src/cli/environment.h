/* The variables that bring our library into the program and its descendants. */
#pragma once

#include "cli/options.h"

#define ENVIRONMENT_LIBRARY "libgmemcheck.so"

/* The path of the library, which the caller frees. */
struct error *environment_library(char **ret);

/* Changes our own environment, which the program inherits. */
struct error *environment_prepare(const struct options *options, const char *socket_name);
