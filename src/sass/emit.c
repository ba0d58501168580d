#include "sass/emit.h"

#include "sass/arch.h"

enum { SIZE_32 = 4, BARRIER_MOVE_STALL = 4 };

static sass_word begin(enum sass_opcode opcode, enum sass_form form)
{
    sass_word word = opcode % SASS_CODES;
    sass_set(&word, SASS_FORM, form);
    return word;
}

static bool is_vector(struct sass_operand operand)
{
    return operand.kind == SASS_OPERAND_REGISTER && operand.value < SASS_FIRST_UNIFORM;
}

static sass_word constant_load(enum sass_opcode opcode, unsigned dst, unsigned words, uint32_t offset)
{
    sass_word word = begin(opcode, SASS_B_CONSTANT);
    sass_set(&word, SASS_DST, dst);
    sass_set(&word, SASS_CONSTANT_OFFSET, offset);
    sass_set(&word, SASS_SIZE, SIZE_32 + words / 2);
    return word;
}

static void load_constant(struct sass_assembler *as, unsigned dst, unsigned words, unsigned index, uint32_t offset)
{
    sass_word word = constant_load(SASS_LDC, dst, words, offset);
    sass_set(&word, SASS_SRC_A, index);
    sass_emit(as, word);
}

/* An operand of one or two words, as arithmetic can read it on this architecture. */
static struct sass_operand readable(struct sass_assembler *as, struct sass_operand operand, unsigned words)
{
    if (operand.kind != SASS_OPERAND_CONSTANT || as->arch->traits->constant_operands)
        return operand;
    load_constant(as, as->spare_pair, words, SASS_RZ, operand.value);
    return operand.negated ? sass_negated(sass_reg(as->spare_pair)) : sass_reg(as->spare_pair);
}

/* Starts an arithmetic instruction whose operand at bit 32 is its B or, with `as_c`, its C. */
static sass_word arithmetic(enum sass_opcode opcode, unsigned a, struct sass_operand operand, bool as_c)
{
    sass_word word = 0;
    if (operand.kind == SASS_OPERAND_IMMEDIATE) {
        word = begin(opcode, as_c ? SASS_C_IMMEDIATE : SASS_B_IMMEDIATE);
        sass_set(&word, SASS_IMMEDIATE, operand.negated ? -operand.value : operand.value);
    } else if (operand.kind == SASS_OPERAND_CONSTANT) {
        word = begin(opcode, as_c ? SASS_C_CONSTANT : SASS_B_CONSTANT);
        sass_set(&word, SASS_CONSTANT_OFFSET, operand.value);
    } else if (is_vector(operand)) {
        assert(!as_c);
        word = begin(opcode, SASS_B_REGISTER);
        sass_set(&word, SASS_SRC_32, operand.value);
    } else {
        word = begin(opcode, as_c ? SASS_C_UNIFORM : SASS_B_UNIFORM);
        sass_set(&word, SASS_SRC_32, operand.value - SASS_FIRST_UNIFORM);
        sass_set(&word, SASS_HAS_UNIFORM, 1);
    }
    if (operand.negated && operand.kind != SASS_OPERAND_IMMEDIATE)
        sass_set(&word, SASS_NEGATE_32, 1);
    sass_set(&word, SASS_SRC_A, a);
    return word;
}

static sass_word three_sources(enum sass_opcode opcode, unsigned dst, unsigned a, struct sass_operand b, unsigned c)
{
    sass_word word = arithmetic(opcode, a, b, false);
    sass_set(&word, SASS_DST, dst);
    sass_set(&word, SASS_SRC_64, c);
    sass_set(&word, SASS_PRED_DST, SASS_PT);
    sass_set(&word, SASS_PRED_SRC, SASS_FALSE);
    return word;
}

void emit_move(struct sass_assembler *as, unsigned dst, struct sass_operand value)
{
    if (value.kind == SASS_OPERAND_CONSTANT && !as->arch->traits->constant_operands) {
        load_constant(as, dst, 1, SASS_RZ, value.value);
        return;
    }
    sass_word word = arithmetic(SASS_MOV, 0, value, false);
    sass_set(&word, SASS_DST, dst);
    sass_set(&word, SASS_MOVE_LANES, 0xf);
    sass_emit(as, word);
}

