/* Calls of the slow path: a few instructions at each site, and a thunk for the function. */
#pragma once

#include "instrument/check.h"
#include "instrument/scratch.h"

struct slow_calls {
    const struct function *f;
    struct sass_assembler *as;
    sass_label thunk, section_start;
    bool used;
    /* For the clone that was last asked about. */
    uint32_t clone_begin, clone_end;
    unsigned return_register;
};

/* Chooses the predicate in which each site of an instruction gets its verdict. */
void slow_choose_verdict(struct function *f, uint32_t index, const struct sass_regset *live);

/* Emits an instruction that has sites: the calls, then the instruction where they allow it. Returns its offset. */
uint32_t slow_emit_insn(struct slow_calls *calls, uint32_t index);

/* Clears `missed` in the threads for which all that a lookup covers is valid, and lets the next lookup know. */
void slow_emit_probe(struct slow_calls *calls, const struct check *check, unsigned address, unsigned missed);

/* Tells of an event whose instruction then runs where it is. */
void slow_emit_event(struct slow_calls *calls, const struct site *site);

void slow_emit_thunk(struct slow_calls *calls);
