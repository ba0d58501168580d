/* The checks that run inline, and what runs out of line when they miss. */
#pragma once

#include "instrument/direct.h"
#include "instrument/slow.h"

struct fast_tail;

struct fast_checks {
    struct function *f;
    struct sass_assembler *as;
    struct slow_calls *calls;
    ARRAY(struct fast_tail *) tails;
};

/* Emits direct checks, or one other. The whole warp goes to `failed` if any thread cannot pass. */
void fast_emit(struct fast_checks *fast, const struct moment *now, const struct check *checks, unsigned count,
               sass_label failed);

/* Emits what is out of line, and releases it. */
void fast_finish(struct fast_checks *fast);
