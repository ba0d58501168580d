/* Lays a function out again, with its checks.
 *
 * The original instructions run unchanged, with checks between them. When a check misses, the warp goes to a careful
 * copy of the instructions that the check covers, where the slow path judges each access, and comes back after them.
 * A loop with hoisted checks is there twice: without those checks, and with them for when one misses. */
#pragma once

#include "instrument/function.h"

void layout_function(struct function *f, struct cubin_edit *edit);
