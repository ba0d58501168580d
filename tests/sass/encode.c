/* encode SM FILE: writes what each function of emit.h builds to FILE. Prints a line for each: where it ends, the call,
 * and the disassembly that it should have, with NOPs left out. */
#include "files.h"
#include "sass/arch.h"
#include "sass/emit.h"

enum { SPARE_PAIR = 20, SPARE_PREDICATE = 5, P1 = 1, NOT_P2 = SASS_NOT | 2 };

static struct sass_assembler assembler, *const as = &assembler;

#define EXPECT(call, ...)                         \
    do {                                          \
        call;                                     \
        printf("%u\t%s\t", sass_here(as), #call); \
        printf(__VA_ARGS__);                      \
        putchar('\n');                            \
    } while (0)

/* An operand, its text, and what must come before an instruction that reads one or two words of it. */
struct operand {
    struct sass_operand value;
    const char *text, *high, *load, *load_pair;
};

static void arithmetic(struct operand b)
{
    const char *loads = b.load, *text = b.text;
    EXPECT(emit_add(as, 2, 3, b.value), "%sIADD3 R2, R3, %s, RZ", loads, text);
    EXPECT(emit_add(as, 2, 3, sass_negated(b.value)), "%sIADD3 R2, R3, -%s, RZ", loads, text);
    EXPECT(emit_add3(as, 2, sass_negated(sass_reg(3)), b.value, sass_reg(4)), "%sIADD3 R2, -R3, %s, R4", loads, text);
    EXPECT(emit_add3(as, 2, sass_reg(3), b.value, sass_negated(sass_reg(4))), "%sIADD3 R2, R3, %s, -R4", loads, text);
    EXPECT(emit_shift_add(as, 2, 4, 21, b.value), "%sLEA.HI R2, R4, %s, R5, 0xb", loads, text);
    EXPECT(emit_logic(as, 2, SASS_LUT_A & ~SASS_LUT_B, 3, b.value, 4), "%sLOP3.LUT R2, R3, %s, R4, 0x30, !PT", loads,
           text);
    EXPECT(emit_test(as, P1, SASS_LUT_C, 3, b.value, 4, NOT_P2), "%sLOP3.LUT P1, RZ, R3, %s, R4, 0xaa, !P2", loads,
           text);
    EXPECT(emit_compare(as, P1, SASS_LT, SASS_AS_SIGNED, 3, b.value, 2), "%sISETP.LT.OR P1, PT, R3, %s, P2", loads,
           text);
    EXPECT(emit_compare(as, P1, SASS_GE, SASS_UNSIGNED, 3, b.value, SASS_FALSE),
           "%sISETP.GE.U32.OR P1, PT, R3, %s, !PT", loads, text);
    EXPECT(emit_compare(as, P1, SASS_EQ, SASS_UNSIGNED, 3, b.value, NOT_P2 | SASS_ONLY_IF),
           "%sISETP.EQ.U32.AND P1, PT, R3, %s, !P2", loads, text);
    if (b.value.kind == SASS_OPERAND_CONSTANT)
        return;
    EXPECT(emit_move(as, 2, b.value), "MOV R2, %s", text);
    EXPECT(emit_select(as, 2, NOT_P2, 3, b.value), "SEL R2, R3, %s, !P2", text);
    EXPECT(emit_scale_add(as, 2, 3, 4, b.value), "LEA R2, R3, %s, 0x4", text);
}

static void wide_arithmetic(unsigned sm, struct operand b)
{
    EXPECT(emit_multiply_add_wide(as, 2, 4, 5, b.value), "%sIMAD.WIDE.U32 R2, R4, R5, %s", b.load_pair, b.text);
    if (sm < 90 || sm == 103)
        EXPECT(emit_compare_wide(as, P1, SASS_GT, 4, b.value, 2),
               "%sISETP.GT.U32.OR P5, PT, R4, %s, !PT; ISETP.GT.U32.OR.EX P1, PT, R5, %s, P2, P5", b.load_pair, b.text,
               b.high);
    else
        EXPECT(emit_compare_wide(as, P1, SASS_GT, 4, b.value, 2), "%s%s.OR P1, PT, R4, %s, P2", b.load_pair,
               sm < 120 ? "DSETP.GTU" : "ISETP.GT.U64", b.text);
}

static void operands(unsigned sm)
{
    struct operand vector = {sass_reg(6), "R6", "R7", "", ""},
                   uniform = {sass_reg(SASS_UR(60)), "UR60", "UR61", "", ""};
    struct operand constant = {sass_const(0x7f8), "c[0x0][0x7f8]", "c[0x0][0x7fc]", "", ""};
    if (sm >= 100) {
        uniform = (struct operand){sass_reg(SASS_UR(78)), "UR78", "UR79", "", ""};
        constant =
            (struct operand){constant.value, "R20", "R21", "LDC R20, c[0x0][0x7f8]; ", "LDC.64 R20, c[0x0][0x7f8]; "};
    }
    const struct operand all[] = {vector, uniform, constant, {sass_imm(0x12345), "0x12345", NULL, "", ""}};
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        arithmetic(all[i]);
        if (all[i].value.kind != SASS_OPERAND_IMMEDIATE)
            wide_arithmetic(sm, all[i]);
    }
    EXPECT(emit_move(as, 2, constant.value), "%s R2, c[0x0][0x7f8]", sm < 100 ? "MOV" : "LDC");
}