void emit_select(struct sass_assembler *as, unsigned dst, unsigned when, unsigned if_true, struct sass_operand if_false)
{
    sass_word word = arithmetic(SASS_SEL, if_true, if_false, false);
    sass_set(&word, SASS_DST, dst);
    sass_set(&word, SASS_PRED_SRC, when);
    sass_emit(as, word);
}

static sass_word add3(unsigned dst, unsigned a, struct sass_operand b, unsigned c)
{
    sass_word word = three_sources(SASS_IADD3, dst, a, b, c);
    sass_set(&word, SASS_PRED_DST2, SASS_PT);
    sass_set(&word, SASS_PRED_SRC2, SASS_FALSE);
    return word;
}

void emit_add3(struct sass_assembler *as, unsigned dst, struct sass_operand a, struct sass_operand b,
               struct sass_operand c)
{
    assert(is_vector(a) && is_vector(c));
    sass_word word = add3(dst, a.value, readable(as, b, 1), c.value);
    sass_set(&word, SASS_NEGATE_A, a.negated);
    sass_set(&word, SASS_NEGATE_64, c.negated);
    sass_emit(as, word);
}

void emit_add(struct sass_assembler *as, unsigned dst, unsigned a, struct sass_operand b)
{
    sass_emit(as, add3(dst, a, readable(as, b, 1), SASS_RZ));
}

static sass_word funnel_shift(unsigned dst, unsigned low, unsigned high, unsigned bits)
{
    enum { UNSIGNED_32 = 3 };
    sass_word word = arithmetic(SASS_SHF, low, sass_imm(bits), false);
    sass_set(&word, SASS_DST, dst);
    sass_set(&word, SASS_SRC_64, high);
    sass_set(&word, SASS_SHIFT_TYPE, UNSIGNED_32);
    return word;
}

void emit_shift_left(struct sass_assembler *as, unsigned dst, unsigned a, unsigned bits)
{
    sass_emit(as, funnel_shift(dst, a, SASS_RZ, bits));
}

void emit_rotate(struct sass_assembler *as, unsigned dst, unsigned a, unsigned bits)
{
    sass_word word = funnel_shift(dst, a, a, bits);
    sass_set(&word, SASS_SHIFT_RIGHT, 1);
    sass_emit(as, word);
}

void emit_multiply_add_wide(struct sass_assembler *as, unsigned dst, unsigned a, unsigned b, struct sass_operand c)
{
    c = readable(as, c, 2);
    sass_word word = arithmetic(SASS_IMAD_WIDE, a, is_vector(c) ? sass_reg(b) : c, !is_vector(c));
    sass_set(&word, SASS_DST, dst);
    sass_set(&word, SASS_SRC_64, is_vector(c) ? c.value : b);
    sass_set(&word, SASS_PRED_DST, SASS_PT);
    sass_set(&word, SASS_PRED_SRC, SASS_FALSE);
    sass_emit(as, word);
}

void emit_add_wide(struct sass_assembler *as, unsigned dst, unsigned pair, unsigned a)
{
    sass_word word = three_sources(SASS_IMAD_WIDE, dst, a, sass_imm(1), pair);
    sass_set(&word, SASS_SIGNED, 1);
    sass_emit(as, word);
}

void emit_scale_add(struct sass_assembler *as, unsigned dst, unsigned a, unsigned shift, struct sass_operand b)
{
    sass_word word = three_sources(SASS_LEA, dst, a, b, SASS_RZ);
    sass_set(&word, SASS_LEA_SHIFT, shift);
    sass_emit(as, word);
}

void emit_shift_add(struct sass_assembler *as, unsigned dst, unsigned pair, unsigned shift, struct sass_operand b)
{
    sass_word word = three_sources(SASS_LEA, dst, pair, readable(as, b, 1), pair + 1);
    sass_set(&word, SASS_HIGH_HALF, 1);
    sass_set(&word, SASS_LEA_SHIFT, 32 - shift);
    sass_emit(as, word);
}

