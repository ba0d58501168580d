/* Which checks a block needs, and where they stand. */
#pragma once

#include "instrument/direct.h"

struct block_plan {
    check_list checks;              /* by their first access */
    size_t next;                    /* those before it have been handed out */
    ARRAY(struct sass_regset) live; /* before each instruction */
    struct sass_pending pending;
    struct borrowed saved;
    const struct sass_insn *insns;
    uint32_t begin, at, end;
};

/* Starts on a block. Sites that `skipped` marks, if it is not NULL, are checked elsewhere. The plan's memory is reused
 * from block to block. */
void plan_enter(struct block_plan *plan, struct function *f, uint32_t block, const bool *skipped);
void plan_deinit(struct block_plan *plan);

/* The state before the current instruction. */
struct moment plan_moment(struct block_plan *plan);

/* Says that code which skipped some checks comes in here. */
void plan_rejoin(struct block_plan *plan);

/* Hands out checks that share one branch before the current instruction; 0 when no more belong there. */
unsigned plan_take(struct block_plan *plan, const struct function *f, struct check taken[DIRECT_MAX_CHECKS]);

void plan_advance(struct block_plan *plan, const struct function *f);

/* Starts on a block with these checks in place of its own, all before its first instruction. */
void plan_enter_with(struct block_plan *plan, struct function *f, uint32_t block, const check_list *checks);
