/* Spoils a rewrite on purpose, for the tests that show that the self-test notices. */
#pragma once

#include "image/cubin.h"

/* Puts the original code back. The added parameter stays, so launches still succeed. */
void sabotage_drop_checks(const struct cubin *cubin, struct cubin_edit *edits);

/* Encodes "never" for "greater" in the checks of one kernel, where that cannot harm the GPU. */
void sabotage_encoding(const struct cubin *cubin, struct cubin_edit *edits);
