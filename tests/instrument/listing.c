#include "listing.h"

#include <stdio.h>
#include <string.h>

enum { MAX_PRINTED = 3, RETURN_SET_UP = 6 };

void complain(struct listing *listing, uint32_t at, const char *format, ...)
{
    if (listing->lines[at].reported)
        return;
    listing->lines[at].reported = true;
    char text[sizeof listing->first_problem];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    if (!listing->problems++)
        memcpy(listing->first_problem, text, sizeof text);
    if (listing->problems <= MAX_PRINTED && listing->version)
        printf("%s %s+%#x (%s %03x): %s\n", listing->version, listing->function->name, at * SASS_WORD_BYTES,
               is_inserted(&listing->lines[at]) ? "inserted" : "opcode",
               (unsigned)sass_get(listing->lines[at].insn.word, SASS_OPCODE), text);
}

struct register_name name_of(unsigned reg)
{
    static const struct {
        unsigned first;
        const char *prefix;
    } FILES[] = {{SASS_UP(0), "UP"}, {SASS_P(0), "P"}, {SASS_UR(0), "UR"}, {0, "R"}};
    size_t file = 0;
    while (reg < FILES[file].first)
        file++;
    struct register_name name;
    snprintf(name.text, sizeof name.text, "%s%u", FILES[file].prefix, (uint8_t)(reg - FILES[file].first));
    return name;
}

struct sass_span narrowed(const struct sass_insn *insn, struct sass_span read)
{
    if (insn->opcode == SASS_SYNCS)
        read.count = 1;
    if ((read.first == SASS_UR(0) && read.count == SASS_URZ) || (read.first == SASS_UP(0) && read.count > 1))
        read.count = 0;
    return read;
}

bool surely_reads(const struct sass_insn *insn, struct sass_span span)
{
    bool masked = (insn->opcode == SASS_P2R || insn->opcode == SASS_UP2UR) && span.first >= SASS_P(0);
    if (masked && !(sass_get(insn->word, SASS_IMMEDIATE) >> (span.first & SASS_PT) & 1))
        return false;
    SASS_EACH_READ (read, insn)
        if (narrowed(insn, *read).count && sass_spans_overlap(narrowed(insn, *read), span))
            return true;
    return false;
}

bool corrects_address(const struct listing *listing, uint32_t at)
{
    const struct line *line = &listing->lines[at];
    return listing->cubin->sm < 90 && at && is_inserted(line) && line->insn.opcode == SASS_IADD3 &&
           line[-1].insn.opcode == SASS_LEPC;
}

uint32_t listing_target(const struct listing *listing, uint32_t at)
{
    int64_t target = sass_target(&listing->lines[at].insn, (int64_t)at * SASS_WORD_BYTES);
    if (at + 1 < listing->count && corrects_address(listing, at + 1))
        target += (int32_t)sass_source(&listing->lines[at + 1].insn, SASS_B).value;
    return target < 0 || target % SASS_WORD_BYTES || target / SASS_WORD_BYTES >= listing->count
               ? NO_LINE
               : target / SASS_WORD_BYTES;
}

static void add_edge(struct listing *listing, uint32_t from, uint32_t to)
{
    if (to >= listing->count) {
        complain(listing, from, "control leaves the section");
        return;
    }
    ARRAY_PUSH(listing->edges, to);
    listing->lines[from].edge_count++;
    listing->lines[to].targeted = true;
}

uint32_t start_of_clone(const struct cubin_function *function, uint32_t index)
{
    uint32_t start = 0;
    ARRAY_EACH (clone, function->clones)
        if (clone->offset / SASS_WORD_BYTES <= index)
            start = clone->offset / SASS_WORD_BYTES;
    return start;
}

/* Return addresses are offsets in the original code, and must work in the rewritten one too. */
static void add_return_points(struct listing *listing, uint32_t at)
{
    const struct listing *source = listing->source;
    uint32_t callee = start_of_clone(listing->function, listing->lines[at].original);
    ARRAY_EACH (call, source->calls)
        if (!callee || sass_flow(&source->lines[*call].insn) == SASS_FLOW_CALL_INDIRECT ||
            listing_target(source, *call) == callee)
            add_edge(listing, at, *call + 1);
}

/* A function that follows the calling convention calls itself without a relocation. */
static void add_recursion_points(struct listing *listing, uint32_t at)
{
    const struct listing *source = listing->source;
    ARRAY_EACH (call, source->calls)
        if (sass_flow(&source->lines[*call].insn) == SASS_FLOW_CALL && listing_target(source, *call) == 0)
            add_edge(listing, at, *call + 1);
}

static bool has_new_return_address(const struct listing *listing, uint32_t call)
{
    for (uint32_t at = call; at-- > 0 && call - at <= RETURN_SET_UP && is_inserted(&listing->lines[at]);)
        if (listing->lines[at].insn.opcode == SASS_LEPC)
            return true;
    return false;
}

