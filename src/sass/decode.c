#include "base/memory.h"
#include "sass/access.h"
#include "sass/arch.h"

enum opcode_flag {
    PD = 1 << 0, /* the predicate fields of word.h that are in use */
    PD2 = 1 << 1,
    PS = 1 << 2,
    PS2 = 1 << 3,
    PS3 = 1 << 4,
    UNIFORM_DST = 1 << 5,
    UNIFORM_GUARD = 1 << 6,
    INEXACT = 1 << 7,
    MEMORY = 1 << 8,
    OUT_OF_SCOPE = 1 << 9,
    UNIFORM_SOURCES = 1 << 10, /* in fields of its own, so that it is taken to read them all */
};

enum families {
    TURING = 1 << SASS_TURING,
    AMPERE = 1 << SASS_AMPERE,
    B300 = 1 << SASS_BLACKWELL_ULTRA,
    B100 = 1 << SASS_BLACKWELL | B300,
    RTX = 1 << SASS_BLACKWELL_RTX,
    ALL = (1 << SASS_FAMILIES) - 1,
};

struct opcode_row {
    uint16_t opcode, flags;
    uint8_t families, unit, dst, sources[3];
};

static const struct opcode_row ROWS[] = {
#define VARIANT(name, families, unit, flags, dst, a, b, c) \
    {SASS_##name, flags, families, SASS_UNIT_##unit, dst, {a, b, c}},
#define OPCODE(name, code, ...) VARIANT(name, __VA_ARGS__)
#include "sass/opcodes.def"
#undef OPCODE
#undef VARIANT
};

static const struct opcode_row UNKNOWN_ROW = {
    SASS_UNKNOWN, PD | PD2 | PS | PS2 | PS3 | INEXACT, ALL, SASS_UNIT_VARIABLE, 8, {8, 8, 8}};

static const struct opcode_row *rows_by_code[SASS_FAMILIES][SASS_CODES];

__attribute__((constructor)) static void index_rows(void)
{
    enum { LAST_TEXTURE = 0x174, LAST_SURFACE = 0x1a0, SURFACE_QUERY = 0x1b3 };
    for (unsigned family = 0; family < SASS_FAMILIES; family++) {
        const struct opcode_row **rows = rows_by_code[family];
        for (const struct opcode_row *row = ROWS; row < ROWS + COUNT_OF(ROWS); row++)
            if (row->families >> family & 1)
                rows[row->opcode % SASS_CODES] = row;
        for (unsigned code = 0; code < SASS_CODES; code++)
            if (code > SASS_TEXTURE && code <= LAST_TEXTURE)
                rows[code] = rows[SASS_TEXTURE];
            else if ((code > SASS_SURFACE && code < SASS_SURFACE_STORE) || code == SURFACE_QUERY)
                rows[code] = rows[SASS_SURFACE];
            else if (code > SASS_SURFACE_STORE && code <= LAST_SURFACE)
                rows[code] = rows[SASS_SURFACE_STORE];
            else if (!rows[code])
                rows[code] = &UNKNOWN_ROW;
    }
}

/* Clips a span to its register file, leaving out the zero register or true predicate that ends the file. */
static struct sass_span clip(unsigned first, unsigned count)
{
    unsigned end = first < SASS_FIRST_UNIFORM     ? SASS_RZ
                   : first < SASS_FIRST_PREDICATE ? SASS_UR(SASS_URZ)
                                                  : first | SASS_PT;
    return (struct sass_span){first, first + count > end ? end - first : count};
}

static void add_read(struct sass_insn *insn, unsigned first, unsigned count)
{
    struct sass_span span = clip(first, count);
    if (!span.count)
        return;
    if (insn->read_count == SASS_MAX_READS) {
        insn->opcode = SASS_UNKNOWN;
        return;
    }
    insn->reads[insn->read_count++] = span;
}

static void add_write(struct sass_insn *insn, unsigned first, unsigned count)
{
    struct sass_span span = clip(first, count);
    if (span.count)
        insn->writes[insn->write_count++] = span;
    if (insn->inexact)
        add_read(insn, first, count);
}

static unsigned register_at(const struct sass_insn *insn, struct sass_field field)
{
    return insn->unit == SASS_UNIT_UNIFORM ? sass_uniform_at(insn->arch, insn->word, field)
                                           : sass_get(insn->word, field);
}

static struct sass_operand register_operand(unsigned reg, bool negated)
{
    if (reg == SASS_RZ || reg == SASS_UR(SASS_URZ))
        return (struct sass_operand){.kind = SASS_OPERAND_IMMEDIATE};
    return (struct sass_operand){.kind = SASS_OPERAND_REGISTER, .negated = negated, .value = reg};
}

static struct sass_operand operand_at_32(const struct sass_insn *insn)
{
    sass_word word = insn->word;
    bool negated = sass_get(word, SASS_NEGATE_32);
    switch (sass_get(word, SASS_FORM)) {
    case SASS_B_REGISTER:
        return register_operand(register_at(insn, SASS_SRC_32), negated);
    case SASS_B_UNIFORM:
    case SASS_C_UNIFORM:
        return register_operand(sass_uniform_at(insn->arch, word, SASS_SRC_32), negated);
    case SASS_B_CONSTANT:
    case SASS_C_CONSTANT:
        return (struct sass_operand){SASS_OPERAND_CONSTANT, negated, sass_get(word, SASS_CONSTANT_BANK),
                                     sass_get(word, SASS_CONSTANT_OFFSET)};
    default:
        return (struct sass_operand){.kind = SASS_OPERAND_IMMEDIATE, .value = sass_get(word, SASS_IMMEDIATE)};
    }
}

struct sass_operand sass_source(const struct sass_insn *insn, enum sass_source which)
{
    if (which == SASS_A)
        return register_operand(register_at(insn, SASS_SRC_A), sass_get(insn->word, SASS_NEGATE_A));
    unsigned form = sass_get(insn->word, SASS_FORM);
    bool c_at_32 = form == SASS_C_IMMEDIATE || form == SASS_C_CONSTANT || form == SASS_C_UNIFORM;

    if (which == SASS_B ? !c_at_32 || !insn->has_c : c_at_32)
        return operand_at_32(insn);
    return register_operand(register_at(insn, SASS_SRC_64), sass_get(insn->word, SASS_NEGATE_64));
}

static void add_control_operands(struct sass_insn *insn)
{
    sass_word word = insn->word;
    unsigned form = sass_get(word, SASS_FORM), at_24 = sass_get(word, SASS_SRC_A);
    bool has_uniform = sass_get(word, SASS_HAS_UNIFORM);
    unsigned reg = has_uniform ? sass_uniform_at(insn->arch, word, SASS_SRC_A) : at_24;
    switch (insn->opcode) {
    case SASS_WARPSYNC:
        add_read(insn, insn->arch->traits->hopper_flow ? at_24 : sass_get(word, SASS_SRC_32), form == SASS_B_REGISTER);
        break;
    case SASS_BRA:
        add_read(insn, form == SASS_C_IMMEDIATE ? SASS_UP(at_24) : reg, has_uniform);
        break;
    case SASS_CALL_ABS:
    case SASS_CALL_REL:
        add_read(insn, reg, form == SASS_B_REGISTER ? 2 : 0);
        break;
    case SASS_BRXU:
    case SASS_RET:
        add_read(insn, reg, 2);
        break;
    default:
        break;
    }
}

static void add_predicates(struct sass_insn *insn, unsigned flags)
{
    sass_word word = insn->word;
    unsigned file = insn->uniform_guard ? SASS_FIRST_UNIFORM_PREDICATE : SASS_FIRST_PREDICATE;
    unsigned written = insn->opcode == SASS_VOTEU ? SASS_FIRST_UNIFORM_PREDICATE : file;
    bool uniform_third =
        insn->opcode >= SASS_PLOP3 && insn->opcode <= SASS_PLOP3_1 && sass_get(word, SASS_PRED_SRC3_UNIFORM);
    if (flags & PD)
        add_write(insn, written + sass_get(word, SASS_PRED_DST), 1);
    if (flags & PD2)
        add_write(insn, written + sass_get(word, SASS_PRED_DST2), 1);
    if (flags & PS)
        add_read(insn, file + (sass_get(word, SASS_PRED_SRC) & SASS_PT), 1);
    if (flags & PS2)
        add_read(insn, file + (sass_get(word, SASS_PRED_SRC2) & SASS_PT), 1);
    if (flags & PS3)
        add_read(insn,
                 (uniform_third ? SASS_FIRST_UNIFORM_PREDICATE : file) + (sass_get(word, SASS_PRED_SRC3) & SASS_PT), 1);
}

static void add_memory_operands(struct sass_insn *insn)
{
    struct sass_accesses all;
    sass_decode_accesses(insn, &all);
    for (const struct sass_access *access = all.items; access < all.items + all.count; access++) {
        add_read(insn, access->base.first, access->base.count);
        add_read(insn, access->uniform.first, access->uniform.count);
        if (insn->opcode != SASS_LDGSTS)
            add_read(insn, SASS_P(access->condition), 1);
    }
    add_read(insn, all.data[0].first, all.data[0].count);
    add_read(insn, all.data[1].first, all.data[1].count);
    add_read(insn, all.descriptor.first, all.descriptor.count);
    add_write(insn, all.result.first, all.result.count);
    add_write(insn, all.second_result.first, all.second_result.count);
    if (insn->opcode == SASS_ATOMS_CAS && !all.result.count && sass_get(insn->word, SASS_FORM) == SASS_C_IMMEDIATE)
        add_write(insn, SASS_P(sass_get(insn->word, SASS_PRED_DST)), 1);
    if (insn->opcode == SASS_SYNCS && sass_get(insn->word, SASS_FORM) != SASS_B_IMMEDIATE)
        add_write(insn, SASS_P(sass_get(insn->word, SASS_PRED_DST)), 1);
}

/* P2R, R2P and their uniform twins move the predicates that a mask selects. */
static void add_predicate_mask(struct sass_insn *insn, unsigned file, bool writes)
{
    bool known = sass_get(insn->word, SASS_FORM) == SASS_B_IMMEDIATE;
    if (!writes || !known) {
        insn->inexact = writes;
        (writes ? add_write : add_read)(insn, file, SASS_PREDICATES);
        return;
    }
    for (unsigned i = 0; i < SASS_PREDICATES; i++)
        if (sass_get(insn->word, SASS_IMMEDIATE) >> i & 1)
            add_write(insn, file + i, 1);
}

static unsigned warpgroup_columns(const struct sass_insn *insn)
{
    unsigned field = sass_get(insn->word, SASS_GMMA_COLUMNS);
    if (insn->opcode == SASS_HGMMA || insn->opcode == SASS_QGMMA)
        return 8 * (field % 32 + 1);
    /* Integer forms go by eights up to 32, and then by sixteens. */
    unsigned step = insn->opcode == SASS_IGMMA ? (field + 2) / 3 : field;
    return step < 4 ? 8 * (step + 1) : 16 * (step - 1);
}

static void add_warpgroup_operands(struct sass_insn *insn)
{
    unsigned accumulators = warpgroup_columns(insn) / 2;
    if (insn->opcode == SASS_HGMMA && !sass_get(insn->word, SASS_GMMA_FLOAT_RESULT))
        accumulators /= 2;
    add_write(insn, sass_get(insn->word, SASS_DST), accumulators);
    add_read(insn, sass_get(insn->word, SASS_SRC_64), accumulators);
    if (sass_get(insn->word, SASS_FORM) == SASS_B_UNIFORM)
        add_read(insn, sass_get(insn->word, SASS_SRC_A), 4);
    add_read(insn, sass_get(insn->word, SASS_OFFSET) & SASS_RZ, sass_get(insn->word, SASS_SIGNED));
}

static void add_matrix_operands(struct sass_insn *insn, struct opcode_row *row)
{
    sass_word word = insn->word;
    bool scales = sass_get(word, SASS_FORM) == SASS_C_IMMEDIATE;
    add_read(insn, sass_get(word, SASS_OFFSET) & SASS_RZ, 1 + scales); /* or the metadata of a sparse form */
    if (insn->arch->family != SASS_TURING)
        add_read(insn, SASS_UP(~sass_get(word, SASS_PRED_SRC)), 1); /* stored inverted */
    if (!scales)
        return;
    /* Despite its form, it has no immediate. */
    add_read(insn, sass_get(word, SASS_SCALE_B), 1);
    add_read(insn, sass_get(word, SASS_SRC_32), row->sources[SASS_B]);
}

static unsigned tensor_memory_registers(sass_word word)
{
    static const uint8_t BY_SHAPE[] = {2, 4, 1, 1};
    return BY_SHAPE[sass_get(word, SASS_TENSOR_MEMORY_SHAPE)] << sass_get(word, SASS_TENSOR_MEMORY_COUNT);
}

static void narrow_paired_floats(const struct sass_insn *insn, struct opcode_row *row)
{
    sass_word word = insn->word;
    row->sources[SASS_A] -= sass_get(word, SASS_SINGLE_A);
    row->sources[SASS_B] -= sass_get(word, insn->opcode == SASS_FADD2 ? SASS_SINGLE_ADDEND : SASS_SINGLE_FACTOR);
    row->sources[SASS_C] -= insn->opcode == SASS_FFMA2 && sass_get(word, SASS_SINGLE_ADDEND);
}

/* Consumer Blackwell has 64-bit forms of some integer instructions. */
static void widen(struct sass_insn *insn, struct opcode_row *row)
{
    sass_word word = insn->word;
    unsigned form = sass_get(word, SASS_FORM);
    bool wide = false;
    switch (insn->opcode) {
    case SASS_IADD:
        wide = sass_get(word, SASS_SIGNED);
        break;
    case SASS_IMNMX:
    case SASS_UIMNMX:
        wide = sass_get(word, SASS_WITH_CARRY);
        break;
    case SASS_MOV:
    case SASS_UMOV:
        wide = form == SASS_C_IMMEDIATE || (form != SASS_B_IMMEDIATE && sass_get(word, SASS_WHOLE_PAIR));
        break;
    case SASS_ISETP:
    case SASS_UISETP:
        wide = sass_get(word, SASS_WHOLE_PAIR);
        break;
    case SASS_SEL:
        wide = form == SASS_C_IMMEDIATE || form == SASS_C_CONSTANT || form == SASS_C_UNIFORM;
        add_read(insn, sass_get(word, SASS_SRC_32), form == SASS_C_CONSTANT ? 2 : 0);
        break;
    case SASS_USEL:
        wide = form == SASS_C_IMMEDIATE || form == SASS_B_UNIFORM;
        break;
    default:
        break;
    }
    row->dst <<= wide;
    row->sources[SASS_A] <<= wide;
    row->sources[SASS_B] <<= wide;
}

/* Handles what a row of the table cannot say: widths that depend on modifiers, and operands in unusual places. */
static void refine(struct sass_insn *insn, struct opcode_row *row)
{
    sass_word word = insn->word;
    unsigned form = sass_get(word, SASS_FORM);
    unsigned at_24 = sass_get(word, SASS_SRC_A), at_32 = sass_get(word, SASS_SRC_32);
    unsigned at_64 = sass_get(word, SASS_SRC_64);
    switch (insn->opcode) {
    case SASS_P2R:
    case SASS_R2P:
        add_predicate_mask(insn, SASS_FIRST_PREDICATE, insn->opcode == SASS_R2P);
        break;
    case SASS_UP2UR:
    case SASS_UR2UP:
        add_predicate_mask(insn, SASS_FIRST_UNIFORM_PREDICATE, insn->opcode == SASS_UR2UP);
        break;
    case SASS_CS2R:
    case SASS_CS2UR:
        row->dst += sass_get(word, SASS_HIGH_HALF);
        break;
    case SASS_F2F_64:
    case SASS_F2I_64:
    case SASS_I2F_64:
    case SASS_FRND_64:
        row->dst = sass_get(word, SASS_CONVERT_DST_SIZE) == 3 ? 2 : 1;
        row->sources[SASS_B] = sass_get(word, SASS_CONVERT_SRC_SIZE) == 3 ? 2 : 1;
        break;
    case SASS_MATCH:
        row->sources[SASS_A] += sass_get(word, SASS_SIGNED);
        break;
    case SASS_SHFL:
        add_read(insn, at_32, form == SASS_B_REGISTER || form == SASS_C_IMMEDIATE);
        add_read(insn, at_64, form == SASS_B_REGISTER || form == SASS_B_IMMEDIATE);
        break;
    case SASS_BAR:
        add_read(insn, at_32, form != SASS_B_CONSTANT);
        row->flags |= sass_get(word, SASS_BARRIER_REDUCES) ? PS : 0;
        break;
    case SASS_HFMA2:
    case SASS_HFMA2_MMA:
        row->flags |= sass_get(word, SASS_HALF_RELU) ? PS : 0;
        break;
    case SASS_FFMA2:
    case SASS_FMUL2:
    case SASS_FADD2:
        narrow_paired_floats(insn, row);
        break;
    case SASS_HMMA:
    case SASS_IMMA:
    case SASS_QMMA:
    case SASS_OMMA:
        add_matrix_operands(insn, row);
        break;
    case SASS_QSPC:
        add_read(insn, sass_uniform_at(insn->arch, word, SASS_SRC_32), sass_get(word, SASS_HAS_UNIFORM) ? 2 : 0);
        break;
    case SASS_LDTM:
        add_write(insn, sass_get(word, SASS_DST), tensor_memory_registers(word));
        break;
    case SASS_STTM:
        add_read(insn, at_32, tensor_memory_registers(word));
        break;
    case SASS_CCTL:
    case SASS_CCTLL:
        insn->out_of_scope = at_24 != SASS_RZ;
        break;
    case SASS_TEXTURE:
    case SASS_SURFACE:
    case SASS_SURFACE_STORE:
        add_read(insn, at_32, 4);
        (insn->opcode == SASS_TEXTURE ? add_write : add_read)(insn, at_64, 2);
        break;
    case SASS_HGMMA:
    case SASS_IGMMA:
    case SASS_BGMMA:
    case SASS_QGMMA:
        add_warpgroup_operands(insn);
        break;
    default:
        break;
    }
}

void sass_decode(const struct sass_arch *arch, sass_word word, struct sass_insn *ret)
{
    struct opcode_row row = *rows_by_code[arch->family][sass_get(word, SASS_OPCODE)];
    ret->word = word;
    ret->arch = arch;
    ret->has_c = row.sources[SASS_C];
    ret->opcode = row.opcode;
    ret->unit = row.unit;
    ret->read_count = ret->write_count = 0;
    ret->uniform_guard = row.unit == SASS_UNIT_UNIFORM || row.flags & UNIFORM_GUARD;
    ret->inexact = row.flags & INEXACT;
    ret->added_barrier = false;
    ret->memory = row.flags & MEMORY;
    ret->out_of_scope = row.flags & OUT_OF_SCOPE;

    unsigned guard = sass_get(word, SASS_GUARD);
    add_read(ret, ret->uniform_guard ? SASS_UP(guard) : SASS_P(guard), 1);
    refine(ret, &row);
    if (row.unit == SASS_UNIT_CONTROL)
        add_control_operands(ret);
    if (arch->family == SASS_BLACKWELL_RTX)
        widen(ret, &row);
    if (ret->memory)
        add_memory_operands(ret);
    if (row.dst)
        add_write(ret, row.flags & UNIFORM_DST ? sass_uniform_at(arch, word, SASS_DST) : register_at(ret, SASS_DST),
                  row.dst);
    for (enum sass_source which = SASS_A; which <= SASS_C; which++) {
        if (!row.sources[which])
            continue;
        struct sass_operand operand = sass_source(ret, which);
        if (operand.kind == SASS_OPERAND_REGISTER)
            add_read(ret, operand.value, row.sources[which]);
    }
    add_predicates(ret, row.flags);
    if (row.flags & UNIFORM_SOURCES) {
        add_read(ret, SASS_UR(0), SASS_URZ);
        add_read(ret, SASS_UP(0), SASS_PREDICATES);
    }
}

bool sass_reads(const struct sass_insn *insn, struct sass_span span)
{
    SASS_EACH_READ (read, insn)
        if (span.count && sass_spans_overlap(*read, span))
            return true;
    return false;
}

bool sass_writes(const struct sass_insn *insn, struct sass_span span)
{
    SASS_EACH_WRITE (written, insn)
        if (span.count && sass_spans_overlap(*written, span))
            return true;
    return false;
}
