/* Where an instruction sends control, and the offsets that it holds relative to itself. */
#pragma once

#include "sass/insn.h"

enum sass_flow {
    SASS_FLOW_NEXT,
    SASS_FLOW_JOIN, /* goes on to the next instruction, but threads must meet at this very address */
    SASS_FLOW_BRANCH,
    SASS_FLOW_SWITCH,
    SASS_FLOW_CALL, /* within the section */
    SASS_FLOW_CALL_INDIRECT,
    SASS_FLOW_CALL_EXTERNAL,
    SASS_FLOW_RETURN,
    SASS_FLOW_RETURN_EXTERNAL,
    SASS_FLOW_EXIT,
};

enum sass_target_kind {
    SASS_TARGET_NONE,
    SASS_TARGET_CODE,    /* an instruction to go to, or to meet at */
    SASS_TARGET_ADDRESS, /* an instruction whose address is taken */
    SASS_TARGET_BASE,    /* what a register is added to: the start of the section */
};

enum sass_flow sass_flow(const struct sass_insn *insn);

static inline bool sass_flow_returns(enum sass_flow flow)
{
    return flow == SASS_FLOW_RETURN || flow == SASS_FLOW_RETURN_EXTERNAL;
}

/* Whether some threads may go on to the next instruction instead. */
bool sass_is_conditional(const struct sass_insn *insn);

/* The constant that an instruction adds to the stack pointer, if that is what it does; else 0. */
int32_t sass_stack_change(const struct sass_insn *insn);

enum sass_target_kind sass_target_kind(const struct sass_insn *insn);

/* Positions are byte offsets in the section. An IADD3 can be retargeted too: it then adds the distance from `at`. */
int64_t sass_target(const struct sass_insn *insn, int64_t at);
void sass_retarget(const struct sass_arch *arch, sass_word *word, int64_t at, int64_t target);
