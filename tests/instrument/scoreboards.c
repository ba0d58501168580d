#include "judges.h"

enum { MAX_FLIGHTS = 320, MAX_LATER = 15 };

SASS_FIELD(DEPBAR_OTHERS, 32, 6);
SASS_FIELD(DEPBAR_COUNT, 38, 6);
SASS_FIELD(DEPBAR_BARRIER, 44, 3);
SASS_FIELD(DEPBAR_COUNTS, 47, 1);
SASS_FIELD(GMMA_BARRIER, 84, 3);
SASS_FIELD(GMMA_WAITS, 80, 1);
SASS_FIELD(GMMA_COUNT, 72, 3);

/* Instructions in one queue take their operands, and give their results, in order. */
enum queue { UNORDERED, QUEUE_MEMORY, QUEUE_SHARED, QUEUE_MATH, QUEUE_DOUBLE, QUEUE_TENSOR, QUEUE_OTHER, QUEUE_GMMA };

/* Registers that an instruction has yet to read or write. */
struct flight {
    union {
        struct {
            struct sass_span span;
            uint8_t queue;
            uint8_t released_by; /* a wait on any of these: its own scoreboards, and later ones in its queue */
            uint8_t guard;       /* while that predicate keeps its value; else SASS_PT */
            bool writes : 1, inserted : 1, inexact : 1;
        };
        uint64_t key;
    };
    uint8_t later; /* instructions that have been counted on its scoreboard since */
};

struct flights {
    unsigned count;
    struct flight items[MAX_FLIGHTS];
};

#define EACH_FLIGHT(flight, state) \
    for (__auto_type flight = &(state)->items[0]; (flight) < (state)->items + (state)->count; (flight)++)

static enum queue queue_of(const struct sass_insn *insn, bool results)
{
    if (insn->unit == SASS_UNIT_WARPGROUP)
        return QUEUE_GMMA;
    if (insn->unit == SASS_UNIT_SHARED || insn->opcode == SASS_MOVM)
        return results ? QUEUE_SHARED : QUEUE_MEMORY;
    if (insn->unit == SASS_UNIT_GLOBAL)
        return results ? UNORDERED : QUEUE_MEMORY;
    if ((insn->opcode >= SASS_DMUL && insn->opcode <= SASS_DFMA) || insn->opcode == SASS_DMMA ||
        (insn->opcode >= SASS_F2F_64 && insn->opcode <= SASS_FRND_64))
        return QUEUE_DOUBLE;
    if (insn->opcode >= SASS_FLO && insn->opcode <= SASS_POPC)
        return QUEUE_MATH;
    return insn->unit == SASS_UNIT_TENSOR ? QUEUE_TENSOR : QUEUE_OTHER;
}

static bool is_counted_out(const struct flight *flight, const struct sass_insn *insn)
{
    sass_word word = insn->word;
    if (flight->queue == QUEUE_GMMA)
        return insn->opcode == SASS_WARPGROUP && sass_get(word, SASS_GMMA_WAITS) &&
               flight->later > sass_get(word, SASS_GMMA_COUNT);
    if (insn->opcode == SASS_BAR) /* it does not let the warp go on until those before it have their operands */
        return flight->queue == QUEUE_MEMORY && !sass_is_guarded(insn);
    return insn->opcode == SASS_DEPBAR && sass_get(word, SASS_DEPBAR_COUNTS) &&
           flight->released_by >> sass_get(word, SASS_DEPBAR_BARRIER) & 1 &&
           flight->later >= sass_get(word, SASS_DEPBAR_COUNT);
}

static void release(struct flights *state, const struct sass_insn *insn)
{
    unsigned wait = sass_get(insn->word, SASS_WAIT), kept = 0;
    if (insn->opcode == SASS_DEPBAR)
        wait |= sass_get(insn->word, SASS_DEPBAR_OTHERS);
    EACH_FLIGHT(flight, state)
    if (!(flight->released_by & wait) && !is_counted_out(flight, insn))
        state->items[kept++] = *flight;
    state->count = kept;
}

static bool conflicts(const struct flight *flight, const struct line *line)
{
    const struct sass_insn *insn = &line->insn;
    bool either_inserted = flight->inserted || is_inserted(line);
    if ((flight->inexact || insn->inexact) && !either_inserted)
        return false;
    if (flight->writes && surely_reads(insn, flight->span))
        return true;
    bool in_order = !sass_has_fixed_latency(insn) && flight->queue && flight->queue == queue_of(insn, flight->writes);
    return !in_order && sass_writes(insn, flight->span);
}

/* Where the decoder names too many registers, the program's own use of one shows where the true ones end. */
static void trim(struct flight *flight, const struct sass_insn *insn)
{
    SASS_EACH_WRITE (span, insn)
        if (sass_spans_overlap(*span, flight->span))
            flight->span.count = span->first > flight->span.first ? span->first - flight->span.first : 0;
}

