/* Looks for descendants that use a GPU but cannot reach us, as after `env -i` or `unshare -n`. It samples, so it can
 * miss one that is gone within a fraction of a second. */
#pragma once

#include "cli/session.h"

/* Fails the run for each that it finds. */
void strays_check(struct session *session);

/* The name of a descendant that is a CUDA program, for when none is connected: it has yet to start using CUDA. NULL if
 * there is none; else the caller frees it. */
char *strays_find_latecomer(const struct session *session);
