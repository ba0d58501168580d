#include "instrument/origin.h"

#include <string.h>
#include <sys/param.h>

#include "image/cuda_elf.h"
#include "instrument/roots.h"

enum {
    MAX_SPILL_SLOTS = 128,
    ADDRESS_BANK = 4,
    UNCONDITIONAL = 0xff,
    NO_MIX = -2,
    MAX_CELLS = SASS_FIRST_PREDICATE + MAX_SPILL_SLOTS
};

/* A state has a cell for each uniform register, each register of the function and each word of its frame. */
struct origins {
    const struct function *f;
    struct root_table *roots;
    unsigned registers, cells;
    struct origin *at_entry;       /* a state for each block */
    struct sass_regset **clobbers; /* for each block that is called, once it is needed */
    struct origin now[MAX_CELLS];
    /* What a guarded instruction last wrote, for a reader with the same guard. */
    struct origin when_guarded[MAX_CELLS];
    uint8_t guards[MAX_CELLS];
    /* The last few exclusive-ors in this block. ptxas exchanges two registers by three of them. */
    struct mix {
        int cell;
        struct origin parts[2];
    } mixes[4];
    unsigned mix_count;
};

static const struct origin STACK = {.kind = ORIGIN_STACK}, ZERO = {.kind = ORIGIN_IMMEDIATE};
static const struct origin SHARED_START = {.kind = ORIGIN_SHARED_START};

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
    for (unsigned i = 0; i < MIN(origins->mix_count, COUNT_OF(origins->mixes)); i++)
        if (origins->mixes[i].cell == cell)
            origins->mixes[i].cell = NO_MIX;
    bool guarded = sass_is_guarded(writer);
    if (!guarded)
        origins->now[cell] = value;
    else if (origins->guards[cell] == (guard_of(writer) ^ SASS_NOT))
        origins->now[cell] = origin_either(origins->roots, origins->when_guarded[cell], value);
    else
        origins->now[cell] = origin_either(origins->roots, origins->now[cell], value);
    origins->guards[cell] = guarded ? guard_of(writer) : UNCONDITIONAL;
    origins->when_guarded[cell] = value;
}

struct origin origins_of(const struct origins *origins, const struct sass_insn *reader, unsigned reg)
{
    return reg == SASS_SP ? STACK : get(origins, reader, cell_of(origins, reg));
}

struct origin origins_of_address(const struct origins *origins, const struct sass_insn *reader,
                                 const struct sass_access *access)
{
    struct origin base = access->base.count == 2 ? origins_of(origins, reader, access->base.first + 1) : NUMBER;
    return access->uniform.count == 2
               ? origin_sum(origins->roots, base, origins_of(origins, reader, access->uniform.first + 1))
               : base;
}

unsigned origins_find_loaded(const struct origins *origins, const struct sass_insn *reader, struct origin origin)
{
    const struct origin low = {.kind = ORIGIN_LOADED_LOW, .value = origins_roots(origins, origin)->roots[0]};
    for (unsigned reg = 2; reg + 1 < origins->registers; reg += 2)
        if (origin_same(origins_of(origins, reader, reg), low) &&
            origin_same(origins_of(origins, reader, reg + 1), origin))
            return reg;
    return SASS_RZ;
}

const struct root_set *origins_roots(const struct origins *origins, struct origin origin)
{
    return &origins->roots->sets.items[origin.value];
}

static bool holds_high_word(uint32_t known, uint32_t offset)
{
    return known && offset == known + 4;
}

/* The high word of what a relocation gives. */
static struct origin of_symbol(const struct function *f, const struct cubin_reloc *reloc)
{
    bool is_global = reloc && reloc->variable >= 0 && reloc->variable <= UINT16_MAX &&
                     f->cubin->variables.items[reloc->variable].kind == CUBIN_VARIABLE_GLOBAL &&
                     !f->cubin->variables.items[reloc->variable].has_namesake;
    return is_global ? (struct origin){.kind = ORIGIN_VARIABLE, .value = reloc->variable} : UNKNOWN;
}

