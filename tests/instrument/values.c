/* Tracks which register's proper value each register, and each word below the stack pointer, holds. */
#include <string.h>

#include "gmemcheck/site.h"
#include "judges.h"

enum {
    UNKNOWN = SASS_REGISTERS,
    PACKED, /* the predicates, as in `packed` */
    SLOTS = GMC_STACK_RESERVE / 4,
    PARKED = SASS_UP(SASS_PT), /* stands for the hidden register in which the compiler may park a value */
    FIRST_PACKED = SASS_REGISTERS,
    FIRST_SLOT = FIRST_PACKED + SASS_PREDICATES,
    CELLS = FIRST_SLOT + SLOTS,
    RETURN_ADDRESS = 20,
};

struct values {
    uint16_t cells[CELLS]; /* registers, then what P2R last packed, then the words below the program's stack */
    int16_t depth;         /* bytes by which inserted code has lowered R1 */
    uint16_t limit;        /* the registers that the warp has */
    bool judged;           /* the slow path has been called for the upcoming instruction */
};

static void require(struct listing *listing, uint32_t at, const struct values *state, struct sass_span span)
{
    EACH_REGISTER(reg, span)
    if (state->cells[reg] != reg)
        complain(listing, at, "%s has lost its value", name_of(reg).text);
}

static void forget_slots(struct values *state, unsigned from)
{
    for (unsigned slot = from; slot < SLOTS; slot++)
        state->cells[FIRST_SLOT + slot] = UNKNOWN;
}

/* Code in other sections may read any register that the program has. */
static void leave_section(struct listing *listing, uint32_t at, struct values *state)
{
    const struct cubin_function *function = listing->function;
    unsigned own = function->is_kernel ? function->registers - SASS_HIDDEN_REGISTERS : SASS_RZ;
    if (state->depth) /* it is made to return elsewhere */
        EACH_REGISTER(reg, ((struct sass_span){RETURN_ADDRESS, 2}))
    state->cells[reg] = reg;
    require(listing, at, state, (struct sass_span){0, own});
    require(listing, at, state, (struct sass_span){SASS_P(0), SASS_PREDICATES});
    for (unsigned reg = SASS_UR(0); reg < SASS_P(0); reg++)
        if (!function->is_kernel)
            require(listing, at, state, (struct sass_span){reg, 1});
    forget_slots(state, 0);
}

static void step_original(struct listing *listing, uint32_t at, struct values *state)
{
    const struct line *line = &listing->lines[at];
    const struct sass_insn *insn = as_written(listing, line);
    enum sass_flow flow = sass_flow(insn);
    unsigned guard = sass_get(line->insn.word, SASS_GUARD);
    if (guard != sass_get(insn->word, SASS_GUARD))
        state->cells[SASS_P(guard)] = UNKNOWN;
    if (guard != sass_get(insn->word, SASS_GUARD) && !state->judged)
        complain(listing, at, "its guard has changed");
    if (state->depth && flow != SASS_FLOW_CALL_EXTERNAL)
        complain(listing, at, "R1 is %d bytes too low", state->depth);
    SASS_EACH_READ (span, insn)
        if (!sass_never_runs(insn) && (span->first != SASS_SP || flow == SASS_FLOW_NEXT))
            require(listing, at, state, narrowed(insn, *span));
    if (flow == SASS_FLOW_CALL_EXTERNAL || flow == SASS_FLOW_RETURN_EXTERNAL)
        leave_section(listing, at, state);
    SASS_EACH_WRITE (span, insn) {
        for (unsigned cell = 0; cell < CELLS; cell++)
            if (sass_span_has(*span, state->cells[cell]) && state->cells[cell] != cell)
                state->cells[cell] = UNKNOWN;
        EACH_REGISTER(reg, *span)
        if (!sass_is_guarded(insn))
            state->cells[reg] = reg;
        if (sass_span_has(*span, SASS_SP))
            forget_slots(state, 0);
    }
    if (insn->opcode == SASS_USETMAXREG)
        state->limit = sass_get(insn->word, SASS_IMMEDIATE);
    if (insn->opcode == SASS_RPCMOV_IN)
        state->cells[PARKED] = PARKED;
    if (insn->opcode == SASS_RPCMOV_OUT)
        require(listing, at, state, (struct sass_span){PARKED, 1});
    state->judged = false;
}

static void move_slots(struct listing *listing, uint32_t at, struct values *state)
{
    const struct sass_insn *insn = &listing->lines[at].insn;
    struct sass_accesses all = accesses_of(insn);
    int offset = all.items->offset - state->depth;
    if (all.items->base.first != SASS_SP || offset < -GMC_STACK_RESERVE || offset + all.items->size > 0 ||
        offset % all.items->size || all.items->size > 8 || sass_is_guarded(insn)) {
        complain(listing, at, "it is not a plain access to the reserved part of the stack");
        return;
    }
    require(listing, at, state, all.items->base);
    struct sass_span registers = insn->opcode == SASS_STL ? all.data[0] : all.result;
    EACH_REGISTER(reg, registers)
    {
        uint16_t *slot = &state->cells[FIRST_SLOT + (-offset / 4 - 1) - (reg - registers.first)];
        if (insn->opcode == SASS_STL)
            *slot = state->cells[reg];
        else
            state->cells[reg] = *slot;
    }
}

static bool is_immediate(struct sass_operand operand, uint32_t value)
{
    return operand.kind == SASS_OPERAND_IMMEDIATE && operand.value == value;
}

static unsigned value_of(const struct values *state, struct sass_operand operand)
{
    return operand.kind == SASS_OPERAND_REGISTER ? state->cells[operand.value] : UNKNOWN;
}

