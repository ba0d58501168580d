#include "instrument/origin.h"

#include <string.h>

enum {
    MAX_SPILL_SLOTS = 128,
    ADDRESS_BANK = 4,
    UNCONDITIONAL = 0xff,
    MAX_CELLS = SASS_FIRST_PREDICATE + MAX_SPILL_SLOTS
};

/* A state has a cell for each uniform register, each register of the function and each word of its frame. */
struct origins {
    const struct function *f;
    unsigned registers, cells;
    struct origin *at_entry;       /* a state for each block */
    struct sass_regset **clobbers; /* for each block that is called, once it is needed */
    struct origin now[MAX_CELLS];
    /* What a guarded instruction last wrote, for a reader with the same guard. */
    struct origin when_guarded[MAX_CELLS];
    uint8_t guards[MAX_CELLS];
};

static const struct origin NUMBER = {.kind = ORIGIN_NUMBER}, UNKNOWN = {.kind = ORIGIN_UNKNOWN};
static const struct origin DIFFERENCE = {.kind = ORIGIN_DIFFERENCE}, STACK = {.kind = ORIGIN_STACK};

static bool same(struct origin a, struct origin b)
{
    return !memcmp(&a, &b, sizeof a);
}

static bool is_number(struct origin origin)
{
    return origin.kind <= ORIGIN_IMMEDIATE;
}

static bool lists(struct origin origin, uint16_t value)
{
    for (unsigned i = 0; i < origin.count; i++)
        if (origin.values[i] == value)
            return true;
    return false;
}

static struct origin unite(struct origin a, struct origin b)
{
    for (unsigned i = 0; i < b.count; i++) {
        if (lists(a, b.values[i]))
            continue;
        if (a.count == COUNT_OF(a.values))
            return UNKNOWN;
        unsigned at = a.count++;
        for (; at && a.values[at - 1] > b.values[i]; at--)
            a.values[at] = a.values[at - 1];
        a.values[at] = b.values[i];
    }
    return a;
}

/* One value or the other. */
static struct origin either(struct origin a, struct origin b)
{
    if (same(a, b) || b.kind == ORIGIN_UNSET)
        return a;
    if (a.kind == ORIGIN_UNSET)
        return b;
    if (is_number(a) || is_number(b))
        return is_number(a) && is_number(b) ? NUMBER : is_number(a) ? b : a;
    if (a.kind != ORIGIN_PARAMS || b.kind != ORIGIN_PARAMS)
        return UNKNOWN;
    /* A loop that adds a stride lists more than it began with; two different pointers do not list each other. */
    struct origin both = unite(a, b);
    return same(both, a) || same(both, b) ? both : UNKNOWN;
}

static struct origin sum(struct origin a, struct origin b)
{
    if (is_number(a) || is_number(b))
        return is_number(a) && is_number(b) ? NUMBER : is_number(a) ? b : a;
    if (a.kind == ORIGIN_PARAMS && b.kind == ORIGIN_PARAMS)
        return unite(a, b);
    /* These are pointers for certain, so whatever is added to them is not. */
    if (a.kind >= ORIGIN_VARIABLE || b.kind >= ORIGIN_VARIABLE)
        return a.kind == ORIGIN_DIFFERENCE || b.kind == ORIGIN_DIFFERENCE ? UNKNOWN : a.kind > b.kind ? a : b;
    return UNKNOWN;
}

/* What is left of a value that is scaled, and so can only be an index. */
static struct origin as_index(struct origin a, struct origin b)
{
    return a.kind == ORIGIN_DIFFERENCE || b.kind == ORIGIN_DIFFERENCE ? DIFFERENCE : NUMBER;
}

static int cell_of(const struct origins *origins, unsigned reg)
{
    if (reg >= SASS_FIRST_UNIFORM)
        return reg < SASS_FIRST_PREDICATE ? (int)(reg - SASS_FIRST_UNIFORM) : -1;
    return reg < origins->registers ? (int)(SASS_URZ + 1 + reg) : -1;
}

static int spill_cell(const struct origins *origins, const struct sass_access *access, unsigned word)
{
    if (access->base.first != SASS_SP || access->uniform.count || access->offset < 0)
        return -1;
    unsigned cell = SASS_URZ + 1 + origins->registers + access->offset / 4 + word;
    return cell < origins->cells ? (int)cell : -1;
}

