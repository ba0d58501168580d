/* Lets neighbouring accesses share a branch. */
#pragma once

#include "instrument/function.h"

/* ptxas issues each global access as soon as its address is ready, so that every one would need a branch of its own,
 * and wait for it. This moves an access down past the arithmetic that computes the next one's address. Accesses keep
 * their order. It sets `original`. */
void sink_accesses(struct function *f);
