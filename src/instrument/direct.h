/* Checks that compare an address with bounds at hand. Several share one branch. */
#pragma once

#include "instrument/emitter.h"
#include "instrument/scratch.h"

/* Each check may read two predicates, and two must be left to work in. */
enum { DIRECT_MAX_CHECKS = 16, DIRECT_MAX_GUARDS = SASS_PREDICATES - 2 };

/* A check by launch bounds needs room for them in the launch. Where there is none, this makes it a lookup. It also
 * drops a needless test of alignment, so no other check may be merged in afterwards. */
void direct_reserve(struct function *f, struct check *check);

/* The lookup to try when a check against an argument has missed. */
struct check direct_second_chance(struct function *f, const struct check *check);

/* Takes what it needs from `scratch`, and ends with a branch that the whole warp takes if any thread misses. */
void direct_emit(struct function *f, struct sass_assembler *as, const struct moment *now, const struct check *checks,
                 unsigned count, struct scratch *scratch, sass_label missed);
