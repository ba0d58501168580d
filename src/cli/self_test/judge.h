/* Compares what a trial gave with what it should have. */
#pragma once

#include <stdio.h>

#include "cli/self_test/trial.h"

/* Writes a line for each of the first few differences, and returns how many there are in all. */
size_t judge_trial(const struct trial *trial, FILE *out);
