#include "sass/flow.h"

#include "sass/arch.h"

static bool through_register(sass_word word)
{
    return sass_get(word, SASS_FORM) == SASS_B_REGISTER;
}

enum sass_flow sass_flow(const struct sass_insn *insn)
{
    switch (insn->opcode) {
    case SASS_BRA:
        return SASS_FLOW_BRANCH;
    case SASS_BRX:
    case SASS_BRXU:
        return SASS_FLOW_SWITCH;
    case SASS_CALL_REL:
        return through_register(insn->word) ? SASS_FLOW_CALL_INDIRECT : SASS_FLOW_CALL;
    case SASS_CALL_ABS:
        return SASS_FLOW_CALL_EXTERNAL;
    case SASS_RET:
        return sass_get(insn->word, SASS_RETURN_ABSOLUTE) ? SASS_FLOW_RETURN_EXTERNAL : SASS_FLOW_RETURN;
    case SASS_EXIT:
        return SASS_FLOW_EXIT;
    case SASS_BSYNC:
    case SASS_BREAK:
    case SASS_WARPSYNC:
    case SASS_ENDCOLLECTIVE:
    case SASS_USETMAXREG:
    case SASS_BPT:
        return SASS_FLOW_JOIN;
    default:
        return SASS_FLOW_NEXT;
    }
}

bool sass_is_conditional(const struct sass_insn *insn)
{
    return sass_is_guarded(insn) || sass_get(insn->word, SASS_PRED_SRC) != SASS_PT ||
           (insn->opcode == SASS_BRA && sass_get(insn->word, SASS_BRANCH_MODE));
}

int32_t sass_stack_change(const struct sass_insn *insn)
{
    sass_word word = insn->word;
    bool adds = insn->opcode == SASS_VIADD || insn->opcode == SASS_IADD ||
                (insn->opcode == SASS_IADD3 && sass_get(word, SASS_SRC_64) == SASS_RZ);
    bool in_place = sass_get(word, SASS_DST) == SASS_SP && sass_get(word, SASS_SRC_A) == SASS_SP;
    return adds && in_place && sass_get(word, SASS_FORM) == SASS_B_IMMEDIATE ? (int32_t)sass_get(word, SASS_IMMEDIATE)
                                                                             : 0;
}

enum sass_target_kind sass_target_kind(const struct sass_insn *insn)
{
    sass_word word = insn->word;
    switch (insn->opcode) {
    case SASS_BRA:
    case SASS_BSSY:
        return SASS_TARGET_CODE;
    case SASS_WARPSYNC:
        return insn->arch->traits->hopper_flow && sass_get(word, SASS_COLLECTIVE) ? SASS_TARGET_CODE : SASS_TARGET_NONE;
    case SASS_CALL_REL:
        return through_register(word) ? SASS_TARGET_BASE : SASS_TARGET_CODE;
    case SASS_RET:
        return sass_get(word, SASS_RETURN_ABSOLUTE) ? SASS_TARGET_NONE : SASS_TARGET_BASE;
    case SASS_BRX:
    case SASS_BRXU:
        return SASS_TARGET_BASE;
    case SASS_LEPC:
        return SASS_TARGET_ADDRESS;
    default:
        return SASS_TARGET_NONE;
    }
}

int64_t sass_target(const struct sass_insn *insn, int64_t at)
{
    sass_word word = insn->word;
    bool split = insn->arch->traits->hopper_flow;
    int64_t next = at + SASS_WORD_BYTES;
    switch (insn->opcode) {
    case SASS_BSSY:
        return next + 4 * sass_get_signed(word, SASS_BSSY_TARGET);
    case SASS_LEPC:
        return split ? next + sass_get_signed(word, SASS_LEPC_TARGET) : at;
    default:
        if (!split)
            return next + 4 * sass_get_signed(word, SASS_BRANCH_HIGH);
        return next + 4 * (256 * sass_get_signed(word, SASS_BRANCH_HIGH) + (int64_t)sass_get(word, SASS_BRANCH_LOW));
    }
}

void sass_retarget(const struct sass_arch *arch, sass_word *word, int64_t at, int64_t target)
{
    int64_t distance = target - at - SASS_WORD_BYTES;
    switch (sass_get(*word, SASS_OPCODE)) {
    case SASS_BSSY:
        sass_set_signed(word, SASS_BSSY_TARGET, distance / 4);
        break;
    case SASS_LEPC:
        sass_set_signed(word, SASS_LEPC_TARGET, distance);
        break;
    case SASS_IADD3:
        sass_set_signed(word, SASS_IMMEDIATE, distance + SASS_WORD_BYTES);
        break;
    default:
        if (arch->traits->hopper_flow)
            sass_set(word, SASS_BRANCH_LOW, distance / 4 & 0xff);
        sass_set_signed(word, SASS_BRANCH_HIGH, arch->traits->hopper_flow ? distance >> 10 : distance / 4);
    }
}
