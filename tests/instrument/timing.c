/* The latencies are the shortest distances that ptxas leaves in the toolkit's libraries. */
#include <string.h>

#include "judges.h"

enum { MAX_RECENT = 160, LONGEST = 16, TENSOR_LATENCY = 34, BARRIER_LATENCY = 2, BRANCH_STALL = 5 };

enum class { ALU, FMA, HALF, WIDE, DOUBLE, TENSOR, UNIFORM, UNIFORM_MOVE, TO_UNIFORM, MEMORY, OTHER, GUARD };

/* A result of fixed latency that may not have landed. */
struct result {
    uint16_t reg;
    uint8_t class, age;
    uint8_t guard; /* of its instruction, while that predicate keeps its value; else SASS_PT */
    bool inserted;
};

struct timing {
    uint8_t barrier_wait[SASS_BARRIERS]; /* cycles until each may be waited on */
    unsigned count;
    struct result recent[MAX_RECENT];
};

static enum class class_of(const struct sass_insn *insn) {
    static const uint8_t BY_UNIT[SASS_UNITS] = {[SASS_UNIT_FMA] = FMA,
                                                [SASS_UNIT_WIDE] = WIDE,
                                                [SASS_UNIT_HALF] = HALF,
                                                [SASS_UNIT_DOUBLE] = DOUBLE,
                                                [SASS_UNIT_TENSOR] = TENSOR,
                                                [SASS_UNIT_UNIFORM] = UNIFORM,
                                                [SASS_UNIT_CONTROL] = OTHER,
                                                [SASS_UNIT_SHARED] = MEMORY,
                                                [SASS_UNIT_TO_UNIFORM] = TO_UNIFORM,
                                                [SASS_UNIT_GLOBAL] = MEMORY,
                                                [SASS_UNIT_VARIABLE] = OTHER,
                                                [SASS_UNIT_WARPGROUP] = OTHER};
    if (insn->opcode == SASS_UMOV || (insn->unit == SASS_UNIT_UNIFORM && insn->memory)) return UNIFORM_MOVE;
    return insn->opcode == SASS_VOTE ? OTHER : BY_UNIT[insn->unit];
}

static unsigned register_latency(unsigned sm, enum class writer, enum class reader)
{
    static const uint8_t CYCLES[][OTHER + 1] = {
        /*          ALU FMA HALF WIDE DOUBLE TENSOR -  -  TO_UNIFORM MEMORY OTHER */
        [ALU] = {4, 5, 5, 5, 6, 5, 0, 0, 4, 5, 4},        [FMA] = {5, 4, 5, 4, 6, 5, 0, 0, 4, 5, 4},
        [HALF] = {5, 5, 4, 5, 6, 5, 0, 0, 4, 5, 4},       [WIDE] = {5, 4, 5, 6, 6, 5, 0, 0, 5, 5, 4},
        [DOUBLE] = {10, 10, 10, 10, 8, 8, 0, 0, 6, 7, 6},
    };
    if (sm < 80 && (reader == MEMORY || (writer == HALF && reader != HALF)))
        return 8;
    if (sm < 80 && (reader == OTHER || reader == HALF))
        return 6;
    return CYCLES[writer > DOUBLE ? ALU : writer][reader];
}

static unsigned predicate_latency(unsigned sm, enum class writer, enum class reader)
{
    if (writer == DOUBLE)
        return reader <= DOUBLE ? 6 : 14;
    if (reader > WIDE)
        return sm < 80 ? 12 : 13;
    return writer == reader || (writer == WIDE && reader == FMA) || (writer == HALF && sm >= 120) || writer == OTHER
               ? 4
               : 5;
}

static unsigned uniform_latency(enum class writer, enum class reader, bool is_predicate)
{
    if (writer == TO_UNIFORM)
        return is_predicate ? 1 : 13;
    if (writer == UNIFORM_MOVE)
        return 2;
    if (reader == UNIFORM_MOVE)
        return 7;
    return reader == UNIFORM ? 4 : reader == GUARD ? 11 : reader >= MEMORY ? 9 : 6;
}

static unsigned read_latency(unsigned sm, const struct result *result, enum class reader)
{
    if (result->reg < SASS_FIRST_UNIFORM)
        return register_latency(sm, result->class, reader);
    if (result->reg >= SASS_P(0) && result->reg < SASS_UP(0))
        return predicate_latency(sm, result->class, reader);
    return uniform_latency(result->class, reader, result->reg >= SASS_UP(0));
}

/* A result must not land after the one that replaces it. CS2R is too slow for that. */
static unsigned overwrite_latency(const struct result *result, enum class writer)
{
    if (result->class == TO_UNIFORM && writer != TO_UNIFORM && result->reg < SASS_P(0))
        return 7;
    if (result->class == DOUBLE && writer < DOUBLE)
        return result->reg >= SASS_P(0) ? 2 : writer == HALF ? 5 : 6;
    return 1;
}

/* IMAD.WIDE reads its addend late and gives its low word early, and HFMA2.MMA is quick to see its own results. ptxas
 * counts on that; inserted code may not. */
static unsigned allowance(const struct result *result, const struct line *reader)
{
    if (result->inserted || is_inserted(reader))
        return 0;
    bool own_result = result->class == DOUBLE && reader->insn.opcode == SASS_HFMA2_MMA;
    return 2 * ((result->class == WIDE) + (class_of(&reader->insn) == WIDE) + own_result);
}