void listing_connect(struct listing *listing, uint32_t at)
{
    struct line *line = &listing->lines[at];
    enum sass_flow flow = sass_flow(&line->insn);
    line->first_edge = listing->edges.count;
    line->falls_through = flow == SASS_FLOW_NEXT || flow == SASS_FLOW_JOIN || sass_is_conditional(&line->insn);
    if (flow == SASS_FLOW_BRANCH || flow == SASS_FLOW_CALL) {
        add_edge(listing, at, listing_target(listing, at));
    } else if (flow == SASS_FLOW_SWITCH) {
        ARRAY_EACH (mark, listing->function->marks)
            if (mark->kind == CUBIN_MARK_BRANCH_TARGET && mark->offset / SASS_WORD_BYTES == line->original)
                add_edge(listing, at, mark->value / SASS_WORD_BYTES);
    } else if (flow == SASS_FLOW_CALL_INDIRECT) {
        ARRAY_EACH (clone, listing->function->clones)
            add_edge(listing, at, clone->offset / SASS_WORD_BYTES);
    } else if (flow == SASS_FLOW_CALL_EXTERNAL) {
        add_edge(listing, at, 1 + (has_new_return_address(listing, at) ? at : line->original));
    } else if (flow == SASS_FLOW_RETURN) {
        add_return_points(listing, at);
    } else if (flow == SASS_FLOW_RETURN_EXTERNAL) {
        add_recursion_points(listing, at);
    }
    line->falls_through &= at + 1 < listing->count;
}

void listing_init(struct listing *listing, const struct cubin *cubin, const struct cubin_function *function,
                  const struct listing *source, const uint8_t *code, uint32_t size)
{
    *listing = (struct listing){
        cubin, function, source ? source : listing, NULL, function->registers, .count = size / SASS_WORD_BYTES};
    listing->lines = xcalloc(listing->count, sizeof *listing->lines);
    for (uint32_t at = 0; at < listing->count; at++) {
        struct line *line = &listing->lines[at];
        sass_word word;
        memcpy(&word, code + (size_t)at * sizeof word, sizeof word);
        sass_decode(sass_arch_find(cubin->sm), word, &line->insn);
        line->original = line->upcoming = source ? NO_LINE : at;
        line->thunk = NO_LINE;
        line->reached = !source;
        if (line->insn.opcode == SASS_CALL_REL)
            ARRAY_PUSH(listing->calls, at);
    }
    for (uint32_t at = 0; at < listing->count && !source; at++)
        listing_connect(listing, at);
}

void listing_deinit(struct listing *listing)
{
    free(listing->lines);
    free(listing->edges.items);
    free(listing->calls.items);
}

struct solver {
    struct listing *listing;
    const struct analysis *analysis;
    void **states; /* before each targeted line */
    bool *stale;
};

static void flow_into(const struct solver *solver, uint32_t at, const void *state)
{
    size_t size = solver->analysis->state_size;
    solver->stale[at] |= !solver->states[at] || solver->analysis->merge(solver->states[at], state);
    if (!solver->states[at])
        solver->states[at] = memcpy(xcalloc(1, size), state, size);
}

static void run_from(const struct solver *solver, uint32_t at, void *state)
{
    struct listing *listing = solver->listing;
    const struct analysis *analysis = solver->analysis;
    do {
        const struct line *line = &listing->lines[at];
        analysis->step(listing, at, state);
        for (uint32_t i = line->thunk; i < listing->count; i++) {
            analysis->step(listing, i, state);
            if (listing->lines[i].insn.opcode == SASS_RET)
                break;
        }
        for (uint32_t i = 0; i < line->edge_count; i++)
            flow_into(solver, listing->edges.items[line->first_edge + i], state);
        if (!line->falls_through)
            return;
        if (line->edge_count && analysis->not_taken)
            analysis->not_taken(listing, at, state);
    } while (!listing->lines[++at].targeted);
    flow_into(solver, at, state);
}

void listing_solve(struct listing *listing, const struct analysis *analysis, const void *at_entry)
{
    AUTO_FREE void **states = xcalloc(listing->count, sizeof *states);
    AUTO_FREE bool *stale = xcalloc(listing->count, sizeof *stale);
    AUTO_FREE void *state = xcalloc(1, analysis->state_size);
    const struct solver solver = {listing, analysis, states, stale};
    flow_into(&solver, 0, at_entry);
    while (memchr(stale, true, listing->count))
        for (uint32_t at = 0; at < listing->count; at++)
            if (stale[at]) {
                stale[at] = false;
                run_from(&solver, at, memcpy(state, states[at], analysis->state_size));
            }
    for (uint32_t at = 0; at < listing->count; at++)
        free(states[at]);
}
