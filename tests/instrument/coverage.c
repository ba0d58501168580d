#include "judges.h"

enum { MAX_DERIVED = 32, USER_BANK = 3 };

struct coverage {
    struct sass_regset checked; /* their present values have decided a branch that was not taken */
    bool any_checked;
    uint32_t judged; /* the original for which the slow path has just been called, or NO_LINE */
    /* What inserted instructions have computed since the last original one, and from which of the program's values. */
    struct sass_regset stored;
    unsigned derived_count;
    struct derived {
        unsigned reg;
        struct sass_regset from;
    } derived[MAX_DERIVED];
};

static unsigned find_derived(const struct coverage *state, unsigned reg)
{
    unsigned i = 0;
    while (i < state->derived_count && state->derived[i].reg != reg)
        i++;
    return i;
}

static struct sass_regset inputs_of(const struct coverage *state, const struct sass_insn *insn)
{
    struct sass_regset inputs = {0};
    SASS_EACH_READ (span, insn)
        EACH_REGISTER(reg, *span)
        {
            unsigned i = find_derived(state, reg);
            if (i < state->derived_count)
                sass_regset_merge(&inputs, &state->derived[i].from);
            else
                sass_regset_add(&inputs, (struct sass_span){reg, 1});
        }
    return inputs;
}

/* A refill gives a borrowed register its own value back. The slow path answers in predicates. */
static void derive(struct coverage *state, const struct sass_insn *insn)
{
    struct sass_regset inputs = inputs_of(state, insn);
    if (insn->opcode == SASS_STL)
        sass_regset_merge(&state->stored, &inputs);
    if (insn->opcode == SASS_R2P)
        inputs = state->stored;
    SASS_EACH_WRITE (span, insn)
        EACH_REGISTER(reg, *span)
        {
            unsigned i = find_derived(state, reg);
            if (insn->opcode == SASS_LDL && i < state->derived_count)
                state->derived[i] = state->derived[--state->derived_count];
            if (insn->opcode == SASS_LDL || i == MAX_DERIVED || (reg >= SASS_UR(0) && reg < SASS_P(0)))
                continue;
            struct derived next = {reg, inputs};
            if (i < state->derived_count && sass_is_guarded(insn))
                sass_regset_merge(&next.from, &state->derived[i].from);
            state->derived[i] = next;
            state->derived_count += i == state->derived_count;
        }
}

bool is_exempt(const struct listing *listing, uint32_t original, const struct sass_access *access)
{
    if (access->space == GMC_SPACE_CONSTANT)
        return (access->bank != USER_BANK && (access->bank || !listing->function->is_kernel)) ||
               !sass_is_guarded(
                   &listing->source->lines[original].insn); /* it may have been hoisted past its condition */
    if (access->space != GMC_SPACE_LOCAL)
        return false;
    if (access->base.first == SASS_SP && !access->uniform.count && access->offset >= 0)
        return true;
    ARRAY_EACH (mark, listing->function->marks)
        if (mark->kind == CUBIN_MARK_SPILL && mark->offset == original * SASS_WORD_BYTES)
            return true;
    return false;
}

/* Of a generic address within one array in shared or local memory, only the low word is checked. */
static void require_seen(struct listing *listing, uint32_t at, const struct coverage *state,
                         const struct sass_access *access, struct sass_span part)
{
    EACH_REGISTER(reg, part)
    if (!sass_regset_has(&state->checked, reg) && (reg == part.first || access->space != GMC_SPACE_GENERIC))
        complain(listing, at, "no check has seen %s", name_of(reg).text);
}

static void require_checks(struct listing *listing, uint32_t at, const struct coverage *state)
{
    const struct line *line = &listing->lines[at];
    struct sass_accesses all = accesses_of(&line->insn);
    for (const struct sass_access *access = all.items; access < all.items + all.count; access++) {
        if (all.unsupported || is_exempt(listing, line->original, access))
            continue;
        if (!state->any_checked)
            complain(listing, at, "no check comes before it");
        require_seen(listing, at, state, access, access->base);
        require_seen(listing, at, state, access, access->uniform);
    }
}

/* Its guard has been replaced, or a branch leads round it. */
static bool heeds_verdict(const struct listing *listing, const struct line *line)
{
    const struct line *before = line - 1;
    while (before->insn.opcode == SASS_NOP)
        before--;
    return sass_get(line->insn.word ^ as_written(listing, line)->word, SASS_GUARD) ||
           (is_inserted(before) && before->edge_count && before->falls_through);
}

static void step(struct listing *listing, uint32_t at, void *opaque)
{
    struct coverage *state = opaque;
    const struct line *line = &listing->lines[at];
    if (line->thunk != NO_LINE)
        state->judged = line->upcoming;
    if (is_inserted(line)) {
        derive(state, &line->insn);
        return;
    }
    if ((state->judged != line->original || !heeds_verdict(listing, line)) && !sass_never_runs(&line->insn))
        require_checks(listing, at, state);
    SASS_EACH_WRITE (span, &line->insn)
        sass_regset_remove(&state->checked, *span);
    if (line->insn.opcode == SASS_CALL_ABS)
        state->checked = (struct sass_regset){0};
    state->judged = NO_LINE;
    state->derived_count = 0;
    state->stored = (struct sass_regset){0};
}

static void not_taken(const struct listing *listing, uint32_t at, void *opaque)
{
    struct coverage *state = opaque;
    if (!is_inserted(&listing->lines[at]))
        return;
    struct sass_regset inputs = inputs_of(state, &listing->lines[at].insn);
    sass_regset_merge(&state->checked, &inputs);
    state->any_checked = true;
}

static bool merge(void *opaque, const void *other)
{
    struct coverage *into = opaque;
    const struct coverage *from = other;
    bool changed =
        (into->any_checked && !from->any_checked) || (into->judged != NO_LINE && into->judged != from->judged);
    into->any_checked &= from->any_checked;
    into->judged = into->judged == from->judged ? into->judged : NO_LINE;
    for (size_t i = 0; i < COUNT_OF(into->checked.bits); i++) {
        changed |= into->checked.bits[i] & ~from->checked.bits[i];
        into->checked.bits[i] &= from->checked.bits[i];
    }
    return changed;
}

void judge_coverage(struct listing *listing)
{
    listing_solve(listing, &(struct analysis){sizeof(struct coverage), step, not_taken, merge},
                  &(struct coverage){.judged = NO_LINE});
}