void emit_sign_extend(struct sass_assembler *as, unsigned dst, unsigned a, unsigned bits)
{
    sass_word word = arithmetic(SASS_SGXT, a, sass_imm(bits), false);
    sass_set(&word, SASS_DST, dst);
    sass_set(&word, SASS_SIGNED, 1);
    sass_emit(as, word);
}

static sass_word logic(unsigned dst, unsigned table, unsigned a, struct sass_operand b, unsigned c)
{
    sass_word word = three_sources(SASS_LOP3, dst, a, b, c);
    sass_set(&word, SASS_TRUTH_TABLE, table & 0xff);
    return word;
}

void emit_logic(struct sass_assembler *as, unsigned dst, unsigned table, unsigned a, struct sass_operand b, unsigned c)
{
    sass_emit(as, logic(dst, table, a, readable(as, b, 1), c));
}

void emit_test(struct sass_assembler *as, unsigned pred, unsigned table, unsigned a, struct sass_operand b, unsigned c,
               unsigned also)
{
    sass_word word = logic(SASS_RZ, table, a, readable(as, b, 1), c);
    sass_set(&word, SASS_PRED_DST, pred);
    sass_set(&word, SASS_PRED_SRC, also);
    sass_emit(as, word);
}

static sass_word comparison_into(sass_word word, unsigned pred, unsigned comparison, unsigned also)
{
    enum { COMBINE_AND, COMBINE_OR };
    sass_set(&word, SASS_COMPARISON, comparison);
    sass_set(&word, SASS_COMBINE, also & SASS_ONLY_IF ? COMBINE_AND : COMBINE_OR);
    sass_set(&word, SASS_PRED_DST, pred);
    sass_set(&word, SASS_PRED_DST2, SASS_PT);
    sass_set(&word, SASS_PRED_SRC, also & ~SASS_ONLY_IF);
    return word;
}

static sass_word integer_comparison(unsigned pred, enum sass_comparison comparison, unsigned a, struct sass_operand b,
                                    unsigned also)
{
    sass_word word = comparison_into(arithmetic(SASS_ISETP, a, b, false), pred, comparison, also);
    sass_set(&word, SASS_PRED_SRC3, SASS_PT);
    return word;
}

void emit_compare(struct sass_assembler *as, unsigned pred, enum sass_comparison comparison,
                  enum sass_signedness signedness, unsigned a, struct sass_operand b, unsigned also)
{
    sass_word word = integer_comparison(pred, comparison, a, readable(as, b, 1), also);
    sass_set(&word, SASS_SIGNED, signedness);
    sass_emit(as, word);
}

void emit_compare_wide(struct sass_assembler *as, unsigned pred, enum sass_comparison comparison, unsigned a,
                       struct sass_operand b, unsigned also)
{
    enum { UNORDERED = 8 };
    b = readable(as, b, 2);
    sass_word word = 0;
    if (as->arch->traits->wide_compare == SASS_COMPARE_DOUBLES) {
        word = comparison_into(arithmetic(SASS_DSETP, a, b, !is_vector(b)), pred, comparison | UNORDERED, also);
    } else if (as->arch->traits->wide_compare == SASS_COMPARE_WHOLE) {
        word = integer_comparison(pred, comparison, a, b, also);
        sass_set(&word, SASS_WHOLE_PAIR, 1);
    } else {
        emit_compare(as, as->spare_predicate, comparison, SASS_UNSIGNED, a, b, SASS_FALSE);
        b.value += b.kind == SASS_OPERAND_CONSTANT ? 4 : b.value != SASS_RZ;
        word = integer_comparison(pred, comparison, a == SASS_RZ ? a : a + 1, b, also);
        sass_set(&word, SASS_COMPARE_EXTENDED, 1);
        sass_set(&word, SASS_PRED_SRC3, as->spare_predicate);
    }
    sass_emit(as, word);
}