static unsigned guard_of(const struct sass_insn *insn)
{
    return sass_get(insn->word, SASS_GUARD) | insn->uniform_guard << 4;
}

static struct origin get(const struct origins *origins, const struct sass_insn *reader, int cell)
{
    if (cell < 0)
        return UNKNOWN;
    return origins->guards[cell] == guard_of(reader) ? origins->when_guarded[cell] : origins->now[cell];
}

static void put(struct origins *origins, const struct sass_insn *writer, int cell, struct origin value)
{
    if (cell < 0)
        return;
    bool guarded = sass_is_guarded(writer);
    if (!guarded)
        origins->now[cell] = value;
    else if (origins->guards[cell] == (guard_of(writer) ^ SASS_NOT))
        origins->now[cell] = either(origins->when_guarded[cell], value);
    else
        origins->now[cell] = either(origins->now[cell], value);
    origins->guards[cell] = guarded ? guard_of(writer) : UNCONDITIONAL;
    origins->when_guarded[cell] = value;
}

struct origin origins_of(const struct origins *origins, const struct sass_insn *reader, unsigned reg)
{
    return reg == SASS_SP ? STACK : get(origins, reader, cell_of(origins, reg));
}

static struct origin of_constant(const struct function *f, unsigned bank, uint32_t offset)
{
    if (bank == ADDRESS_BANK)
        return (struct origin){offset % 8 ? ORIGIN_VARIABLE : ORIGIN_SLOT, 1, {offset / 8 * 8}};
    if (bank)
        return UNKNOWN;
    if (offset == f->arch->local_window + 4U)
        return (struct origin){.kind = ORIGIN_LOCAL_WINDOW};
    uint32_t at = offset - f->arch->param_base;
    if (at >= f->source->param_size)
        return offset == f->arch->params_address + 4U ? UNKNOWN : NUMBER;
    return at % 8 == 4 ? (struct origin){ORIGIN_PARAMS, 1, {at - 4}} : NUMBER;
}

static struct origin source(const struct origins *origins, const struct sass_insn *insn, enum sass_source which,
                            unsigned word)
{
    struct sass_operand operand = sass_source(insn, which);
    if (operand.kind == SASS_OPERAND_REGISTER)
        return origins_of(origins, insn, operand.value + word);
    return operand.kind == SASS_OPERAND_CONSTANT ? of_constant(origins->f, operand.bank, operand.value + 4 * word)
                                                 : NUMBER;
}

/* Adds up the sources that `mask` selects. */
static struct origin signed_sum(const struct origins *origins, const struct sass_insn *insn, unsigned mask,
                                unsigned word)
{
    struct origin added = NUMBER, taken = NUMBER;
    for (enum sass_source which = SASS_A; which <= SASS_C; which++) {
        struct origin *side = sass_source(insn, which).negated ? &taken : &added;
        if (mask >> which & 1)
            *side = sum(*side, source(origins, insn, which, word));
    }
    if (is_number(taken) || added.kind >= ORIGIN_VARIABLE)
        return added;
    if (is_number(added))
        return as_index(taken, taken);
    /* The difference of loaded values is so often a length that it is taken for one. */
    return added.kind == ORIGIN_PARAMS && (word || sass_get(insn->word, SASS_WITH_CARRY)) ? DIFFERENCE : added;
}

static struct origin multiply_add(const struct origins *origins, const struct sass_insn *insn, unsigned word)
{
    enum { A_AND_C = 1 << SASS_A | 1 << SASS_C };
    struct sass_operand factor = sass_source(insn, SASS_B);
    if (!word && factor.kind == SASS_OPERAND_IMMEDIATE && factor.value == 1)
        return signed_sum(origins, insn, A_AND_C, 0);
    struct origin product = as_index(source(origins, insn, SASS_A, 0), source(origins, insn, SASS_B, 0));
    return sum(product, signed_sum(origins, insn, 1 << SASS_C, word));
}

static struct origin scaled_sources(const struct origins *origins, const struct sass_insn *insn)
{
    struct origin result = NUMBER;
    SASS_EACH_READ (span, insn)
        if (span->first < SASS_FIRST_PREDICATE)
            result = as_index(result, origins_of(origins, insn, span->first));
    return result;
}