/* Whether whatever releases `a` has released `b` too. */
static bool outlasts(const struct flight *a, const struct flight *b)
{
    struct flight like_a = *b;
    like_a.released_by = a->released_by;
    return like_a.key == a->key && !(a->released_by & ~b->released_by) && a->later <= b->later;
}

static bool add(struct flights *state, const struct flight *flight)
{
    unsigned kept = 0;
    EACH_FLIGHT(known, state)
    if (outlasts(known, flight) || state->count == MAX_FLIGHTS)
        return false;
    EACH_FLIGHT(known, state)
    if (!outlasts(flight, known))
        state->items[kept++] = *known;
    state->items[kept] = *flight;
    state->count = kept + 1;
    return true;
}

static void launch(struct flights *state, const struct line *line, unsigned guard, unsigned written, unsigned read)
{
    const struct sass_insn *insn = &line->insn;
    struct flight flight = {.key = 0};
    flight.guard = guard;
    flight.inserted = is_inserted(line);
    flight.inexact = insn->inexact;
    flight.queue = queue_of(insn, false);
    flight.released_by = written | read;
    SASS_EACH_READ (span, insn) {
        flight.span = narrowed(insn, *span);
        if (span->first < SASS_UR(0))
            add(state, &flight);
    }
    flight.writes = true;
    flight.queue = queue_of(insn, true);
    flight.released_by = written;
    SASS_EACH_WRITE (span, insn) {
        flight.span = *span;
        flight.released_by |= insn->unit == SASS_UNIT_GLOBAL && span->first >= SASS_P(0) ? read : 0;
        add(state, &flight);
    }
}

/* A scoreboard that tells of an instruction also tells of those before it in its queue. */
static void cover(struct flights *state, const struct sass_insn *insn, unsigned written, unsigned read)
{
    EACH_FLIGHT(flight, state)
    {
        if (flight->queue == QUEUE_GMMA)
            continue;
        if (flight->queue && flight->queue == queue_of(insn, flight->writes))
            flight->released_by |= written | (flight->writes ? 0 : read);
        flight->later += flight->released_by & (written | read) && flight->later < MAX_LATER;
    }
}

static void end_group(struct flights *state)
{
    EACH_FLIGHT(flight, state)
    flight->later += flight->queue == QUEUE_GMMA && flight->later < MAX_LATER;
}

static void step(struct listing *listing, uint32_t at, void *opaque)
{
    struct flights *state = opaque;
    const struct line *line = &listing->lines[at];
    const struct sass_insn *insn = &line->insn;
    unsigned guard = insn->uniform_guard ? SASS_PT : sass_get(as_written(listing, line)->word, SASS_GUARD);
    release(state, insn);
    unsigned kept = 0;
    EACH_FLIGHT(flight, state)
    {
        bool conflict = !sass_never_runs(insn) && flight->guard != (guard ^ SASS_NOT) && conflicts(flight, line);
        if (conflict)
            complain(listing, at, "%s may still be %s (queue %u, scoreboards %#x)", name_of(flight->span.first).text,
                     flight->writes ? "loading" : "unread", flight->queue, flight->released_by);
        if (!is_inserted(line) && sass_writes(insn, (struct sass_span){SASS_P(flight->guard), 1}))
            flight->guard = SASS_PT;
        if (flight->inexact && flight->queue != QUEUE_GMMA && !is_inserted(line) && !insn->inexact)
            trim(flight, insn);
        if (!conflict && flight->span.count)
            state->items[kept++] = *flight;
    }
    state->count = insn->opcode == SASS_CALL_ABS && !is_inserted(line) ? 0 : kept;
    unsigned written = sass_barrier_mask(sass_get(insn->word, SASS_WRITE_BARRIER));
    unsigned read = sass_barrier_mask(sass_get(insn->word, SASS_READ_BARRIER));
    cover(state, insn, written, read);
    if ((!sass_has_fixed_latency(insn) || written | read) && !sass_never_runs(insn))
        launch(state, line, guard, written, read);
    if (insn->unit == SASS_UNIT_WARPGROUP && sass_get(insn->word, SASS_GMMA_BARRIER) != SASS_NO_BARRIER)
        end_group(state);
}

static bool merge(void *into, const void *from)
{
    bool changed = false;
    EACH_FLIGHT(flight, (const struct flights *)from)
    changed |= add(into, flight);
    return changed;
}

void judge_scoreboards(struct listing *listing)
{
    static const struct flights NONE;
    listing_solve(listing, &(struct analysis){sizeof NONE, step, NULL, merge}, &NONE);
}