static sass_word pred_logic(unsigned pred, unsigned table, unsigned a, unsigned b, unsigned c)
{
    sass_word word = begin(SASS_PLOP3, SASS_B_IMMEDIATE);
    sass_set(&word, SASS_PRED_TABLE_LOW, table & 7);
    sass_set(&word, SASS_PRED_TABLE_HIGH, (table & 0xff) >> 3);
    sass_set(&word, SASS_PRED_DST, pred);
    sass_set(&word, SASS_PRED_DST2, SASS_PT);
    sass_set(&word, SASS_PRED_SRC, a);
    sass_set(&word, SASS_PRED_SRC2, b);
    sass_set(&word, SASS_PRED_SRC3, c);
    return word;
}

void emit_pred_logic(struct sass_assembler *as, unsigned pred, unsigned table, unsigned a, unsigned b, unsigned c)
{
    sass_emit(as, pred_logic(pred, table, a, b, c));
}

void emit_pred_from_uniform(struct sass_assembler *as, unsigned pred, unsigned uniform)
{
    sass_word word = pred_logic(pred, SASS_LUT_A & SASS_LUT_B & SASS_LUT_C, SASS_PT, SASS_PT, uniform);
    sass_set(&word, SASS_PRED_SRC3_UNIFORM, 1);
    sass_emit(as, word);
}

void emit_pack_predicates(struct sass_assembler *as, unsigned dst)
{
    sass_word word = arithmetic(SASS_P2R, SASS_RZ, sass_imm((1 << SASS_PREDICATES) - 1), false);
    sass_set(&word, SASS_DST, dst);
    sass_emit(as, word);
}

void emit_unpack_predicates(struct sass_assembler *as, unsigned from, unsigned mask)
{
    sass_emit(as, arithmetic(SASS_R2P, from, sass_imm(mask), false));
}

void emit_read_special(struct sass_assembler *as, unsigned dst, enum sass_special_register special)
{
    sass_word word = begin(SASS_S2R, SASS_B_IMMEDIATE);
    sass_set(&word, SASS_DST, dst);
    sass_set(&word, SASS_SPECIAL_REGISTER, special);
    sass_emit(as, word);
}

void emit_load_constant(struct sass_assembler *as, unsigned dst, unsigned index, uint32_t offset)
{
    load_constant(as, dst, 1, index, offset);
}

void emit_move_uniform(struct sass_assembler *as, unsigned dst, uint32_t value)
{
    sass_word word = arithmetic(SASS_UMOV, 0, sass_imm(value), false);
    sass_set(&word, SASS_DST, dst - SASS_FIRST_UNIFORM);
    sass_emit(as, word);
}

void emit_load_uniform_pair(struct sass_assembler *as, unsigned dst, uint32_t offset)
{
    if (as->arch->traits->constant_operands) {
        sass_emit(as, constant_load(SASS_ULDC, dst - SASS_FIRST_UNIFORM, 2, offset));
        return;
    }
    sass_word word = constant_load(SASS_LDCU, dst - SASS_FIRST_UNIFORM, 2, 0);
    sass_set(&word, SASS_FORM, SASS_C_CONSTANT);
    sass_set(&word, SASS_HAS_UNIFORM, 1);
    sass_set(&word, SASS_SRC_A, as->arch->traits->uniform_zero);
    sass_set(&word, SASS_UNIFORM_CONSTANT_OFFSET, offset);
    sass_emit(as, word);
}

void emit_to_uniform(struct sass_assembler *as, unsigned dst, unsigned from)
{
    sass_word word = begin(as->arch->family < SASS_HOPPER ? SASS_R2UR_LATE : SASS_R2UR, SASS_B_REGISTER);
    sass_set(&word, SASS_DST, dst - SASS_FIRST_UNIFORM);
    sass_set(&word, SASS_SRC_A, from);
    sass_set(&word, SASS_PRED_DST, SASS_PT);
    sass_emit(as, word);
}

