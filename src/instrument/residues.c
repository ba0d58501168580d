#include "instrument/residues.h"

#include <string.h>

enum {
    BITS = 5, /* enough for the widest access */
    UNREACHED = 7,
    MAX_WORDS = 255,
    RANK_OVER_OFFSET = 0x654, /* selects three low bytes of C, and one of A */
    CELLS = SASS_FIRST_PREDICATE,
};

static const struct residue NOTHING = {0}, STACK_POINTER = {.bits = 3};

struct state {
    struct residue of[CELLS];
};

/* A walk through one block. */
struct walk {
    const struct function *f;

    struct state now;
    /* What a guarded instruction wrote holds for a later one with the same guard, while that predicate stands. */
    struct guarded {
        struct residue residue;
        uint8_t guard;
        uint32_t stamp;
    } guarded[CELLS];
    uint32_t predicate_stamps[SASS_REGISTERS - CELLS], block_stamp, stamp;
};

static unsigned least(unsigned a, unsigned b)
{
    return a < b ? a : b;
}

static struct residue known(unsigned bits, unsigned value, unsigned word)
{
    bits = least(bits, BITS);
    return (struct residue){bits, value & ((1U << bits) - 1), bits ? word : 0};
}

static struct residue without_word(struct residue a)
{
    return a.word ? NOTHING : a;
}

static unsigned trailing_zeros(struct residue a)
{
    return a.word ? 0 : __builtin_ctz(a.value | 1U << a.bits);
}

static struct residue either(struct residue a, struct residue b)
{
    if (a.bits == UNREACHED || a.word != b.word)
        return a.bits == UNREACHED ? b : NOTHING;
    return known(__builtin_ctz((a.value ^ b.value) | 1U << least(a.bits, b.bits)), a.value, a.word);
}

static struct residue sum(struct residue a, struct residue b)
{
    return a.word && b.word ? NOTHING : known(least(a.bits, b.bits), a.value + b.value, a.word | b.word);
}

static struct residue product(struct residue a, struct residue b)
{
    if (!b.word && b.value == 1 && a.word)
        return known(least(a.bits, b.bits), a.value, a.word);
    a = without_word(a);
    b = without_word(b);
    return known(least(a.bits + trailing_zeros(b), b.bits + trailing_zeros(a)), a.value * b.value, 0);
}

static struct residue shifted(struct residue a, unsigned shift)
{
    return product(a, known(BITS, shift < BITS ? 1U << shift : 0, 0));
}

static struct residue logic(unsigned table, const struct residue sources[3])
{
    unsigned may_be[2] = {0};
    for (unsigned row = 0; row < 8; row++) {
        unsigned possible = UINT32_MAX;
        for (unsigned i = 0; i < 3; i++) {
            struct residue source = without_word(sources[i]);
            possible &= (row >> (2 - i) & 1 ? source.value : ~(unsigned)source.value) | UINT32_MAX << source.bits;
        }
        may_be[table >> row & 1] |= possible;
    }
    return known(__builtin_ctz((may_be[0] & may_be[1]) | 1U << BITS), may_be[1], 0);
}

static unsigned guard_of(const struct sass_insn *insn)
{
    return sass_get(insn->word, SASS_GUARD) | insn->uniform_guard << 4;
}

static struct residue of_register(const struct walk *walk, const struct sass_insn *reader, unsigned reg)
{
    if (reg == SASS_SP)
        return STACK_POINTER;
    const struct guarded *guarded = &walk->guarded[reg];
    unsigned predicate = (guarded->guard & SASS_PT) + (reader->uniform_guard ? SASS_UP(0) - SASS_P(0) : 0);
    bool holds = guarded->guard == guard_of(reader) && guarded->stamp > walk->block_stamp &&
                 guarded->stamp > walk->predicate_stamps[predicate];
    return holds ? guarded->residue : walk->now.of[reg];
}

static struct residue of_constant(const struct function *f, unsigned bank, uint32_t offset)
{
    uint32_t at = offset - f->source->param_base;
    return bank || at >= f->source->param_size || at % 8 || at / 8 >= MAX_WORDS ? NOTHING : known(BITS, 0, 1 + at / 8);
}