static void bits(void)
{
    EXPECT(emit_shift_left(as, 2, 3, 5), "SHF.L.U32 R2, R3, 0x5, RZ");
    EXPECT(emit_rotate(as, 2, 3, 6), "SHF.R.U32 R2, R3, 0x6, R3");
    EXPECT(emit_add_wide(as, 2, 4, 7), "IMAD.WIDE R2, R7, 0x1, R4");
    EXPECT(emit_sign_extend(as, 2, 3, 24), "SGXT R2, R3, 0x18");
    EXPECT(emit_pred_logic(as, P1, 0xe9, NOT_P2, 3, 4), "PLOP3.LUT P1, PT, !P2, P3, P4, 0xe9, 0x0");
    EXPECT(emit_pred_from_uniform(as, P1, NOT_P2), "PLOP3.LUT P1, PT, PT, PT, !UP2, 0x80, 0x0");
    EXPECT(emit_pack_predicates(as, 2), "P2R R2, PR, RZ, 0x7f");
    EXPECT(emit_unpack_predicates(as, 2, 0x7e), "R2P PR, R2, 0x7e");
    EXPECT(emit_active_lanes(as, 2), "VOTE.ANY R2, PT, PT");
}

static void moves(unsigned sm)
{
    const char *order = sm == 75 ? ".SYS" : "";
    EXPECT(emit_read_special(as, 2, SASS_SR_SHARED_WINDOW), "S2R R2, SR_SWINHI");
    EXPECT(emit_read_special(as, 2, SASS_SR_STACK_FLOOR), "S2R R2, SR_LMEMHIOFF");
    EXPECT(emit_load_constant(as, 2, 3, 0x7f8), "LDC R2, c[0x0][R3+0x7f8]");
    EXPECT(emit_move_uniform(as, SASS_UR(61), 9), "UMOV UR61, 0x9");
    EXPECT(emit_load_uniform_pair(as, SASS_UR(60), 0x7f8), "%s.64 UR60, c[0x0][0x7f8]", sm < 100 ? "ULDC" : "LDCU");
    EXPECT(emit_to_uniform(as, SASS_UR(61), 3), "R2UR UR61, R3");
    EXPECT(emit_move_parked(as, 2, true), "RPCMOV.32 R2, Rpc.LO");
    EXPECT(emit_move_parked(as, 2, false), "RPCMOV.32 Rpc.LO, R2");
    EXPECT(emit_load_local(as, 4, 1, SASS_SP, -8), "LDL R4, [R1+-0x8]");
    EXPECT(emit_load_local(as, 4, 4, SASS_SP, 16), "LDL.128 R4, [R1+0x10]");
    EXPECT(emit_store_local(as, 4, 2, SASS_SP, -8), "STL.64 [R1+-0x8], R4");
    EXPECT(emit_load_global(as, 4, 4, 2, 0x7ffff0), "LDG.E.EL.LTC%dB.128%s R4, [R2+0x7ffff0]",
           as->arch->family == SASS_TURING ? 128 : 256, order);
    EXPECT(emit_store_global(as, 4, 1, 2, -4), "STG.E%s [R2+-0x4], R4", order);
}

static void control(unsigned sm, sass_label label, uint32_t target)
{
    EXPECT(emit_jump(as, label), "BRA %#x", target);
    EXPECT(emit_jump_at(as, sass_here(as) + 64, label), "BRA %#x", target);
    EXPECT(emit_join_later(as, 15, label), "BSSY B15, %#x", target);
    EXPECT(emit_join(as, 15), "BSYNC B15");
    EXPECT(emit_take_barrier(as, 2, 15), "BMOV.32.CLEAR R2, B15");
    EXPECT(emit_restore_barrier(as, 15, 2), "BMOV.32 B15, R2");
    EXPECT(emit_call_absolute(as, 12), "CALL.ABS.NOINC R12");
    EXPECT(emit_return(as, 6, label), "RET.REL.NODEC R6 %#x", target);
    if (sm >= 90) {
        EXPECT(emit_branch_if_any(as, P1, NOT_P2, label), "@P1 BRA.U.ANY !P2, %#x", target);
        EXPECT(emit_address_of(as, 8, label), "LEPC R8, %#x", target);
        return;
    }
    EXPECT(emit_branch_if_any(as, NOT_P2, SASS_PT, label), "VOTE.ANY P5, !P2; @P5 BRA %#x", target);
    EXPECT(emit_branch_if_any(as, P1, NOT_P2, label),
           "PLOP3.LUT P5, PT, P1, !P2, PT, 0xc0, 0x0; VOTE.ANY P5, P5; @P5 BRA %#x", target);
    int distance = (int)(target - sass_here(as));
    EXPECT(emit_address_of(as, 8, label), "LEPC R8; IADD3 R8, R8, %s%#x, RZ", distance < 0 ? "-" : "", abs(distance));
}

int main(int argc, char **argv)
{
    static const uint32_t TARGETS[] = {0x10, 0x1234560};
    unsigned sm = argc == 3 ? strtoul(argv[1], NULL, 10) : 0;
    if (!sass_arch_find(sm))
        errx(2, "usage: encode SM FILE");
    sass_assembler_init(as, sass_arch_find(sm));
    as->spare_pair = SPARE_PAIR;
    as->spare_predicate = SPARE_PREDICATE;
    operands(sm);
    bits();
    moves(sm);
    for (size_t i = 0; i < COUNT_OF(TARGETS); i++) {
        sass_label label = sass_new_label(as);
        sass_bind_at(as, label, TARGETS[i]);
        control(sm, label, TARGETS[i]);
    }
    uint32_t count;
    AUTO_FREE sass_word *words = sass_assembler_finish(as, &count);
    write_file(argv[2], words, count * sizeof *words);
    sass_assembler_deinit(as);
    return 0;
}
