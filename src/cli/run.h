/* The command's jobs. Each returns the status to exit with. */
#pragma once

#include "cli/options.h"

/* Runs and checks a program. */
int run_program(const struct options *options);

/* --read */
int run_saved(const struct options *options);