static struct origin of_low_word(const struct sass_arch *arch, uint32_t offset)
{
    if (offset == arch->local_window)
        return (struct origin){.kind = ORIGIN_LOCAL_START};
    if (offset == arch->constant_window)
        return (struct origin){.kind = ORIGIN_CONSTANT_START};
    return offset && offset == arch->shared_window ? SHARED_START : NUMBER;
}

static struct origin of_constant(const struct origins *origins, unsigned bank, uint32_t offset)
{
    const struct function *f = origins->f;
    if (bank == ADDRESS_BANK)
        return offset % 8 ? of_symbol(f, function_address_slot(f, offset / 8 * 8))
                          : (struct origin){.kind = ORIGIN_SLOT, .value = offset};
    if (offset % 8 != 4)
        return bank ? NUMBER : of_low_word(f->arch, offset);
    if (bank)
        return origin_of_root(origins->roots, root_of_load(offset));
    if (holds_high_word(f->arch->local_window, offset))
        return (struct origin){.kind = ORIGIN_LOCAL_WINDOW};
    if (holds_high_word(f->arch->shared_window, offset))
        return (struct origin){.kind = ORIGIN_SHARED_WINDOW};
    if (holds_high_word(f->arch->constant_window, offset))
        return (struct origin){.kind = ORIGIN_CONSTANT_WINDOW};
    if (holds_high_word(f->arch->params_address, offset) || holds_high_word(f->arch->bank_address, offset))
        return (struct origin){.kind = ORIGIN_PARAM_WINDOW};
    uint32_t at = offset - f->source->param_base;
    return at < f->source->param_size ? origin_of_root(origins->roots, at - 4) : NUMBER;
}

static struct origin source(const struct origins *origins, const struct sass_insn *insn, enum sass_source which,
                            unsigned word)
{
    struct sass_operand operand = sass_source(insn, which);
    if (operand.kind == SASS_OPERAND_REGISTER)
        return origins_of(origins, insn, operand.value + word);
    if (operand.kind == SASS_OPERAND_CONSTANT)
        return of_constant(origins, operand.bank, operand.value + 4 * word);
    return operand.value <= UINT16_MAX && !word ? (struct origin){.kind = ORIGIN_IMMEDIATE, .value = operand.value}
                                                : NUMBER;
}

static struct origin difference(const struct origins *origins, const struct sass_insn *insn, struct origin added,
                                struct origin taken, unsigned word)
{
    if (taken.kind >= ORIGIN_STACK)
        return NUMBER;
    if (origin_is_number(added) && (!origin_same(taken, ZERO) || sass_get(insn->word, SASS_WITH_CARRY)))
        added = NUMBER;
    if (added.kind == ORIGIN_STACK && !origin_same(taken, ZERO))
        return origin_sum(origins->roots, added, NUMBER);
    if (origin_is_number(taken) || added.kind >= ORIGIN_VARIABLE)
        return added;
    bool high_word = word || sass_get(insn->word, SASS_WITH_CARRY);
    if (origin_is_number(added) || !high_word)
        return origin_is_number(added) ? origin_as_index(taken, taken) : added;
    /* Take away all but one root, and that one may still be the pointer. */
    if (added.kind == ORIGIN_ROOTS && origins_roots(origins, added)->count > 1)
        return origin_sum(origins->roots, added, DIFFERENCE);
    return added.kind == ORIGIN_ROOTS ? DIFFERENCE : added;
}