/* Besides plain moves, a predicate can be kept as `!P ? 0 : 1`, or with the others. */
static unsigned result_of(const struct values *state, const struct sass_insn *insn, unsigned reg)
{
    enum { NOT_EQUAL = 5, COMBINE_OR = 1, NEVER = SASS_NOT | SASS_PT };
    struct sass_operand a = sass_source(insn, SASS_A), b = sass_source(insn, SASS_B);
    unsigned predicate = sass_get(insn->word, SASS_PRED_SRC);
    switch (insn->opcode) {
    case SASS_MOV:
        return value_of(state, b);
    case SASS_SEL:
        return predicate & SASS_NOT && is_immediate(a, 0) && is_immediate(b, 1) ? state->cells[SASS_P(predicate)]
                                                                                : UNKNOWN;
    case SASS_ISETP:
        return sass_get(insn->word, SASS_COMPARISON) == NOT_EQUAL && is_immediate(b, 0) && predicate == NEVER &&
                       sass_get(insn->word, SASS_COMBINE) == COMBINE_OR
                   ? value_of(state, a)
                   : UNKNOWN;
    case SASS_RPCMOV_OUT:
        return state->cells[PARKED];
    case SASS_P2R:
        return is_immediate(b, (1 << SASS_PREDICATES) - 1) ? PACKED : UNKNOWN;
    case SASS_R2P:
        return value_of(state, a) == PACKED ? state->cells[FIRST_PACKED + reg - SASS_P(0)] : UNKNOWN;
    default:
        return UNKNOWN;
    }
}

static void call_slow_path(struct listing *listing, uint32_t at, struct values *state)
{
    if (state->depth < (int)sizeof(struct gmc_frame))
        complain(listing, at, "the slow path would overwrite the frame");
    for (unsigned reg = 0; reg < SASS_UP(0); reg++)
        if ((reg < GMC_SITE_SAVED_REGISTERS && reg != SASS_SP) || reg >= SASS_P(0))
            state->cells[reg] = UNKNOWN;
    state->cells[PARKED] = UNKNOWN;
    forget_slots(state, state->depth / 4);
    state->judged = true;
}

/* After the slow path, the results of the upcoming access may be replaced in case it is suppressed. */
static void write_results(struct listing *listing, uint32_t at, struct values *state)
{
    const struct line *line = &listing->lines[at];
    const struct sass_insn *insn = &line->insn;
    const struct sass_insn *access = line->upcoming == NO_LINE ? NULL : &listing->source->lines[line->upcoming].insn;
    bool may_fake = access && state->judged && (insn->opcode == SASS_SEL || insn->opcode == SASS_PLOP3);
    SASS_EACH_WRITE (span, insn)
        EACH_REGISTER(reg, *span)
        {
            struct sass_span one = {reg, 1};
            if (!may_fake || !sass_reads(insn, one) || !sass_writes(access, one))
                state->cells[reg] = sass_is_guarded(insn) ? UNKNOWN : result_of(state, insn, reg);
            else if (!sass_is_guarded(access) && !sass_reads(access, one))
                state->cells[reg] = reg;
        }
}

static void step_inserted(struct listing *listing, uint32_t at, struct values *state)
{
    const struct sass_insn *insn = &listing->lines[at].insn;
    for (unsigned i = 0; i < insn->read_count + insn->write_count; i++) {
        struct sass_span span = i < insn->read_count ? insn->reads[i] : insn->writes[i - insn->read_count];
        if (span.first < SASS_RZ && span.first + span.count + SASS_HIDDEN_REGISTERS > state->limit)
            complain(listing, at, "%s is beyond the %u registers", name_of(span.first).text, state->limit);
    }
    if (insn->opcode == SASS_RPCMOV_IN)
        state->cells[PARKED] = value_of(state, sass_source(insn, SASS_B));
    for (unsigned p = 0; insn->opcode == SASS_P2R && p < SASS_PREDICATES; p++)
        state->cells[FIRST_PACKED + p] = state->cells[SASS_P(p)];
    if (insn->opcode == SASS_STL || insn->opcode == SASS_LDL)
        move_slots(listing, at, state);
    else if (insn->opcode == SASS_CALL_ABS)
        call_slow_path(listing, at, state);
    else if (insn->opcode == SASS_IADD3 && insn->write_count && insn->writes[0].first == SASS_SP)
        state->depth -= (int32_t)sass_source(insn, SASS_B).value;
    else if (!corrects_address(listing, at))
        write_results(listing, at, state);
}

static void step(struct listing *listing, uint32_t at, void *state)
{
    (is_inserted(&listing->lines[at]) ? step_inserted : step_original)(listing, at, state);
}

static bool merge(void *opaque, const void *other)
{
    struct values *into = opaque, before = *into;
    const struct values *from = other;
    for (unsigned cell = 0; cell < CELLS; cell++)
        if (into->cells[cell] != from->cells[cell])
            into->cells[cell] = UNKNOWN;
    into->depth = from->depth > into->depth ? from->depth : into->depth;
    into->limit = from->limit < into->limit ? from->limit : into->limit;
    into->judged &= from->judged;
    return memcmp(into->cells, before.cells, sizeof before.cells) != 0 || into->depth != before.depth ||
           into->limit != before.limit || into->judged != before.judged;
}

void judge_values(struct listing *listing)
{
    struct values entry = {.limit = listing->registers};
    for (unsigned cell = 0; cell < CELLS; cell++)
        entry.cells[cell] = cell < SASS_REGISTERS ? cell : UNKNOWN;
    if (listing->function->is_kernel)
        entry.cells[SASS_SP] = UNKNOWN;
    listing_solve(listing, &(struct analysis){sizeof entry, step, NULL, merge}, &entry);
}