/* The origin of one word of what an instruction computes. */
static struct origin result_of(const struct origins *origins, const struct sass_insn *insn, unsigned word)
{
    enum { ALL_SOURCES = 7 };
    switch (insn->opcode) {
    case SASS_MOV:
    case SASS_UMOV:
        if (sass_get(insn->word, SASS_FORM) == SASS_B_IMMEDIATE && sass_get(insn->word, SASS_IMMEDIATE) <= UINT16_MAX)
            return (struct origin){ORIGIN_IMMEDIATE, 1, {sass_get(insn->word, SASS_IMMEDIATE)}};
        return source(origins, insn, SASS_B, 0);
    case SASS_R2UR:
    case SASS_SHFL:
        return source(origins, insn, SASS_A, 0);
    case SASS_SEL:
    case SASS_USEL:
    case SASS_FSEL:
        return either(source(origins, insn, SASS_A, 0), source(origins, insn, SASS_B, 0));
    case SASS_IADD3:
    case SASS_UIADD3:
    case SASS_UIADD3_64:
        return signed_sum(origins, insn, ALL_SOURCES, word);
    case SASS_VIADD:
    case SASS_LOP3:
    case SASS_ULOP3:
        return sum(source(origins, insn, SASS_A, 0), source(origins, insn, SASS_B, 0));
    case SASS_LEA:
    case SASS_ULEA:
        return sum(as_index(source(origins, insn, SASS_A, 0), source(origins, insn, SASS_C, 0)),
                   source(origins, insn, SASS_B, 0));
    case SASS_IMAD:
    case SASS_UIMAD:
    case SASS_IMAD_WIDE:
    case SASS_UIMAD_WIDE:
        return multiply_add(origins, insn, word);
    case SASS_S2R:
    case SASS_S2UR:
        return sass_get(insn->word, SASS_SPECIAL_REGISTER) == SASS_SR_SHARED_WINDOW
                   ? (struct origin){.kind = ORIGIN_SHARED_WINDOW}
                   : NUMBER;
    case SASS_SHF:
    case SASS_USHF:
        return scaled_sources(origins, insn);
    default:
        return NUMBER;
    }
}

static struct origin loaded(const struct origins *origins, const struct sass_insn *insn,
                            const struct sass_accesses *all, unsigned word)
{
    const struct sass_access *access = all->items;
    if (access->space == GMC_SPACE_LOCAL)
        return get(origins, insn, spill_cell(origins, access, word));
    if (access->space != GMC_SPACE_CONSTANT)
        return UNKNOWN;
    struct origin index = {.kind = ORIGIN_IMMEDIATE};
    if (all->count)
        index = origins_of(origins, insn, access->base.count ? access->base.first : access->uniform.first);
    if (index.kind != ORIGIN_IMMEDIATE)
        return UNKNOWN;
    return of_constant(origins->f, access->bank, (uint16_t)(access->offset + index.values[0] + 4 * word));
}

void origins_step(struct origins *origins, const struct sass_insn *insn)
{
    struct origin results[4];
    if (insn->memory) {
        struct sass_accesses all;
        sass_decode_accesses(insn->word, &all);
        for (unsigned word = 0; insn->opcode == SASS_STL && word < all.data[0].count; word++)
            put(origins, insn, spill_cell(origins, all.items, word),
                origins_of(origins, insn, all.data[0].first + word));
        for (unsigned word = 0; word < all.result.count && word < COUNT_OF(results); word++)
            results[word] = loaded(origins, insn, &all, word);
    }
    /* Inexact instructions name registers that they leave alone, and compute no addresses. */
    if (insn->inexact)
        return;
    SASS_EACH_WRITE (span, insn) {
        if (span->first >= SASS_FIRST_PREDICATE || span->count > COUNT_OF(results))
            continue;
        for (unsigned word = 0; !insn->memory && word < span->count; word++)
            results[word] = result_of(origins, insn, word);
        for (unsigned word = 0; word < span->count; word++)
            put(origins, insn, cell_of(origins, span->first + word), results[word]);
    }
}

void origins_enter(struct origins *origins, uint32_t block)
{
    memcpy(origins->now, origins->at_entry + (size_t)block * origins->cells, origins->cells * sizeof *origins->now);
    memset(origins->guards, UNCONDITIONAL, origins->cells);
}

static bool flow_into(struct origins *origins, uint32_t block)
{
    bool changed = false;
    struct origin *state = origins->at_entry + (size_t)block * origins->cells;
    for (unsigned cell = 0; cell < origins->cells; cell++) {
        if (same(state[cell], origins->now[cell]))
            continue;
        struct origin merged = either(state[cell], origins->now[cell]);
        changed |= !same(merged, state[cell]);
        state[cell] = merged;
    }
    return changed;
}

