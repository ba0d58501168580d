#include "instrument/sink.h"

#include <string.h>

#include "instrument/check.h"

enum { MAX_RUN = 16, MAX_GAP = 24, BARRIER_LATENCY = 2 };

static bool is_movable(const struct function *f, uint32_t index)
{
    const struct site *site = &f->sites.items[f->first_site[index]];
    return f->first_site[index] != f->first_site[index + 1] && site->access.shape != GMC_SHAPE_BULK &&
           (site->method <= METHOD_MEMO || site->method == METHOD_LOOKUP);
}

static bool conflict(const struct sass_insn *a, const struct sass_insn *b)
{
    SASS_EACH_WRITE (span, a)
        if (sass_reads(b, *span) || sass_writes(b, *span))
            return true;
    SASS_EACH_WRITE (span, b)
        if (sass_reads(a, *span))
            return true;
    return false;
}

static unsigned barriers_of(const struct sass_insn *insn)
{
    return sass_barrier_mask(sass_get(insn->word, SASS_WRITE_BARRIER)) |
           sass_barrier_mask(sass_get(insn->word, SASS_READ_BARRIER));
}

static bool can_pass(const struct sass_insn *access, const struct sass_insn *other)
{
    bool plain =
        (sass_has_fixed_latency(other) && other->unit != SASS_UNIT_CONTROL && other->unit != SASS_UNIT_TENSOR &&
         other->opcode != SASS_NOP && other->opcode != SASS_CS2R && other->opcode != SASS_LEPC) ||
        other->opcode == SASS_LDC;
    return plain && !other->inexact && !conflict(access, other) &&
           !(barriers_of(access) & sass_get(other->word, SASS_WAIT)) &&
           !sass_writes(other, (struct sass_span){SASS_SP, 1});
}

/* Whether the instructions from `begin` up to the access at `index` compute something that its check reads. */
static bool computes_input(const struct function *f, uint32_t begin, uint32_t index)
{
    struct check check = check_of(f, &f->sites.items[f->first_site[index]]);
    struct sass_span inputs[CHECK_MAX_INPUTS];
    for (unsigned k = check_inputs(&check, true, inputs); k-- > 0;)
        for (uint32_t i = begin; i < index; i++)
            if (sass_writes(&f->graph.insns[i], inputs[k]))
                return true;
    return false;
}

/* What follows such a run may count on that wait, which cannot move ahead of what it waits for. */
static bool waits_for_itself(const struct sass_insn *insn, const struct sass_insn *end)
{
    for (unsigned set = 0; insn < end; set |= barriers_of(insn++))
        if (sass_get(insn->word, SASS_WAIT) & set)
            return true;
    return false;
}

/* Returns the access after `gap`, if the run of accesses from `run` up to there can pass all that lies between. */
static uint32_t next_reachable(const struct function *f, uint32_t run, uint32_t gap, uint32_t end)
{
    const struct sass_insn *insns = f->graph.insns;
    if (gap < end && !is_movable(f, gap) && waits_for_itself(insns + run, insns + gap))
        return 0;
    for (uint32_t i = gap; i < end && i <= gap + MAX_GAP; i++) {
        if (is_movable(f, i))
            return i == gap || computes_input(f, gap, i) ? i : 0;
        if (f->first_site[i] != f->first_site[i + 1])
            return 0;
        for (uint32_t k = run; k < gap; k++)
            if (!can_pass(&insns[k], &insns[i]))
                return 0;
    }
    return 0;
}

static void lengthen_stall(struct sass_insn *insn, unsigned cycles)
{
    unsigned stall = sass_get(insn->word, SASS_STALL) + cycles;
    sass_set_stall(&insn->word, stall > SASS_MAX_STALL ? SASS_MAX_STALL : stall);
}

/* Swaps the run [run, gap) with the instructions [gap, next). Those inherit the waits and the cycles that the run stood
 * for; the longest latency that they may need is that of one full stall. */