/* Adds up the sources that `mask` selects. */
static struct origin signed_sum(const struct origins *origins, const struct sass_insn *insn, unsigned mask,
                                unsigned word)
{
    struct origin added = ZERO, taken = ZERO;
    bool has_added = false;
    for (enum sass_source which = SASS_A; which <= SASS_C; which++) {
        struct sass_operand operand = sass_source(insn, which);
        if (!(mask >> which & 1) || (operand.kind == SASS_OPERAND_IMMEDIATE && !operand.value))
            continue;
        struct origin term = source(origins, insn, which, word);
        if (operand.negated)
            taken = origin_sum(origins->roots, taken, term);
        else
            added = has_added ? origin_sum(origins->roots, added, term) : term;
        has_added |= !operand.negated;
    }
    return difference(origins, insn, added, taken, word);
}

static struct origin multiply_add(const struct origins *origins, const struct sass_insn *insn, unsigned word)
{
    enum { A_AND_C = 1 << SASS_A | 1 << SASS_C };
    struct sass_operand factor = sass_source(insn, SASS_B);
    if (!word && factor.kind == SASS_OPERAND_IMMEDIATE && factor.value == 1)
        return signed_sum(origins, insn, A_AND_C, 0);
    struct origin product = origin_as_index(source(origins, insn, SASS_A, 0), source(origins, insn, SASS_B, 0));
    return origin_sum(origins->roots, product, signed_sum(origins, insn, 1 << SASS_C, word));
}

static struct origin scaled_sources(const struct origins *origins, const struct sass_insn *insn)
{
    struct origin result = NUMBER;
    SASS_EACH_READ (span, insn)
        if (span->first < SASS_FIRST_PREDICATE)
            result = origin_as_index(result, origins_of(origins, insn, span->first));
    return result;
}

static bool depends_on(unsigned table, enum sass_source which)
{
    static const uint8_t ROWS_WITHOUT[] = {[SASS_A] = 0x0f, [SASS_B] = 0x33, [SASS_C] = 0x55};
    return (table ^ table >> (4 >> which)) & ROWS_WITHOUT[which];
}

/* A high word is the same after its pointer has been aligned, but two that are mixed in any other way may give either.
 * A low word may be anything, except where a debug build of CUDA 12.4 or earlier inserts the block's shifted rank into
 * a shared offset. */
static struct origin masked(const struct origins *origins, const struct sass_insn *insn)
{
    enum { A_WHERE_B_ELSE_C = 0xe2, ROWS_OF_AN_AND = 2 };
    unsigned table = sass_get(insn->word, SASS_TRUTH_TABLE), pointers = 0;
    if (table == A_WHERE_B_ELSE_C && source(origins, insn, SASS_A, 0).kind == ORIGIN_SHARED_START)
        return origin_sum(origins->roots, SHARED_START, source(origins, insn, SASS_C, 0));
    struct origin all = NUMBER;
    for (enum sass_source which = SASS_A; which <= SASS_C; which++) {
        struct origin term = depends_on(table, which) ? source(origins, insn, which, 0) : NUMBER;
        pointers += !origin_is_number(term);
        all = origin_sum(origins->roots, all, term);
    }
    if (all.kind >= ORIGIN_STACK)
        return UNKNOWN;
    return pointers > 1 && __builtin_popcount(table) > ROWS_OF_AN_AND ? origin_doubted(all) : all;
}

static bool is_exclusive_or(const struct sass_insn *insn)
{
    enum { A_XOR_B = 0x3c };
    return (insn->opcode == SASS_LOP3 || insn->opcode == SASS_ULOP3) && !sass_is_guarded(insn) &&
           sass_get(insn->word, SASS_TRUTH_TABLE) == A_XOR_B;
}

/* If one source is a mix and the other one of its parts, gives the other part.  */
static bool unmix(const struct origins *origins, const struct sass_insn *insn, struct origin *ret)
{
    for (unsigned i = 0; i < MIN(origins->mix_count, COUNT_OF(origins->mixes)) && is_exclusive_or(insn); i++)
        for (unsigned way = 0; way < 4; way++) {
            const struct mix *mix = &origins->mixes[i];
            struct sass_operand mixed = sass_source(insn, way & 1 ? SASS_A : SASS_B);
            struct origin other = source(origins, insn, way & 1 ? SASS_B : SASS_A, 0), left = mix->parts[way < 2];
            if (mixed.kind == SASS_OPERAND_REGISTER && cell_of(origins, mixed.value) == mix->cell &&
                origin_same(origin_as_high_word(other), mix->parts[way >= 2])) {
                *ret = left;
                return true;
            }
        }
    return false;
}

