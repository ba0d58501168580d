#include "judges.h"

enum { LONGEST_SKIP = 4, MAX_HOPS = 1024 };

struct visit {
    uint32_t at, position;
};

/* A position counts original instructions in their new order, which differs only within basic blocks. */
struct undo {
    struct listing *listing;
    const struct listing *source;
    uint32_t *order;    /* the original at each position */
    uint32_t *declared; /* for each line, the original that the edit says it is, plus 1 */
    uint32_t *position; /* for each line that is reached */
    uint32_t last_moved;
    ARRAY(struct visit) work;
};

static sass_word without_target(const struct sass_insn *insn)
{
    sass_word word = insn->word;
    if (sass_target_kind(insn) != SASS_TARGET_NONE)
        sass_retarget(insn->arch, &word, 0, SASS_WORD_BYTES);
    return word;
}

static bool same_insn(const struct sass_insn *new, const struct sass_insn *old)
{
    if (new->opcode != old->opcode)
        return false;
    sass_word difference = without_target(new) ^ without_target(old);
    if (old->memory)
        sass_set(&difference, SASS_GUARD, 0);
    return !(difference << (128 - SASS_STALL.low));
}

/* Reads of constant banks aside. */
static bool has_effects(const struct sass_insn *insn)
{
    return !sass_has_fixed_latency(insn) && accesses_of(insn).items[0].space != GMC_SPACE_CONSTANT;
}

static bool feeds(const struct sass_insn *writer, const struct sass_insn *other)
{
    SASS_EACH_WRITE (span, writer)
        if (sass_reads(other, *span) || sass_writes(other, *span))
            return true;
    return false;
}

static bool may_swap(const struct sass_insn *a, const struct sass_insn *b)
{
    return !feeds(a, b) && !feeds(b, a) && a->unit != SASS_UNIT_CONTROL && b->unit != SASS_UNIT_CONTROL &&
           !(has_effects(a) && has_effects(b));
}

static void find_order(struct undo *undo, const uint32_t *moved)
{
    const struct line *old = undo->source->lines;
    for (uint32_t index = 0, start = 0; index < undo->source->count; index++) {
        if (old[index].targeted || (index && (old[index - 1].edge_count || !old[index - 1].falls_through)))
            start = index;
        uint32_t position = index;
        for (; position > start && moved[undo->order[position - 1]] > moved[index]; position--) {
            undo->order[position] = undo->order[position - 1];
            if (!may_swap(&old[undo->order[position]].insn, &old[index].insn))
                complain(undo->listing, moved[index] / SASS_WORD_BYTES, "it has passed an instruction it depends on");
        }
        undo->order[position] = index;
    }
}

static void declare(struct undo *undo, uint32_t index, uint32_t offset)
{
    uint32_t at = offset / SASS_WORD_BYTES;
    if (at >= undo->listing->count || !same_insn(&undo->listing->lines[at].insn, &undo->source->lines[index].insn))
        complain(undo->listing, 0, "the instruction from %#x is not at %#x", index * SASS_WORD_BYTES, offset);
    else
        undo->declared[at] = index + 1;
}

/* NOPs and plain jumps cannot be told from inserted ones, so they count as inserted. */
static uint32_t skip_idle(const struct undo *undo, uint32_t position)
{
    for (int hops = 0; position < undo->source->count; hops++) {
        const struct line *old = &undo->source->lines[undo->order[position]];
        if (hops == MAX_HOPS)
            return undo->source->count; /* an endless loop */
        if (old->insn.opcode == SASS_NOP)
            position++;
        else if (old->insn.opcode == SASS_BRA && !sass_is_conditional(&old->insn))
            position = listing_target(undo->source, undo->order[position]);
        else
            break;
    }
    return position;
}

static void go(struct undo *undo, uint32_t at, uint32_t position)
{
    if (at < undo->listing->count)
        ARRAY_PUSH(undo->work, {at, skip_idle(undo, position)});
}

/* A site puts its return offset into a register, and jumps. */
static bool calls_thunk(const struct listing *listing, uint32_t at)
{
    const struct line *line = &listing->lines[at], *before = line - 1;
    return at && line->insn.opcode == SASS_BRA && !sass_is_conditional(&line->insn) && is_inserted(before) &&
           before->insn.opcode == SASS_MOV && sass_get(before->insn.word, SASS_FORM) == SASS_B_IMMEDIATE &&
           sass_get(before->insn.word, SASS_IMMEDIATE) == (at + 1) * SASS_WORD_BYTES;
}

