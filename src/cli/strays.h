/* Looks for descendants that use a GPU without our library, as after `env -i`. It samples, so it can miss one that is
 * gone within a fraction of a second. */
#pragma once

#include "cli/session.h"

/* Fails the run for each that it finds. */
void strays_check(struct session *session);
