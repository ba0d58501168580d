/* The event loop of a run. */
#pragma once

#include "cli/child.h"
#include "cli/session.h"

/* Serves processes until the program and every descendant that used CUDA have ended. Takes the listening socket. */
void server_run(struct session *session, struct child *child, int listener);