/* An access that the whole warp makes is suppressed by a branch round it. */
static bool skips_access(const struct undo *undo, uint32_t at, uint32_t target)
{
    const struct line *lines = undo->listing->lines;
    uint32_t upcoming = lines[at].upcoming, accesses = 0;
    if (upcoming == NO_LINE || !lines[at].falls_through || target - at > LONGEST_SKIP)
        return false;
    const struct sass_insn *old = &undo->source->lines[upcoming].insn;
    for (uint32_t i = at + 1; i < target; i++)
        if (old->memory && same_insn(&lines[i].insn, old))
            accesses++;
        else if (lines[i].insn.opcode != SASS_NOP)
            return false;
    return accesses == 1;
}

static void visit_inserted(struct undo *undo, uint32_t at, uint32_t position)
{
    struct listing *listing = undo->listing;
    struct line *line = &listing->lines[at];
    if (calls_thunk(listing, at)) {
        line->thunk = listing_target(listing, at);
        line->falls_through = true;
    } else if (sass_flow(&line->insn) <= SASS_FLOW_BRANCH) {
        listing_connect(listing, at);
    } else {
        complain(listing, at, "it leaves the function's control flow");
    }
    if (line->edge_count)
        go(undo, listing_target(listing, at), position + skips_access(undo, at, listing_target(listing, at)));
    if (line->falls_through)
        go(undo, at + 1, position);
}

static void visit_original(struct undo *undo, uint32_t at, uint32_t position)
{
    struct listing *listing = undo->listing;
    const struct line *line = &listing->lines[at], *old = &undo->source->lines[line->original];
    listing_connect(listing, at);
    for (uint32_t i = 0; i < line->edge_count && i < old->edge_count; i++)
        go(undo, listing->edges.items[line->first_edge + i], undo->source->edges.items[old->first_edge + i]);
    if (line->falls_through)
        go(undo, at + 1, position + 1);
    enum sass_target_kind kind = sass_target_kind(&old->insn);
    if (kind == SASS_TARGET_CODE)
        go(undo, listing_target(listing, at), listing_target(undo->source, line->original));
    else if (kind != SASS_TARGET_NONE && listing_target(listing, at) != listing_target(undo->source, line->original))
        complain(listing, at, "the address that it takes has changed");
}

/* The edit names two copies of an instruction. Any others are in the cold part, and are known by their words. */
static void visit(struct undo *undo, uint32_t at, uint32_t position)
{
    struct line *line = &undo->listing->lines[at];
    if (line->reached) {
        if (undo->position[at] != position)
            complain(undo->listing, at, "paths from two places in the original meet here");
        return;
    }
    line->reached = true;
    undo->position[at] = position;
    line->upcoming = position < undo->source->count ? undo->order[position] : NO_LINE;
    uint32_t declared = undo->declared[at] - 1;
    bool idle = line->insn.opcode == SASS_NOP || (line->insn.opcode == SASS_BRA && !sass_is_conditional(&line->insn));
    if (declared != NO_LINE && !idle && declared != line->upcoming) {
        complain(undo->listing, at, "the instruction from %#x should run here", line->upcoming * SASS_WORD_BYTES);
        return;
    }
    if (!idle && (declared != NO_LINE || (at > undo->last_moved && line->upcoming != NO_LINE &&
                                          same_insn(&line->insn, &undo->source->lines[line->upcoming].insn))))
        line->original = line->upcoming;
    (is_inserted(line) ? visit_inserted : visit_original)(undo, at, position);
}

/* An operand that is kept for the next instruction would be stale after any other. */
static void check_reuse(struct undo *undo)
{
    struct listing *listing = undo->listing;
    for (uint32_t at = 0; at + 1 < listing->count; at++) {
        const struct line *line = &listing->lines[at];
        if (line->reached && sass_get(line->insn.word, SASS_REUSE) &&
            (is_inserted(line) || !same_insn(&line[1].insn, &undo->source->lines[line->original + 1].insn)))
            complain(listing, at, "it keeps an operand for an instruction that no longer follows");
    }
}

void undo_rewrite(struct listing *listing, const struct cubin_edit *edit)
{
    AUTO_FREE uint32_t *order = xcalloc(listing->source->count, sizeof *order);
    AUTO_FREE uint32_t *declared = xcalloc(listing->count, sizeof *declared);
    AUTO_FREE uint32_t *position = xcalloc(listing->count, sizeof *position);
    struct undo undo = {listing, listing->source, order, declared, position, 0, {0}};
    for (uint32_t index = 0; index < listing->source->count; index++) {
        declare(&undo, index, edit->moved[index]);
        if (edit->copied[index])
            declare(&undo, index, edit->copied[index]);
        if (edit->moved[index] / SASS_WORD_BYTES > undo.last_moved)
            undo.last_moved = edit->moved[index] / SASS_WORD_BYTES;
    }
    if (listing->problems)
        return;
    find_order(&undo, edit->moved);
    for (go(&undo, 0, 0); undo.work.count;) {
        struct visit next = undo.work.items[--undo.work.count];
        visit(&undo, next.at, next.position);
    }
    free(undo.work.items);
    check_reuse(&undo);
}
