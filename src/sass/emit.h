/* One function for each instruction that the checks use. Registers and predicates are plain numbers; a predicate that
 * is read may carry SASS_NOT. An instruction takes at most one operand that is not a register. */
#pragma once

#include "sass/assembler.h"

static inline struct sass_operand sass_reg(unsigned reg)
{
    return (struct sass_operand){.kind = SASS_OPERAND_REGISTER, .value = reg};
}

static inline struct sass_operand sass_imm(uint32_t value)
{
    return (struct sass_operand){.kind = SASS_OPERAND_IMMEDIATE, .value = value};
}

/* By its number in an instruction. */
static inline struct sass_operand sass_uniform_or_zero(unsigned number)
{
    return number < SASS_URZ ? sass_reg(SASS_UR(number)) : sass_imm(0);
}

/* A word of constant bank 0. */
static inline struct sass_operand sass_const(uint32_t offset)
{
    return (struct sass_operand){.kind = SASS_OPERAND_CONSTANT, .value = offset};
}

static inline struct sass_operand sass_negated(struct sass_operand operand)
{
    operand.negated = !operand.negated;
    return operand;
}

enum sass_comparison { SASS_LT = 1, SASS_EQ, SASS_LE, SASS_GT, SASS_NE, SASS_GE };
enum sass_signedness { SASS_UNSIGNED, SASS_AS_SIGNED };

/* Truth tables are written as expressions in these. */
enum { SASS_LUT_A = 0xf0, SASS_LUT_B = 0xcc, SASS_LUT_C = 0xaa };

enum { SASS_FALSE = SASS_NOT | SASS_PT };

void emit_move(struct sass_assembler *as, unsigned dst, struct sass_operand value);
void emit_select(struct sass_assembler *as, unsigned dst, unsigned when, unsigned if_true,
                 struct sass_operand if_false);
void emit_add3(struct sass_assembler *as, unsigned dst, struct sass_operand a, struct sass_operand b,
               struct sass_operand c);
void emit_add(struct sass_assembler *as, unsigned dst, unsigned a, struct sass_operand b);

void emit_shift_left(struct sass_assembler *as, unsigned dst, unsigned a, unsigned bits);

/* To the right. */
void emit_rotate(struct sass_assembler *as, unsigned dst, unsigned a, unsigned bits);

/* dst pair = a * b + c, unsigned; c has 64 bits. */
void emit_multiply_add_wide(struct sass_assembler *as, unsigned dst, unsigned a, unsigned b, struct sass_operand c);

/* dst pair = the pair + a signed word. */
void emit_add_wide(struct sass_assembler *as, unsigned dst, unsigned pair, unsigned a);

/* dst = (a << shift) + b. */
void emit_scale_add(struct sass_assembler *as, unsigned dst, unsigned a, unsigned shift, struct sass_operand b);

/* dst = the low word of (pair >> shift) + b. */
void emit_shift_add(struct sass_assembler *as, unsigned dst, unsigned pair, unsigned shift, struct sass_operand b);

/* dst = the low `bits` of a, as a signed number. */
void emit_sign_extend(struct sass_assembler *as, unsigned dst, unsigned a, unsigned bits);

void emit_logic(struct sass_assembler *as, unsigned dst, unsigned table, unsigned a, struct sass_operand b, unsigned c);

/* pred = table(a, b, c) != 0 || also. */
void emit_test(struct sass_assembler *as, unsigned pred, unsigned table, unsigned a, struct sass_operand b, unsigned c,
               unsigned also);

/* With this in `also`, a comparison has && in place of ||. */
enum { SASS_ONLY_IF = 16 };

/* pred = (a compared with b) || also. */
void emit_compare(struct sass_assembler *as, unsigned pred, enum sass_comparison comparison,
                  enum sass_signedness signedness, unsigned a, struct sass_operand b, unsigned also);

/* The same for a pair and 64 bits. It is exact where both are below 2^62; any other `a` is less than such a `b`,
 * or greater. */
void emit_compare_wide(struct sass_assembler *as, unsigned pred, enum sass_comparison comparison, unsigned a,
                       struct sass_operand b, unsigned also);

void emit_pred_logic(struct sass_assembler *as, unsigned pred, unsigned table, unsigned a, unsigned b, unsigned c);
void emit_pred_from_uniform(struct sass_assembler *as, unsigned pred, unsigned uniform);
void emit_pack_predicates(struct sass_assembler *as, unsigned dst);
void emit_unpack_predicates(struct sass_assembler *as, unsigned from, unsigned mask);
void emit_read_special(struct sass_assembler *as, unsigned dst, enum sass_special_register special);
void emit_load_constant(struct sass_assembler *as, unsigned dst, unsigned index, uint32_t offset);

/* Uniform registers are named in the common numbering. */
void emit_move_uniform(struct sass_assembler *as, unsigned dst, uint32_t value);
void emit_load_uniform_pair(struct sass_assembler *as, unsigned dst, uint32_t offset);

/* Takes the value of one active thread, always the same one. */
void emit_to_uniform(struct sass_assembler *as, unsigned dst, unsigned from);

void emit_active_lanes(struct sass_assembler *as, unsigned dst);

/* Convergence barriers. The active threads are to meet at an emit_join, which `after` follows. */
void emit_join_later(struct sass_assembler *as, unsigned barrier, sass_label after);
void emit_join(struct sass_assembler *as, unsigned barrier);

/* Moves what the compiler has parked in the hidden register for the program counter, out of it or back in. */
void emit_move_parked(struct sass_assembler *as, unsigned reg, bool out);
void emit_take_barrier(struct sass_assembler *as, unsigned dst, unsigned barrier);
void emit_restore_barrier(struct sass_assembler *as, unsigned barrier, unsigned from);

/* `words` is 1, 2 or 4. */
void emit_load_local(struct sass_assembler *as, unsigned dst, unsigned words, unsigned base, int32_t offset);
void emit_store_local(struct sass_assembler *as, unsigned from, unsigned words, unsigned base, int32_t offset);

/* For a table that should stay cached while the program streams through memory. */
void emit_load_global(struct sass_assembler *as, unsigned dst, unsigned words, unsigned pair, int32_t offset);
void emit_store_global(struct sass_assembler *as, unsigned from, unsigned words, unsigned pair, int32_t offset);

void emit_jump(struct sass_assembler *as, sass_label label);

/* The same at a later byte offset, which only a jump reaches. */
void emit_jump_at(struct sass_assembler *as, uint32_t offset, sass_label label);

/* The whole warp branches if any active thread has both predicates true, so it never diverges. */
void emit_branch_if_any(struct sass_assembler *as, unsigned pred, unsigned also, sass_label label);

/* dst pair = the absolute address of a label. */
void emit_address_of(struct sass_assembler *as, unsigned dst, sass_label label);

/* Makes the LEPC that was just appended give the address of a label. */
void emit_aim_address(struct sass_assembler *as, unsigned dst, sass_label label);
void emit_call_absolute(struct sass_assembler *as, unsigned pair);

/* Goes to the address of `base` plus the pair. */
void emit_return(struct sass_assembler *as, unsigned pair, sass_label base);