/* What a callee writes: taken to be the code up to the next clone, or all the rest if it makes calls itself. */
static const struct sass_regset *clobbers_of(struct origins *origins, uint32_t callee)
{
    const struct sass_graph *graph = &origins->f->graph;
    if (origins->clobbers[callee])
        return origins->clobbers[callee];
    struct sass_regset *written = origins->clobbers[callee] = xcalloc(1, sizeof *written);
    uint32_t begin = graph->blocks.items[callee].begin, end = graph->insn_count;
    ARRAY_EACH (clone, origins->f->source->clones)
        if (clone->offset / SASS_WORD_BYTES > begin && clone->offset / SASS_WORD_BYTES < end)
            end = clone->offset / SASS_WORD_BYTES;
    for (uint32_t i = begin; i < end; i++) {
        SASS_EACH_WRITE (span, &graph->insns[i])
            sass_regset_add(written, *span);
        if (graph->insns[i].opcode == SASS_CALL_REL)
            end = graph->insn_count;
    }
    return written;
}

static void forget_clobbered(struct origins *origins, const struct sass_block *block, enum sass_flow flow)
{
    const struct sass_graph *graph = &origins->f->graph;
    struct sass_regset by_convention = {0};
    sass_regset_add(&by_convention, (struct sass_span){4, 12});
    const struct sass_regset *clobbered = &by_convention;
    if (flow == SASS_FLOW_CALL)
        clobbered = clobbers_of(origins, graph->edges.items[block->first_edge]);
    for (unsigned reg = 0; reg < SASS_FIRST_PREDICATE; reg++)
        if (sass_regset_has(clobbered, reg) && cell_of(origins, reg) >= 0)
            origins->now[cell_of(origins, reg)] = UNKNOWN;
}

/* A call is followed both into its callee and straight to its return point, so that callers do not mix. */
static void propagate(struct origins *origins, uint32_t b, bool *stale)
{
    const struct sass_graph *graph = &origins->f->graph;
    const struct sass_block *block = &graph->blocks.items[b];
    origins_enter(origins, b);
    for (uint32_t i = block->begin; i < block->end; i++)
        origins_step(origins, &graph->insns[i]);
    enum sass_flow flow = block->end ? sass_flow(&graph->insns[block->end - 1]) : SASS_FLOW_NEXT;
    SASS_EACH_SUCCESSOR (next, graph, block)
        if (flow != SASS_FLOW_CALL_EXTERNAL && (flow != SASS_FLOW_RETURN || *next < graph->code_blocks))
            stale[*next] |= flow_into(origins, *next);
    if (flow >= SASS_FLOW_CALL && flow <= SASS_FLOW_CALL_EXTERNAL && b + 1 < graph->code_blocks) {
        forget_clobbered(origins, block, flow);
        stale[b + 1] |= flow_into(origins, b + 1);
    }
}

struct origins *origins_create(const struct function *f)
{
    size_t blocks = f->graph.blocks.count;
    unsigned slots = f->source->frame_size / 4 < MAX_SPILL_SLOTS ? f->source->frame_size / 4 : MAX_SPILL_SLOTS;
    struct origins *origins = xcalloc(1, sizeof *origins);
    origins->f = f;
    origins->registers =
        f->resizes || !f->source->registers || f->source->registers > SASS_RZ ? SASS_RZ : f->source->registers;
    origins->cells = SASS_URZ + 1 + origins->registers + slots;
    origins->at_entry = xcalloc(blocks * origins->cells, sizeof *origins->at_entry);
    origins->clobbers = xcalloc(blocks, sizeof(struct sass_regset *));
    for (unsigned cell = 0; cell < origins->cells; cell++)
        origins->at_entry[cell] = f->source->is_kernel ? NUMBER : UNKNOWN;

    AUTO_FREE bool *stale = xcalloc(blocks, sizeof *stale);
    for (stale[0] = true; memchr(stale, true, blocks);)
        for (uint32_t b = 0; b < blocks; b++)
            if (stale[b]) {
                stale[b] = false;
                propagate(origins, b, stale);
            }
    return origins;
}

void origins_destroy(struct origins *origins)
{
    for (size_t b = 0; b < origins->f->graph.blocks.count; b++)
        free(origins->clobbers[b]);
    free(origins->clobbers);
    free(origins->at_entry);
    free(origins);
}