static struct residue source(const struct walk *walk, const struct sass_insn *insn, enum sass_source which)
{
    struct sass_operand operand = sass_source(insn, which);
    if (operand.kind == SASS_OPERAND_IMMEDIATE)
        return known(BITS, operand.value, 0);
    return operand.kind == SASS_OPERAND_REGISTER ? of_register(walk, insn, operand.value)
                                                 : of_constant(walk->f, operand.bank, operand.value);
}

/* A source that may be negated, which keeps its trailing zeros. */
static struct residue term(const struct walk *walk, const struct sass_insn *insn, enum sass_source which)
{
    struct residue value = source(walk, insn, which);
    return sass_source(insn, which).negated ? known(trailing_zeros(value), 0, 0) : value;
}

static bool is_immediate(const struct sass_insn *insn, enum sass_source which)
{
    return sass_source(insn, which).kind == SASS_OPERAND_IMMEDIATE;
}

static struct residue of_arithmetic(const struct walk *walk, const struct sass_insn *insn)
{
    struct residue a = term(walk, insn, SASS_A), b = term(walk, insn, SASS_B);
    if (sass_get(insn->word, SASS_WITH_CARRY))
        return NOTHING;
    switch (insn->opcode) {
    case SASS_IADD3:
    case SASS_UIADD3:
    case SASS_UIADD3_64:
        return sum(sum(a, b), term(walk, insn, SASS_C));
    case SASS_LEA:
    case SASS_ULEA:
        return sass_get(insn->word, SASS_HIGH_HALF) ? NOTHING
                                                    : sum(shifted(a, sass_get(insn->word, SASS_LEA_SHIFT)), b);
    case SASS_IADD:
    case SASS_VIADD:
        return sass_get(insn->word, SASS_SATURATION) ? NOTHING : sum(a, b);
    default:
        return sum(product(a, b), term(walk, insn, SASS_C));
    }
}

static struct residue of_shift(const struct walk *walk, const struct sass_insn *insn)
{
    struct residue a = source(walk, insn, SASS_A);
    if (sass_get(insn->word, SASS_SHIFT_RIGHT) || sass_get(insn->word, SASS_HIGH_HALF))
        return NOTHING;
    uint32_t shift = sass_source(insn, SASS_B).value;
    return is_immediate(insn, SASS_B) && shift < 32 ? shifted(a, shift) : known(trailing_zeros(a), 0, 0);
}

static struct residue of_constant_load(const struct walk *walk, const struct sass_insn *insn)
{
    struct sass_accesses all;
    sass_decode_accesses(insn, &all);
    const struct sass_access *access = all.items;
    return all.count || all.unsupported || access->space != GMC_SPACE_CONSTANT || access->size < 4
               ? NOTHING
               : of_constant(walk->f, access->bank, access->offset);
}

/* Of the first register that an instruction writes. */
static struct residue of_result(const struct walk *walk, const struct sass_insn *insn)
{
    switch (insn->opcode) {
    case SASS_MOV:
    case SASS_UMOV:
        return sass_get(insn->word, SASS_FORM) == SASS_C_IMMEDIATE ? NOTHING : source(walk, insn, SASS_B);
    case SASS_R2UR:
    case SASS_R2UR_LATE:
        return source(walk, insn, SASS_A);
    case SASS_SEL:
    case SASS_USEL:
        return either(source(walk, insn, SASS_A), source(walk, insn, SASS_B));
    case SASS_HFMA2:
    case SASS_HFMA2_MMA: /* 0 * 0 + C is one of the compiler's ways to move an immediate */
        return is_immediate(insn, SASS_A) && is_immediate(insn, SASS_B) &&
                       sass_get(insn->word, SASS_FORM) == SASS_C_IMMEDIATE
                   ? source(walk, insn, SASS_C)
                   : NOTHING;
    case SASS_LOP3:
    case SASS_ULOP3:
        return logic(
            sass_get(insn->word, SASS_TRUTH_TABLE),
            (struct residue[]){source(walk, insn, SASS_A), source(walk, insn, SASS_B), source(walk, insn, SASS_C)});
    case SASS_PRMT:
    case SASS_UPRMT:
        return is_immediate(insn, SASS_B) && sass_source(insn, SASS_B).value == RANK_OVER_OFFSET &&
                       !sass_get(insn->word, SASS_PERMUTE_MODE)
                   ? source(walk, insn, SASS_C)
                   : NOTHING;
    case SASS_SHF:
    case SASS_USHF:
        return of_shift(walk, insn);
    case SASS_LDC:
    case SASS_ULDC:
    case SASS_LDCU:
        return of_constant_load(walk, insn);
    case SASS_IADD:
    case SASS_VIADD:
    case SASS_IADD3:
    case SASS_UIADD3:
    case SASS_UIADD3_64:
    case SASS_LEA:
    case SASS_ULEA:
    case SASS_IMAD:
    case SASS_UIMAD:
    case SASS_IMAD_WIDE:
    case SASS_UIMAD_WIDE:
        return of_arithmetic(walk, insn);
    default:
        return NOTHING;
    }
}

