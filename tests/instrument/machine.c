#include "machine.h"

#include <math.h>
#include <string.h>

uint64_t read_span(const uint32_t *values, struct sass_span span)
{
    uint64_t value = 0;
    memcpy(&value, &values[span.first], (size_t)4 * span.count);
    return value;
}

uint64_t wrap_address(const struct sass_access *access, uint64_t address)
{
    return access->space == GMC_SPACE_GLOBAL || access->space == GMC_SPACE_GENERIC ? address : (uint32_t)address;
}

uint64_t effective_address(const struct sass_access *access, const uint32_t *values)
{
    uint64_t base = read_span(values, access->base) << access->scale;
    return wrap_address(access, base + read_span(values, access->uniform) + access->offset);
}

bool machine_holds(const struct machine *machine, unsigned predicate)
{
    return ((predicate & SASS_PT) == SASS_PT || machine->values[SASS_P(predicate)]) != (predicate >= SASS_NOT);
}

static bool field_holds(const struct machine *machine, const struct sass_insn *insn, struct sass_field field)
{
    return machine_holds(machine, sass_get(insn->word, field));
}

bool machine_branches(const struct machine *machine, const struct sass_insn *insn)
{
    return field_holds(machine, insn, SASS_GUARD) && field_holds(machine, insn, SASS_PRED_SRC);
}

static uint64_t read_source(const struct machine *machine, const struct sass_insn *insn, enum sass_source which,
                            unsigned words)
{
    struct sass_operand operand = sass_source(insn, which);
    uint64_t value = operand.value;
    if (operand.kind != SASS_OPERAND_IMMEDIATE)
        memcpy(&value,
               operand.kind == SASS_OPERAND_CONSTANT ? machine->bank + operand.value
                                                     : (const uint8_t *)&machine->values[operand.value],
               (size_t)4 * words);
    return value;
}

static uint32_t sum(const struct machine *machine, const struct sass_insn *insn)
{
    uint32_t total = 0;
    for (enum sass_source which = SASS_A; which <= SASS_C; which++)
        total += read_source(machine, insn, which, 1) * (sass_source(insn, which).negated ? -1 : 1);
    return total;
}

static uint32_t look_up(unsigned table, uint32_t a, uint32_t b, uint32_t c)
{
    uint32_t result = 0;
    for (unsigned row = 0; row < 8; row++)
        if (table >> row & 1)
            result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
}

#define ORDER(a, b) ((a) < (b) ? LESS : (a) == (b) ? EQUAL : GREATER)

static bool compare(const struct machine *machine, const struct sass_insn *insn)
{
    enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };
    bool doubles = insn->opcode == SASS_DSETP;
    unsigned words = doubles || sass_get(insn->word, SASS_WHOLE_PAIR) ? 2 : 1;
    union {
        uint64_t bits;
        double real;
    } a = {read_source(machine, insn, SASS_A, words)}, b = {read_source(machine, insn, SASS_B, words)};
    unsigned order = ORDER(a.bits, b.bits);
    if (doubles)
        order = isunordered(a.real, b.real) ? UNORDERED : ORDER(a.real, b.real);
    else if (sass_get(insn->word, SASS_SIGNED))
        order = words == 2 ? ORDER((int64_t)a.bits, (int64_t)b.bits) : ORDER((int32_t)a.bits, (int32_t)b.bits);
    bool holds = sass_get(insn->word, SASS_COMPARISON) & order;
    if (!doubles && sass_get(insn->word, SASS_COMPARE_EXTENDED) && order == EQUAL)
        holds = field_holds(machine, insn, SASS_PRED_SRC3);
    bool other = field_holds(machine, insn, SASS_PRED_SRC);
    return sass_get(insn->word, SASS_COMBINE) ? holds || other : holds && other;
}

