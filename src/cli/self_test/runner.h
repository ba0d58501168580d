/* The program that the self-test checks. See trial.h. */
#pragma once

#include "cli/self_test/trial.h"

__attribute__((noreturn)) void runner_main(void);
