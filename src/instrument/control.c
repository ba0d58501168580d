#include "instrument/control.h"

#include "instrument/emitter.h"

static bool takes_register(const struct sass_insn *insn)
{
    return sass_get(insn->word, SASS_FORM) == SASS_B_REGISTER && !sass_get(insn->word, SASS_HAS_UNIFORM) &&
           !sass_is_conditional(insn);
}

static unsigned mask_register(const struct sass_insn *insn)
{
    if (insn->opcode == SASS_WARPSYNC && takes_register(insn))
        SASS_EACH_READ (span, insn)
            if (span->first < SASS_RZ)
                return span->first;
    return SASS_RZ;
}

static bool sets_all_bits(const struct sass_insn *insn)
{
    bool moves = insn->opcode == SASS_MOV || (insn->opcode == SASS_IMAD && sass_get(insn->word, SASS_SRC_A) == SASS_RZ);
    struct sass_operand value = sass_source(insn, insn->opcode == SASS_MOV ? SASS_B : SASS_C);
    return moves && !sass_is_guarded(insn) && value.kind == SASS_OPERAND_IMMEDIATE && value.value == UINT32_MAX;
}

/* Whether the code that runs straight into an instruction fills its mask, or has met under it already. */
static bool mask_is_settled(const struct sass_graph *graph, uint32_t index, unsigned mask)
{
    enum { LOOKBACK = 256 };
    for (uint32_t i = index; i && index - i < LOOKBACK;) {
        const struct sass_block *block = &graph->blocks.items[graph->block_of[i]];
        if (block->begin == i && block->targeted)
            break;
        const struct sass_insn *insn = &graph->insns[--i];
        if (sass_writes(insn, (struct sass_span){mask, 1}))
            return sets_all_bits(insn);
        if (mask_register(insn) == mask)
            return true;
    }
    return false;
}

bool control_operand(const struct function *f, uint32_t index, struct sass_access *ret)
{
    const struct sass_insn *insn = &f->graph.insns[index];
    *ret = (struct sass_access){.shape = GMC_SHAPE_CALL, .size = 1, .condition = SASS_PT};
    if (insn->opcode == SASS_WARPSYNC) {
        ret->shape = GMC_SHAPE_WARP_SYNC;
        ret->base = (struct sass_span){mask_register(insn), 1};
        return ret->base.first != SASS_RZ && !mask_is_settled(&f->graph, index, ret->base.first);
    }
    ret->base = (struct sass_span){sass_get(insn->word, SASS_SRC_A), 2};
    ret->offset = insn->opcode == SASS_CALL_REL ? (int32_t)f->source->code_size : 0;
    return takes_register(insn) && ret->base.first != SASS_RZ &&
           (insn->opcode == SASS_CALL_ABS || sass_graph_target(&f->graph, index) == 0);
}

void control_emit(struct function *f, struct sass_assembler *as, const struct moment *now, const struct site *site,
                  struct scratch *scratch, sass_label missed)
{
    const struct sass_access *access = &site->access;
    unsigned operand = access->base.first, work = access->offset ? SASS_RZ : scratch_take(scratch, f, now, 1);
    scratch_take_rest(scratch, f, now, 1);
    scratch_begin(scratch, as);
    unsigned wrong = scratch->predicates[0];
    if (access->shape == GMC_SHAPE_WARP_SYNC) {
        emit_read_special(as, work, SASS_SR_OWN_LANE_BIT);
        emit_test(as, wrong, SASS_LUT_A & ~SASS_LUT_B, work, sass_reg(operand), SASS_RZ, SASS_FALSE);
    } else if (access->offset) {
        emit_compare(as, wrong, SASS_EQ, SASS_UNSIGNED, operand, sass_imm(0), SASS_FALSE);
        emit_compare(as, wrong, SASS_GE, SASS_UNSIGNED, operand, sass_imm(access->offset), wrong);
    } else {
        emit_add(as, work, operand + 1, sass_negated(sass_const(LAUNCH(f, state).value + 4)));
        emit_add(as, work, work, sass_imm(GMC_SITE_CODE_REACH));
        emit_compare(as, wrong, SASS_GT, SASS_UNSIGNED, work, sass_imm(2 * GMC_SITE_CODE_REACH), SASS_FALSE);
    }
    if (access->shape == GMC_SHAPE_CALL)
        emit_test(as, wrong, SASS_LUT_A & SASS_LUT_B, operand, sass_imm(SASS_WORD_BYTES - 1), SASS_RZ, wrong);
    emit_branch_if_any(as, wrong, SASS_PT, missed);
}