/* Gives the value for the destination register or pair, and for the predicate. */
static bool compute(const struct machine *machine, const struct sass_insn *insn, uint64_t *value, bool *predicate)
{
    sass_word word = insn->word;
    uint32_t a = read_source(machine, insn, SASS_A, 1), b = read_source(machine, insn, SASS_B, 1);
    uint64_t c = read_source(machine, insn, SASS_C, insn->opcode == SASS_IMAD_WIDE ? 2 : 1), funnel = c << 32 | a;
    /* clang-format off */
    switch (insn->opcode) {
    case SASS_NOP:       break;
    case SASS_MOV:
    case SASS_UMOV:      *value = b; break;
    case SASS_R2UR:
    case SASS_R2UR_LATE: *value = a; break;
    case SASS_SEL:       *value = field_holds(machine, insn, SASS_PRED_SRC) ? a : b; break;
    case SASS_IADD3:     *value = sum(machine, insn); break;
    case SASS_SGXT:      *value = (int32_t)(a << (32 - b)) >> (32 - b); break;
    case SASS_SHF:       *value = sass_get(word, SASS_SHIFT_RIGHT) ? funnel >> b : funnel << b; break;
    case SASS_S2R:       *value = machine->special[sass_get(word, SASS_SPECIAL_REGISTER)]; break;
    case SASS_VOTE:      *predicate = field_holds(machine, insn, SASS_PRED_SRC); break;
    case SASS_ISETP:
    case SASS_DSETP:     *predicate = compare(machine, insn); break;
    /* clang-format on */
    case SASS_IMAD_WIDE:
        *value = c + (sass_get(word, SASS_SIGNED) ? (uint64_t)((int64_t)(int32_t)a * (int32_t)b) : (uint64_t)a * b);
        break;
    case SASS_LEA:
        *value = b + (funnel << sass_get(word, SASS_LEA_SHIFT) >> 32 * sass_get(word, SASS_HIGH_HALF));
        break;
    case SASS_LOP3:
        *value = look_up(sass_get(word, SASS_TRUTH_TABLE), a, b, c);
        *predicate = *value || field_holds(machine, insn, SASS_PRED_SRC);
        break;
    case SASS_PLOP3:
        *predicate = 1 & look_up(sass_get(word, SASS_PRED_TABLE_HIGH) << 3 | sass_get(word, SASS_PRED_TABLE_LOW),
                                 field_holds(machine, insn, SASS_PRED_SRC), field_holds(machine, insn, SASS_PRED_SRC2),
                                 field_holds(machine, insn, SASS_PRED_SRC3));
        break;
    default:
        return false;
    }
    return true;
}

static void move_data(struct machine *machine, const struct sass_insn *insn)
{
    static const struct gmc_cache_entry ZEROS;
    struct sass_accesses all = accesses_of(insn);
    const struct sass_access *access = all.items;
    uint64_t address = effective_address(access, machine->values);
    const void *from = address == machine->entry_address ? &machine->entry : &ZEROS;
    if (access->space == GMC_SPACE_CONSTANT)
        from = machine->bank + address % (sizeof machine->bank - access->size);
    if (access->space == GMC_SPACE_LOCAL && access->offset < 0) {
        uint32_t *slot = machine->below_stack + (GMC_STACK_RESERVE + access->offset) / 4;
        from = memcpy(slot, &machine->values[all.data[0].first], (size_t)4 * all.data[0].count);
    }
    memcpy(&machine->values[all.result.first], from, (size_t)4 * all.result.count);
}

bool machine_run(struct machine *machine, const struct sass_insn *insn)
{
    uint64_t value = 0;
    bool predicate = false;
    if (!field_holds(machine, insn, SASS_GUARD))
        return true;
    if (insn->memory) {
        move_data(machine, insn);
        return true;
    }
    if (!compute(machine, insn, &value, &predicate))
        return false;
    SASS_EACH_WRITE (span, insn)
        EACH_REGISTER(reg, *span)
    machine->values[reg] = reg >= SASS_P(0) ? predicate : value >> 32 * (reg - span->first);
    return true;
}
