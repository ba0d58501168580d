/* --self-test: whether gmemcheck works on this GPU with this driver. trial.h says how. */
#pragma once

/* Set to "checks" or "encoding", it spoils the self-test's rewrites in that way. See sabotage.h. */
#define SELF_TEST_SABOTAGE_VARIABLE "GMEMCHECK_TEST_SABOTAGE"

/* Set for a self-test that runs by itself. Its standard input is then a file with a struct trial_target. */
#define SELF_TEST_TARGET_VARIABLE "GMEMCHECK_SELF_TEST_TARGET"

/* The statuses that say more than 125 would, and that only such a self-test ends with. */
enum { SELF_TEST_COULD_NOT_RUN = 75, SELF_TEST_FAILED = 76 };

/* Prints the verdict, remembers it, and returns the status to exit with. */
int self_test_run(void);