/* Another thread has the same parameters, but has loaded other pointers. */
static struct origin shuffled(const struct origins *origins, struct origin origin)
{
    const struct root_set *set = origin.kind == ORIGIN_ROOTS ? origins_roots(origins, origin) : NULL;
    bool loaded = set ? set->roots[set->count - 1] >= ROOT_LOADED : origin.kind == ORIGIN_LOADED_LOW;
    return loaded ? origin_doubted(origin) : origin;
}

/* The origin of one word of what an instruction computes. */
static struct origin result_of(const struct origins *origins, const struct sass_insn *insn, unsigned word)
{
    enum { ALL_SOURCES = 7 };
    const struct cubin_reloc *reloc = function_reloc_at(origins->f, insn - origins->f->graph.insns);
    if (reloc)
        return reloc->type == R_CUDA_ABS32_HI_32 || word ? of_symbol(origins->f, reloc) : NUMBER;
    switch (insn->opcode) {
    case SASS_MOV:
    case SASS_UMOV:
        if (sass_get(insn->word, SASS_FORM) == SASS_C_IMMEDIATE)
            return NUMBER;
        return source(origins, insn, SASS_B, word);
    case SASS_R2UR:
    case SASS_R2UR_LATE:
        return source(origins, insn, SASS_A, 0);
    case SASS_SHFL:
        return shuffled(origins, source(origins, insn, SASS_A, 0));
    case SASS_SEL:
    case SASS_USEL:
    case SASS_FSEL:
        return origin_either(origins->roots, source(origins, insn, SASS_A, word), source(origins, insn, SASS_B, word));
    case SASS_IADD3:
    case SASS_UIADD3:
    case SASS_UIADD3_64:
        return signed_sum(origins, insn, ALL_SOURCES, word);
    case SASS_IADD:
        return signed_sum(origins, insn, 1 << SASS_A | 1 << SASS_B, word);
    case SASS_VIADD:
    case SASS_UVIADD:
        return origin_sum(origins->roots, source(origins, insn, SASS_A, 0), source(origins, insn, SASS_B, 0));
    case SASS_LOP3:
    case SASS_ULOP3: {
        struct origin part;
        return unmix(origins, insn, &part) ? part : masked(origins, insn);
    }
    case SASS_LEA:
    case SASS_ULEA:
        if (source(origins, insn, SASS_A, 0).kind == ORIGIN_SHARED_START)
            return origin_sum(origins->roots, SHARED_START, source(origins, insn, SASS_B, 0));
        return origin_sum(origins->roots,
                          origin_as_index(source(origins, insn, SASS_A, 0), source(origins, insn, SASS_C, 0)),
                          source(origins, insn, SASS_B, 0));
    case SASS_IMAD:
    case SASS_UIMAD:
    case SASS_IMAD_WIDE:
    case SASS_UIMAD_WIDE:
        return multiply_add(origins, insn, word);
    case SASS_S2R:
    case SASS_S2UR:
        if (sass_get(insn->word, SASS_SPECIAL_REGISTER) == SASS_SR_CLUSTER_RANK)
            return SHARED_START; /* once it is shifted to the top byte */
        return sass_get(insn->word, SASS_SPECIAL_REGISTER) == SASS_SR_SHARED_WINDOW
                   ? (struct origin){.kind = ORIGIN_SHARED_WINDOW}
                   : NUMBER;
    case SASS_SHF:
        if (source(origins, insn, SASS_A, 0).kind == ORIGIN_SHARED_START &&
            sass_source(insn, SASS_B).kind == SASS_OPERAND_REGISTER)
            return SHARED_START;
        return scaled_sources(origins, insn);
    case SASS_USHF:
    case SASS_IMAD_HI:
        return scaled_sources(origins, insn);
    default:
        return NUMBER;
    }
}