static void swap(struct function *f, uint32_t run, uint32_t gap, uint32_t next, unsigned owed)
{
    struct sass_insn *insns = f->graph.insns, accesses[MAX_RUN];
    uint32_t originals[MAX_RUN], count = gap - run;
    unsigned waits = 0;
    for (uint32_t i = run; i < gap; i++)
        waits |= sass_get(insns[i].word, SASS_WAIT);
    lengthen_stall(&insns[run - 1], owed);
    sass_set(&insns[run - 1].word, SASS_REUSE, 0);
    sass_set(&insns[next - 1].word, SASS_REUSE, 0);
    sass_set(&insns[gap].word, SASS_WAIT, sass_get(insns[gap].word, SASS_WAIT) | waits);
    if (barriers_of(&insns[next - 1]) & waits && sass_get(insns[next - 1].word, SASS_STALL) < BARRIER_LATENCY)
        lengthen_stall(&insns[next - 1], 1);
    if (sass_get(insns[gap - 1].word, SASS_STALL) < BARRIER_LATENCY)
        lengthen_stall(&insns[gap - 1], 1);

    memcpy(accesses, insns + run, count * sizeof *accesses);
    memcpy(originals, f->original + run, count * sizeof *originals);
    memmove(insns + run, insns + gap, (next - gap) * sizeof *insns);
    memmove(f->original + run, f->original + gap, (next - gap) * sizeof *f->original);
    memcpy(insns + next - count, accesses, count * sizeof *accesses);
    memcpy(f->original + next - count, originals, count * sizeof *originals);
    EACH_SITE (site, f, run, gap)
        site->index += next - gap;
    EACH_SITE (site, f, gap, next)
        site->index -= count;
    for (uint32_t i = run + 1, site = f->first_site[run]; i < next; i++) {
        while (site < f->first_site[next] && f->sites.items[site].index < i)
            site++;
        f->first_site[i] = site;
    }
}

static void sink_in_block(struct function *f, const struct sass_block *block)
{
    for (uint32_t run = block->begin + 1; run < block->end; run++) {
        if (!is_movable(f, run))
            continue;
        /* `owed` is the cycles of the accesses that have not moved yet. */
        uint32_t gap = run + 1;
        unsigned owed = sass_get(f->graph.insns[run].word, SASS_STALL);
        for (uint32_t next; gap - run < MAX_RUN && (next = next_reachable(f, run, gap, block->end)); gap = next + 1) {
            if (next > gap) {
                swap(f, run, gap, next, owed);
                run += next - gap;
                owed = 0;
            }
            owed += sass_get(f->graph.insns[next].word, SASS_STALL);
        }
        run = gap - 1;
    }
}

static bool may_touch_stack(const struct function *f, uint32_t index)
{
    EACH_SITE (site, f, index, index + 1)
        if (site->access.space == GMC_SPACE_LOCAL || site->access.space == GMC_SPACE_GENERIC)
            return true;
    return false;
}

/* After alloca, ptxas may restore R1 before the last accesses to that memory. They would look like errors, and the
 * checks would use it for themselves. */
static void delay_restore(struct function *f, uint32_t index)
{
    struct sass_insn *insns = f->graph.insns;
    uint32_t end = f->graph.blocks.items[f->graph.block_of[index]].end, next = index + 1;
    for (uint32_t i = next; i < end && !conflict(&insns[index], &insns[i]); i++)
        if (may_touch_stack(f, i))
            next = i + 1;
    if (next == index + 1)
        return;
    unsigned owed = sass_get(insns[index].word, SASS_STALL);
    lengthen_stall(&insns[index], SASS_MAX_STALL);
    lengthen_stall(&insns[next - 1], 1);
    swap(f, index, index + 1, next, owed);
}

static void delay_restores(struct function *f)
{
    const struct sass_span stack_pointer = {SASS_SP, 1};
    bool allocated = false;
    ARRAY_EACH (at, f->stack_moves) {
        const struct sass_insn *insn = &f->graph.insns[*at];
        if (sass_reads(insn, stack_pointer))
            allocated |= !sass_stack_change(insn) && insn->opcode != SASS_LOP3;
        else if (allocated)
            delay_restore(f, *at);
    }
}

void sink_accesses(struct function *f)
{
    f->original = xreallocarray(NULL, f->graph.insn_count, sizeof *f->original);
    for (uint32_t i = 0; i < f->graph.insn_count; i++)
        f->original[i] = i;
    delay_restores(f);
    for (uint32_t b = 0; b < f->graph.code_blocks && !f->options->no_optimize; b++)
        sink_in_block(f, &f->graph.blocks.items[b]);
}