static sass_word vote_any(unsigned lanes, unsigned any, unsigned pred)
{
    enum { VOTE_ANY = 1 };
    sass_word word = begin(SASS_VOTE, SASS_B_IMMEDIATE);
    sass_set(&word, SASS_DST, lanes);
    sass_set(&word, SASS_VOTE_MODE, VOTE_ANY);
    sass_set(&word, SASS_PRED_DST, any);
    sass_set(&word, SASS_PRED_SRC, pred);
    return word;
}

void emit_active_lanes(struct sass_assembler *as, unsigned dst)
{
    sass_emit(as, vote_any(dst, SASS_PT, SASS_PT));
}

static sass_word control(enum sass_opcode opcode, enum sass_form form, unsigned reg)
{
    sass_word word = begin(opcode, form);
    sass_set(&word, SASS_SRC_A, reg);
    sass_set(&word, SASS_PRED_SRC, SASS_PT);
    return word;
}

void emit_join_later(struct sass_assembler *as, unsigned barrier, sass_label after)
{
    sass_word word = control(SASS_BSSY, SASS_B_IMMEDIATE, 0);
    sass_set(&word, SASS_JOIN_BARRIER, barrier);
    sass_emit(as, word);
    sass_aim(as, after);
}

void emit_join(struct sass_assembler *as, unsigned barrier)
{
    sass_word word = control(SASS_BSYNC, SASS_B_IMMEDIATE, 0);
    sass_set(&word, SASS_JOIN_BARRIER, barrier);
    sass_emit(as, word);
}

void emit_take_barrier(struct sass_assembler *as, unsigned dst, unsigned barrier)
{
    sass_word word = begin(SASS_BMOV_OUT, SASS_B_REGISTER);
    sass_set(&word, SASS_DST, dst);
    sass_set(&word, SASS_MOVED_BARRIER, barrier);
    sass_set(&word, SASS_CLEARS_BARRIER, 1);
    sass_emit(as, word);
    sass_pause(as, BARRIER_MOVE_STALL);
}

void emit_move_parked(struct sass_assembler *as, unsigned reg, bool out)
{
    sass_word word = begin(out ? SASS_RPCMOV_OUT : SASS_RPCMOV_IN, SASS_B_REGISTER);
    sass_set(&word, out ? SASS_DST : SASS_SRC_32, reg);
    sass_emit(as, word);
    sass_pause(as, SASS_MAX_STALL - 1);
}

void emit_restore_barrier(struct sass_assembler *as, unsigned barrier, unsigned from)
{
    sass_word word = begin(SASS_BMOV_IN, SASS_B_REGISTER);
    sass_set(&word, SASS_SRC_32, from);
    sass_set(&word, SASS_MOVED_BARRIER, barrier);
    sass_emit(as, word);
    sass_pause(as, BARRIER_MOVE_STALL);
}

static sass_word memory(enum sass_opcode opcode, enum sass_form form, unsigned words, unsigned base, int32_t offset)
{
    enum { EVICT_NORMAL = 1 };
    sass_word word = begin(opcode, form);
    sass_set(&word, SASS_SRC_A, base);
    sass_set_signed(&word, SASS_OFFSET, offset);
    sass_set(&word, SASS_SIZE, SIZE_32 + words / 2);
    sass_set(&word, SASS_EVICTION, EVICT_NORMAL);
    return word;
}

void emit_load_local(struct sass_assembler *as, unsigned dst, unsigned words, unsigned base, int32_t offset)
{
    sass_word word = memory(SASS_LDL, SASS_B_IMMEDIATE, words, base, offset);
    sass_set(&word, SASS_DST, dst);
    sass_emit(as, word);
}

void emit_store_local(struct sass_assembler *as, unsigned from, unsigned words, unsigned base, int32_t offset)
{
    sass_word word = memory(SASS_STL, SASS_B_REGISTER, words, base, offset);
    sass_set(&word, SASS_SRC_32, from);
    sass_emit(as, word);
}