static struct origin loaded(const struct origins *origins, const struct sass_insn *insn,
                            const struct sass_accesses *all, unsigned word)
{
    const struct sass_access *access = all->items;
    int cell = access->space == GMC_SPACE_LOCAL ? spill_cell(origins, access, word) : -1;
    if (cell >= 0)
        return get(origins, insn, cell);
    struct origin index = {.kind = access->space == GMC_SPACE_CONSTANT ? ORIGIN_IMMEDIATE : ORIGIN_NUMBER};
    if (all->count && access->space == GMC_SPACE_CONSTANT)
        index = origins_of(origins, insn, access->base.count ? access->base.first : access->uniform.first);
    if (index.kind == ORIGIN_IMMEDIATE)
        return of_constant(origins, access->bank, (uint16_t)(access->offset + index.value + 4 * word));
    /* Pointers are loaded whole, except from constant banks and spills. */
    bool halves = all->result.count == 1 && (access->space == GMC_SPACE_CONSTANT || access->space == GMC_SPACE_LOCAL);
    uint16_t root = root_of_load(insn - origins->f->graph.insns + word / 2);
    if (word % 2 || halves)
        return origin_of_root(origins->roots, root);
    return all->result.count > 1 ? (struct origin){.kind = ORIGIN_LOADED_LOW, .value = root} : NUMBER;
}

/* What pointed into one frame does not point into the next. */
static void forget_stack(struct origins *origins)
{
    for (unsigned cell = 0; cell < origins->cells; cell++) {
        origins->guards[cell] = UNCONDITIONAL;
        if (origins->now[cell].kind == ORIGIN_STACK)
            origins->now[cell] = UNKNOWN;
    }
}

/* A word in the frame may be a variable whose address was taken, and not a spill. */
static void doubt_frame(struct origins *origins)
{
    for (unsigned cell = SASS_URZ + 1 + origins->registers; cell < origins->cells; cell++) {
        origins->guards[cell] = UNCONDITIONAL;
        origins->now[cell] = origin_doubted(origins->now[cell]);
    }
}

static void step_store(struct origins *origins, const struct sass_insn *insn, const struct sass_accesses *all)
{
    const struct sass_access *access = all->items;
    if (access->access == GMC_ACCESS_READ || (access->space != GMC_SPACE_LOCAL && access->space != GMC_SPACE_GENERIC))
        return;
    if (insn->opcode != SASS_STL || access->base.first != SASS_SP || access->uniform.count)
        doubt_frame(origins);
    for (unsigned word = 0; insn->opcode == SASS_STL && word < all->data[0].count; word++)
        put(origins, insn, spill_cell(origins, access, word), origins_of(origins, insn, all->data[0].first + word));
}

void origins_step(struct origins *origins, const struct sass_insn *insn)
{
    struct origin results[4] = {NUMBER, NUMBER, NUMBER, NUMBER};
    if (sass_writes(insn, (struct sass_span){SASS_SP, 1}))
        forget_stack(origins);
    if (insn->memory) {
        struct sass_accesses all;
        sass_decode_accesses(insn, &all);
        step_store(origins, insn, &all);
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
        struct mix mix = {NO_MIX, {NUMBER, NUMBER}};
        if (is_exclusive_or(insn) && cell_of(origins, span->first) >= 0)
            mix = (struct mix){cell_of(origins, span->first),
                               {origin_as_high_word(source(origins, insn, SASS_A, 0)),
                                origin_as_high_word(source(origins, insn, SASS_B, 0))}};
        for (unsigned word = 0; word < span->count; word++)
            put(origins, insn, cell_of(origins, span->first + word), results[word]);
        if (!origin_is_number(mix.parts[0]) || !origin_is_number(mix.parts[1]))
            origins->mixes[origins->mix_count++ % COUNT_OF(origins->mixes)] = mix;
    }
}

