/* The self-test as it runs by itself, before a program first uses a kind of GPU that has not passed it. */
#pragma once

#include "cli/session.h"

/* Process `pid` waits meanwhile, and so do all others that need an answer. A failure stops the session. */
void first_run_ensure(struct session *session, pid_t pid, const struct gmc_gpu *gpu);