static sass_word global_memory(const struct sass_assembler *as, enum sass_opcode opcode, unsigned words, unsigned pair,
                               int32_t offset)
{
    enum { TURING_WEAK = 7 };
    sass_word word = memory(opcode, SASS_B_REGISTER, words, pair, offset);
    sass_set(&word, SASS_ADDRESS_64, 1);
    sass_set(&word, SASS_MEMORY_ORDER, as->arch->family == SASS_TURING ? TURING_WEAK : 0);
    return word;
}

void emit_load_global(struct sass_assembler *as, unsigned dst, unsigned words, unsigned pair, int32_t offset)
{
    enum { EVICT_LAST = 2, FETCH_128 = 2, FETCH_256 };
    sass_word word = global_memory(as, SASS_LDG, words, pair, offset);
    sass_set(&word, SASS_EVICTION, EVICT_LAST);
    sass_set(&word, SASS_L2_FETCH, as->arch->family == SASS_TURING ? FETCH_128 : FETCH_256);
    sass_set(&word, SASS_DST, dst);
    sass_set(&word, SASS_PRED_DST, SASS_PT);
    sass_emit(as, word);
}

void emit_store_global(struct sass_assembler *as, unsigned from, unsigned words, unsigned pair, int32_t offset)
{
    sass_word word = global_memory(as, SASS_STG, words, pair, offset);
    sass_set(&word, SASS_SRC_32, from);
    sass_emit(as, word);
}

void emit_jump(struct sass_assembler *as, sass_label label)
{
    sass_settle(as);
    sass_emit(as, control(SASS_BRA, SASS_B_IMMEDIATE, 0));
    sass_aim(as, label);
}

void emit_jump_at(struct sass_assembler *as, uint32_t offset, sass_label label)
{
    sass_pad(as, offset);
    emit_jump(as, label);
}

void emit_branch_if_any(struct sass_assembler *as, unsigned pred, unsigned also, sass_label label)
{
    enum { MODE_UNIFORM = 1 };
    sass_word word = control(SASS_BRA, SASS_B_IMMEDIATE, 0);
    if (as->arch->traits->hopper_flow) {
        sass_set(&word, SASS_BRANCH_MODE, MODE_UNIFORM);
        sass_set(&word, SASS_BRANCH_ANY, 1);
        sass_set(&word, SASS_PRED_SRC, also);
    } else {
        if (also != SASS_PT)
            emit_pred_logic(as, as->spare_predicate, SASS_LUT_A & SASS_LUT_B, pred, also, SASS_PT);
        sass_emit(as, vote_any(SASS_RZ, as->spare_predicate, also == SASS_PT ? pred : as->spare_predicate));
        pred = as->spare_predicate;
    }
    unsigned guard = as->guard;
    as->guard = pred;
    sass_emit(as, word);
    as->guard = guard;
    sass_aim(as, label);
}

/* Before Hopper, LEPC gives its own address. The distance is added without a carry, which would take a predicate; only
 * a function that lies across a multiple of 4 GiB would need one. */
void emit_aim_address(struct sass_assembler *as, unsigned dst, sass_label label)
{
    uint32_t at = sass_here(as) - SASS_WORD_BYTES;
    if (!as->arch->traits->hopper_flow)
        emit_add(as, dst, dst, sass_imm(0));
    sass_aim_from(as, label, at);
}

void emit_address_of(struct sass_assembler *as, unsigned dst, sass_label label)
{
    sass_word word = begin(SASS_LEPC, as->arch->traits->hopper_flow ? SASS_B_IMMEDIATE : SASS_B_REGISTER);
    sass_set(&word, SASS_DST, dst);
    sass_emit(as, word);
    emit_aim_address(as, dst, label);
}

void emit_call_absolute(struct sass_assembler *as, unsigned pair)
{
    sass_word word = control(SASS_CALL_ABS, SASS_B_REGISTER, pair);
    sass_set(&word, SASS_KEEP_DEPTH, 1);
    sass_emit(as, word);
}

void emit_return(struct sass_assembler *as, unsigned pair, sass_label base)
{
    sass_word word = control(SASS_RET, SASS_B_IMMEDIATE, pair);
    sass_set(&word, SASS_KEEP_DEPTH, 1);
    sass_emit(as, word);
    sass_aim(as, base);
}