void origins_enter(struct origins *origins, uint32_t block)
{
    memcpy(origins->now, origins->at_entry + (size_t)block * origins->cells, origins->cells * sizeof *origins->now);
    memset(origins->guards, UNCONDITIONAL, origins->cells);
    origins->mix_count = 0;
}

static bool is_loaded_from(const struct origins *origins, struct origin origin, uint32_t first)
{
    uint16_t root = origin.kind == ORIGIN_ROOTS        ? origins_roots(origins, origin)->roots[0]
                    : origin.kind == ORIGIN_LOADED_LOW ? origin.value
                                                       : 0;
    return root >= (first < ROOT_LOADED ? root_of_load(first) : ROOT_LOADED);
}

/* One root stands for every turn of its load, so what comes round a loop may be of an earlier one. */
static bool flow_into(struct origins *origins, uint32_t block, bool loops)
{
    bool changed = false;
    struct origin *state = origins->at_entry + (size_t)block * origins->cells;
    size_t bytes = origins->cells * sizeof *state;
    if (!memcmp(state, origins->now, bytes))
        return false;
    if (sass_graph_has_one_way_in(&origins->f->graph, block)) {
        memcpy(state, origins->now, bytes);
        return true;
    }
    for (unsigned cell = 0; cell < origins->cells; cell++) {
        if (origin_same(state[cell], origins->now[cell]))
            continue;
        struct origin value = origins->now[cell];
        if (loops && is_loaded_from(origins, value, origins->f->graph.blocks.items[block].begin))
            value = origin_doubted(value);
        struct origin merged = origin_either(origins->roots, state[cell], value);
        changed |= !origin_same(merged, state[cell]);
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
    uint32_t begin, end;
    function_clone_at(origins->f, graph->blocks.items[callee].begin, &begin, &end);
    begin = graph->blocks.items[callee].begin;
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
    /* Debug builds divide the difference of two pointers by a call, with the dividend in R4 and R5. */
    bool divides = flow == SASS_FLOW_CALL_EXTERNAL && cell_of(origins, 5) >= 0 &&
                   origins->now[cell_of(origins, 5)].kind == ORIGIN_DIFFERENCE;
    for (unsigned reg = 0; reg < SASS_FIRST_PREDICATE; reg++)
        if (sass_regset_has(clobbered, reg) && cell_of(origins, reg) >= 0)
            origins->now[cell_of(origins, reg)] = divides ? DIFFERENCE : UNKNOWN;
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
    if (flow == SASS_FLOW_CALL || flow == SASS_FLOW_CALL_INDIRECT)
        forget_stack(origins);
    SASS_EACH_SUCCESSOR (next, graph, block)
        if (flow != SASS_FLOW_CALL_EXTERNAL && (!sass_flow_returns(flow) || *next < graph->code_blocks))
            stale[*next] |= flow_into(origins, *next, *next <= b);
    if (flow >= SASS_FLOW_CALL && flow <= SASS_FLOW_CALL_EXTERNAL && b + 1 < graph->code_blocks) {
        forget_clobbered(origins, block, flow);
        doubt_frame(origins);
        stale[b + 1] |= flow_into(origins, b + 1, false);
    }
}

struct origins *origins_create(const struct function *f)
{
    size_t blocks = f->graph.blocks.count;
    unsigned slots = f->source->frame_size / 4 < MAX_SPILL_SLOTS ? f->source->frame_size / 4 : MAX_SPILL_SLOTS;
    struct origins *origins = xcalloc(1, sizeof *origins);
    origins->f = f;
    origins->roots = xcalloc(1, sizeof *origins->roots);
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
    free(origins->roots->sets.items);
    free(origins->roots);
    free(origins->at_entry);
    free(origins);
}