static void forget(struct walk *walk)
{
    walk->now = (struct state){0};
    walk->block_stamp = walk->stamp;
}

static void step(struct walk *walk, uint32_t index)
{
    const struct sass_insn *insn = &walk->f->graph.insns[index];
    struct residue result = function_reloc_at(walk->f, index) || insn->inexact ? NOTHING : of_result(walk, insn);
    walk->stamp++;
    if (insn->opcode == SASS_UNKNOWN)
        forget(walk);
    SASS_EACH_WRITE (span, insn)
        for (unsigned reg = span->first; reg < span->first + span->count; reg++) {
            if (reg >= CELLS) {
                walk->predicate_stamps[reg - CELLS] = walk->stamp;
                continue;
            }
            walk->now.of[reg] = sass_is_guarded(insn) ? either(walk->now.of[reg], result) : result;
            walk->guarded[reg] = (struct guarded){result, guard_of(insn), walk->stamp};
            result = NOTHING;
        }
}

static struct residue of_address(const struct walk *walk, const struct site *site)
{
    const struct sass_insn *insn = &walk->f->graph.insns[site->index];
    struct sass_span base = site->access.base, uniform = site->access.uniform;
    struct residue zero = known(BITS, 0, 0);
    return sum(base.count ? shifted(of_register(walk, insn, base.first), site->access.scale) : zero,
               uniform.count ? of_register(walk, insn, uniform.first) : zero);
}

static bool flow_into(const struct state *from, struct state *into, bool merges)
{
    struct state before = *into;
    if (!merges)
        *into = *from;
    for (unsigned reg = 0; merges && reg < CELLS; reg++)
        if (memcmp(&into->of[reg], &from->of[reg], sizeof *into->of) != 0)
            into->of[reg] = either(into->of[reg], from->of[reg]);
    return memcmp(&before, into, sizeof before) != 0;
}

/* The last walk through a block starts from its final state, so the sites are left with what holds on every path. */
static void propagate(struct walk *walk, struct state *at_entry, uint32_t b, bool *stale)
{
    const struct sass_graph *graph = &walk->f->graph;
    const struct sass_block *block = &graph->blocks.items[b];
    walk->now = at_entry[b];
    walk->block_stamp = walk->stamp;
    for (uint32_t i = block->begin; i < block->end; i++) {
        EACH_SITE (site, walk->f, i, i + 1)
            site->residue = of_address(walk, site);
        step(walk, i);
    }
    SASS_EACH_SUCCESSOR (next, graph, block)
        stale[*next] |= flow_into(&walk->now, &at_entry[*next], !sass_graph_has_one_way_in(graph, *next));
    enum sass_flow flow = block->end ? sass_flow(&graph->insns[block->end - 1]) : SASS_FLOW_NEXT;
    if ((flow == SASS_FLOW_CALL_INDIRECT || flow == SASS_FLOW_CALL_EXTERNAL) && b + 1 < graph->code_blocks)
        stale[b + 1] |= flow_into(&(struct state){0}, &at_entry[b + 1], true);
}

void residues_find(struct function *f)
{
    size_t blocks = f->graph.blocks.count;
    AUTO_FREE struct state *at_entry = xcalloc(blocks, sizeof *at_entry);
    for (unsigned reg = 0; reg < CELLS; reg++)
        at_entry[blocks - 1].of[reg].bits = UNREACHED;
    for (size_t b = 1; b < blocks - 1; b++)
        at_entry[b] = at_entry[blocks - 1];

    struct walk walk = {.f = f};
    AUTO_FREE bool *stale = xcalloc(blocks, sizeof *stale);
    for (stale[0] = true; memchr(stale, true, blocks);)
        for (uint32_t b = 0; b < blocks; b++)
            if (stale[b]) {
                stale[b] = false;
                propagate(&walk, at_entry, b, stale);
            }
}
