/* The checks that run inline. */
#pragma once

#include "instrument/check.h"
#include "instrument/scratch.h"

/* Each check may read two predicates, and one must be left to work in. */
enum { FAST_MAX_CHECKS = 16, FAST_MAX_GUARDS = SASS_PREDICATES - 1 };

/* What is left of a check for the cold part of the function. */
struct fast_tail {
    struct check check; /* the one that is tried again in other places, if `retries` */
    bool retries;
    struct scratch scratch;
    uint8_t work, address; /* its scratch registers */
    sass_label missed, passed, failed;
};

/* Emits direct checks, or one other, and a branch that the whole warp takes to `failed` if any thread misses. Returns
 * whether `tail` has to be emitted too. */
bool fast_emit(struct function *f, struct sass_assembler *as, const struct moment *now, const struct check *checks,
               unsigned count, sass_label failed, struct fast_tail *tail);
void fast_emit_tail(const struct function *f, struct sass_assembler *as, const struct fast_tail *tail);

/* A check by launch bounds needs room for them in the launch. Where there is none, this gives it another method. */
void fast_reserve(struct function *f, struct check *check);