static unsigned needed_after(unsigned sm, const struct result *result, const struct line *line)
{
    const struct sass_insn *insn = &line->insn;
    struct sass_span reg = {result->reg, 1};
    bool reads = surely_reads(insn, reg), writes = sass_writes(insn, reg);
    /* The shapes of tensor instructions differ in latency, so only inserted code is held to the longest. */
    if (result->class == TENSOR)
        return is_inserted(line) && (reads || writes) ? TENSOR_LATENCY : 0;
    if (reads && (!insn->inexact || result->inserted)) {
        bool as_guard = sass_is_guarded(insn) && insn->reads[0].first == result->reg && result->reg >= SASS_P(0);
        return read_latency(sm, result, as_guard ? GUARD : class_of(insn)) - allowance(result, line);
    }
    return writes && !insn->inexact && insn->opcode != SASS_CS2R ? overwrite_latency(result, class_of(insn)) : 0;
}

static void check_fields(struct listing *listing, uint32_t at, const struct timing *state)
{
    const struct line *line = &listing->lines[at];
    sass_word word = line->insn.word;
    unsigned stall = sass_get(word, SASS_STALL);
    if ((!stall || stall > 11) && sass_get(word, SASS_NO_YIELD))
        complain(listing, at, "a stall of %u needs the yield hint", stall);
    if (line->insn.opcode == SASS_BRA && stall < BRANCH_STALL && listing_target(listing, at) != at)
        complain(listing, at, "a branch stalls for only %u cycles", stall);
    for (unsigned barrier = 0; barrier < SASS_BARRIERS; barrier++)
        if (sass_get(word, SASS_WAIT) >> barrier & 1 && state->barrier_wait[barrier])
            complain(listing, at, "it waits on scoreboard %u before that has been set", barrier);
}

static void record_results(const struct line *line, unsigned guard, struct timing *state)
{
    const struct sass_insn *insn = &line->insn;
    enum class class = (insn->opcode == SASS_VOTEU || insn->opcode == SASS_ELECT) && !is_inserted(line)
                           ? UNIFORM_MOVE
                           : class_of(insn);
    if (!sass_has_fixed_latency(insn) || sass_get(insn->word, SASS_WRITE_BARRIER) < SASS_BARRIERS)
        return;
    SASS_EACH_WRITE (span, insn)
        EACH_REGISTER(reg, *span)
    if (state->count < MAX_RECENT && (class == TENSOR || !insn->inexact))
        state->recent[state->count++] =
            (struct result){reg, reg >= SASS_P(0) ? class_of(insn) : class, 0, guard, is_inserted(line)};
}

static void pass_cycles(struct timing *state, unsigned cycles)
{
    unsigned kept = 0;
    for (struct result *result = state->recent; result < state->recent + state->count; result++) {
        result->age += cycles;
        if (result->age < (result->class == TENSOR ? TENSOR_LATENCY : LONGEST))
            state->recent[kept++] = *result;
    }
    state->count = kept;
    for (unsigned barrier = 0; barrier < SASS_BARRIERS; barrier++)
        state->barrier_wait[barrier] -= cycles < state->barrier_wait[barrier] ? cycles : state->barrier_wait[barrier];
}

static void step(struct listing *listing, uint32_t at, void *opaque)
{
    struct timing *state = opaque;
    const struct line *line = &listing->lines[at];
    const struct sass_insn *insn = &line->insn;
    unsigned guard = insn->uniform_guard ? SASS_PT : sass_get(as_written(listing, line)->word, SASS_GUARD);
    check_fields(listing, at, state);
    for (struct result *result = state->recent; result < state->recent + state->count; result++) {
        bool apart = sass_never_runs(insn) || result->guard == (guard ^ SASS_NOT);
        unsigned needed = apart ? 0 : needed_after(listing->cubin->sm, result, line);
        if (result->age < needed)
            complain(listing, at, "%s is used after %u cycles of %u", name_of(result->reg).text, result->age, needed);
        if (sass_writes(insn, (struct sass_span){SASS_P(result->guard), 1}))
            result->guard = SASS_PT;
        if (guard == SASS_PT && !insn->inexact && sass_writes(insn, (struct sass_span){result->reg, 1}))
            result->age = TENSOR_LATENCY;
    }
    if (!sass_never_runs(insn))
        record_results(line, guard, state);
    for (unsigned barrier = 0; barrier < SASS_BARRIERS; barrier++)
        if (sass_get(insn->word, SASS_WRITE_BARRIER) == barrier || sass_get(insn->word, SASS_READ_BARRIER) == barrier)
            state->barrier_wait[barrier] = BARRIER_LATENCY;
    unsigned stall = sass_get(insn->word, SASS_STALL); /* 0 waits for the pipelines to drain */
    pass_cycles(state, insn->opcode == SASS_CALL_ABS ? TENSOR_LATENCY : stall ? stall : LONGEST);
}

static bool merge(void *opaque, const void *other)
{
    struct timing *into = opaque;
    const struct timing *from = other;
    bool changed = false;
    for (const struct result *result = from->recent; result < from->recent + from->count; result++) {
        struct result *known = into->recent, *end = into->recent + into->count;
        while (known < end && (known->reg != result->reg || known->class != result->class ||
                               known->guard != result->guard || known->inserted != result->inserted))
            known++;
        if (known < end ? known->age <= result->age : into->count == MAX_RECENT)
            continue;
        *known = *result;
        into->count += known == end;
        changed = true;
    }
    for (unsigned barrier = 0; barrier < SASS_BARRIERS; barrier++)
        if (from->barrier_wait[barrier] > into->barrier_wait[barrier]) {
            into->barrier_wait[barrier] = from->barrier_wait[barrier];
            changed = true;
        }
    return changed;
}

void judge_timing(struct listing *listing)
{
    listing_solve(listing, &(struct analysis){sizeof(struct timing), step, NULL, merge}, &(struct timing){0});
}
