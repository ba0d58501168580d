#include "sass/assembler.h"

#include <string.h>

#include "sass/arch.h"
#include "sass/flow.h"

enum {
    LONG_AGO = -64,
    ALIAS = 1 << 30,      /* marks a label that holds another */
    BRANCH_STALL = 5,     /* ptxas never gives a branch less */
    BARRIER_LATENCY = 2,  /* from setting a scoreboard to waiting on it */
    BLOCK_ALIGNMENT = 8,  /* sections are multiples of 128 bytes */
    PREFETCH_PADDING = 8, /* NOPs after the last instruction */
};

void sass_assembler_init(struct sass_assembler *as, const struct sass_arch *arch)
{
    *as = (struct sass_assembler){.arch = arch, .guard = SASS_PT, .cycle = -LONG_AGO};
}

void sass_assembler_deinit(struct sass_assembler *as)
{
    free(as->words.items);
    free(as->labels.items);
    free(as->fixups.items);
}

uint32_t sass_here(const struct sass_assembler *as)
{
    return as->words.count * SASS_WORD_BYTES;
}

sass_label sass_new_label(struct sass_assembler *as)
{
    ARRAY_PUSH(as->labels, UINT32_MAX);
    return as->labels.count - 1;
}

void sass_bind_at(struct sass_assembler *as, sass_label label, uint32_t offset)
{
    as->labels.items[label] = offset / SASS_WORD_BYTES;
}

void sass_alias(struct sass_assembler *as, sass_label label, sass_label target)
{
    as->labels.items[label] = ALIAS | target;
}

void sass_aim_from(struct sass_assembler *as, sass_label label, uint32_t offset)
{
    ARRAY_PUSH(as->fixups, {as->words.count - 1, offset, label});
}

void sass_aim(struct sass_assembler *as, sass_label label)
{
    sass_aim_from(as, label, sass_here(as) - SASS_WORD_BYTES);
}

static sass_word scheduled(sass_word word, unsigned stall)
{
    sass_set(&word, SASS_NO_YIELD, 1);
    sass_set(&word, SASS_WRITE_BARRIER, SASS_NO_BARRIER);
    sass_set(&word, SASS_READ_BARRIER, SASS_NO_BARRIER);
    sass_set_stall(&word, stall);
    return word;
}

static sass_word nop(unsigned stall)
{
    sass_word word = SASS_NOP;
    sass_set(&word, SASS_FORM, SASS_B_IMMEDIATE);
    sass_set(&word, SASS_GUARD, SASS_PT);
    return scheduled(word, stall);
}

void sass_pad(struct sass_assembler *as, uint32_t offset)
{
    while (sass_here(as) < offset)
        ARRAY_PUSH(as->words, nop(0));
}

static void end_reuse(struct sass_assembler *as)
{
    if (as->words.count)
        sass_set(&as->words.items[as->words.count - 1], SASS_REUSE, 0);
}

static bool just_joined(const struct sass_assembler *as)
{
    return as->joined + 2 * SASS_MAX_STALL > as->cycle;
}

void sass_bind_after(struct sass_assembler *as, sass_label label, const struct sass_regset *written)
{
    sass_bind_at(as, label, sass_here(as));
    if (!just_joined(as))
        as->written_before_join = (struct sass_regset){0};
    sass_regset_merge(&as->written_before_join, written);
    as->joined = as->cycle;
}

void sass_bind(struct sass_assembler *as, sass_label label, bool joins)
{
    struct sass_regset all;
    memset(&all, 0xff, sizeof all);
    if (joins)
        sass_bind_after(as, label, &all);
    else
        sass_bind_at(as, label, sass_here(as));
}

void sass_pause(struct sass_assembler *as, unsigned cycles)
{
    /* A longer stall on the previous instruction is free, unless a branch can come in between. */
    if (cycles && as->words.count && as->joined != as->cycle) {
        sass_word *previous = &as->words.items[as->words.count - 1];
        unsigned stall = sass_get(*previous, SASS_STALL);
        unsigned more = stall + cycles > SASS_MAX_STALL ? SASS_MAX_STALL - stall : cycles;
        sass_set_stall(previous, stall + more);
        as->cycle += more;
        cycles -= more;
    }
    end_reuse(as);
    while (cycles) {
        unsigned stall = cycles > SASS_MAX_STALL ? SASS_MAX_STALL : cycles;
        ARRAY_PUSH(as->words, nop(stall));
        as->cycle += stall;
        cycles -= stall;
    }
}

static void pause_until(struct sass_assembler *as, int64_t cycle)
{
    sass_pause(as, cycle > as->cycle ? cycle - as->cycle : 0);
}

static void append(struct sass_assembler *as, const struct sass_insn *insn)
{
    unsigned written = sass_get(insn->word, SASS_WRITE_BARRIER), read = sass_get(insn->word, SASS_READ_BARRIER);
    if (sass_has_fixed_latency(insn))
        SASS_EACH_WRITE (span, insn)
            for (unsigned reg = span->first; reg < span->first + span->count; reg++) {
                as->written[reg] = as->cycle;
                as->writer[reg] = insn->unit;
            }
    if (written < SASS_BARRIERS)
        as->barrier_set[written] = as->cycle;
    if (read < SASS_BARRIERS)
        as->barrier_set[read] = as->cycle;
    ARRAY_PUSH(as->words, insn->word);
    as->cycle += sass_get(insn->word, SASS_STALL);
}

static int64_t later(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* When `reg` can be read. Whatever branched here may have written it just before the branch; only tensor
 * instructions take longer than is allowed for, and their results are never addresses. */
static int64_t ready(const struct sass_assembler *as, unsigned reg, enum sass_unit reader)
{
    enum sass_unit slowest =
        reg >= SASS_FIRST_UNIFORM && reg < SASS_FIRST_PREDICATE ? SASS_UNIT_TO_UNIFORM : SASS_UNIT_DOUBLE;
    int64_t cycle = as->written[reg] + sass_read_latency(as->arch, as->writer[reg], reg, reader);
    if (just_joined(as) && sass_regset_has(&as->written_before_join, reg))
        cycle = later(cycle, as->joined - BRANCH_STALL - 1 + sass_read_latency(as->arch, slowest, reg, reader));
    return cycle;
}

static bool touches(const struct sass_regset *set, struct sass_span span)
{
    for (unsigned reg = span.first; reg < span.first + span.count; reg++)
        if (sass_regset_has(set, reg))
            return true;
    return false;
}

static int64_t earliest_issue(const struct sass_assembler *as, const struct sass_insn *insn, unsigned wait)
{
    int64_t cycle = as->cycle;
    SASS_EACH_READ (span, insn) {
        bool is_guard = span == insn->reads && sass_is_guarded(insn) && span->first >= SASS_FIRST_PREDICATE;
        for (unsigned reg = span->first; reg < span->first + span->count; reg++)
            cycle = later(cycle, ready(as, reg, is_guard ? SASS_UNIT_CONTROL : insn->unit));
    }
    SASS_EACH_WRITE (span, insn)
        for (unsigned reg = span->first; reg < span->first + span->count; reg++)
            if (as->writer[reg] != insn->unit)
                cycle = later(cycle, ready(as, reg, SASS_UNIT_ALU));
    for (unsigned barrier = 0; barrier < SASS_BARRIERS; barrier++)
        if (wait >> barrier & 1)
            cycle = later(cycle, as->barrier_set[barrier] + BARRIER_LATENCY);
    return cycle;
}

/* Goes by the first register of each operand, since the decoder may overstate the rest. */
static bool surely_reads(const struct sass_insn *insn, struct sass_span result)
{
    if (insn->unit == SASS_UNIT_TENSOR)
        return sass_span_has(result, sass_get(insn->word, SASS_SRC_A)) ||
               sass_span_has(result, sass_get(insn->word, SASS_SRC_32));
    SASS_EACH_READ (span, insn)
        if (!insn->inexact && sass_span_has(result, span->first) && span->first < SASS_FIRST_PREDICATE)
            return true;
    return false;
}

/* An added scoreboard makes others wait longer, and is of no use if the result is read before any new instruction or
 * branch comes. */
static void drop_needless_barriers(struct sass_assembler *as, const struct sass_insn *reader)
{
    for (unsigned i = as->tracked_count; i-- > 0;)
        if (surely_reads(reader, as->tracked[i].result)) {
            sass_set(&as->words.items[as->tracked[i].at], SASS_WRITE_BARRIER, SASS_NO_BARRIER);
            as->tracked[i] = as->tracked[--as->tracked_count];
        }
    if (reader->unit == SASS_UNIT_CONTROL)
        as->tracked_count = 0;
}

/* A wait does not see a scoreboard that was set in the cycle before. ptxas allows only for its own. */
static bool waits_too_soon(const struct sass_assembler *as, const struct sass_insn *insn)
{
    sass_word previous = as->words.count ? as->words.items[as->words.count - 1] : 0;
    return sass_get(previous, SASS_STALL) == BARRIER_LATENCY - 1 &&
           sass_get(insn->word, SASS_WAIT) & (sass_barrier_mask(sass_get(previous, SASS_WRITE_BARRIER)) |
                                              sass_barrier_mask(sass_get(previous, SASS_READ_BARRIER)));
}

void sass_copy(struct sass_assembler *as, const struct sass_insn *insn)
{
    if (as->cycle < as->settled) {
        bool leaves = insn->unit == SASS_UNIT_CONTROL || insn->inexact || insn->opcode == SASS_P2R;
        pause_until(as, leaves ? as->settled : earliest_issue(as, insn, 0));
    }
    drop_needless_barriers(as, insn);
    if (waits_too_soon(as, insn))
        sass_set_stall(&as->words.items[as->words.count - 1], BARRIER_LATENCY);
    if (insn->added_barrier && as->tracked_count < SASS_MAX_TRACKED) {
        struct sass_span surely_written = {insn->writes[0].first, insn->inexact ? 1 : insn->writes[0].count};
        as->tracked[as->tracked_count++] = (struct sass_tracked){as->words.count, surely_written};
    }
    append(as, insn);
}

static unsigned wait_for_own(const struct sass_assembler *as, const struct sass_insn *insn)
{
    if (!as->loading_barriers)
        return 0;
    bool conflict = insn->unit == SASS_UNIT_CONTROL;
    SASS_EACH_READ (span, insn)
        conflict |= touches(&as->loading, *span);
    SASS_EACH_WRITE (span, insn)
        conflict |= touches(&as->loading, *span) || touches(&as->storing, *span);
    return conflict ? as->loading_barriers : 0;
}

static int64_t longest_latency(const struct sass_assembler *as, enum sass_unit writer, unsigned reg)
{
    return later(sass_read_latency(as->arch, writer, reg, SASS_UNIT_DOUBLE),
                 sass_read_latency(as->arch, writer, reg, SASS_UNIT_GLOBAL));
}

static void track(struct sass_assembler *as, struct sass_insn *insn)
{
    if (sass_has_fixed_latency(insn)) {
        SASS_EACH_WRITE (span, insn)
            as->settled = later(as->settled, as->cycle + longest_latency(as, insn->unit, span->first));
        return;
    }
    sass_set(&insn->word, insn->write_count ? SASS_WRITE_BARRIER : SASS_READ_BARRIER, as->barrier);
    as->loading_barriers |= sass_barrier_mask(as->barrier);
    SASS_EACH_READ (span, insn)
        sass_regset_add(&as->storing, *span);
    SASS_EACH_WRITE (span, insn)
        sass_regset_add(&as->loading, *span);
}

void sass_emit(struct sass_assembler *as, sass_word word)
{
    struct sass_insn insn;
    sass_set(&word, SASS_GUARD, as->guard);
    sass_decode(as->arch, word, &insn);
    unsigned wait = as->wait | wait_for_own(as, &insn);
    pause_until(as, earliest_issue(as, &insn, wait));
    as->wait = as->tracked_count = 0;
    if (as->loading_barriers && !(as->loading_barriers & ~wait)) {
        as->loading = as->storing = (struct sass_regset){0};
        as->loading_barriers = 0;
    }
    insn.word = scheduled(word, insn.unit == SASS_UNIT_CONTROL ? BRANCH_STALL : 1);
    sass_set(&insn.word, SASS_WAIT, wait);
    track(as, &insn);
    append(as, &insn);
}

void sass_finish_loads(struct sass_assembler *as)
{
    as->wait |= as->loading_barriers;
    if (as->wait) {
        unsigned guard = as->guard;
        as->guard = SASS_PT;
        sass_emit(as, nop(1));
        as->guard = guard;
    }
}

void sass_settle(struct sass_assembler *as)
{
    sass_finish_loads(as);
    pause_until(as, as->settled);
}

sass_word *sass_assembler_finish(struct sass_assembler *as, uint32_t *count)
{
    ARRAY_EACH (fixup, as->fixups) {
        uint32_t target = as->labels.items[fixup->label];
        if (target & ALIAS && target != UINT32_MAX)
            target = as->labels.items[target & ~ALIAS];
        assert(target < ALIAS);
        sass_retarget(as->arch, &as->words.items[fixup->at], fixup->from, (int64_t)target * SASS_WORD_BYTES);
    }
    sass_pad(as, ROUND_UP(as->words.count + PREFETCH_PADDING, BLOCK_ALIGNMENT) * SASS_WORD_BYTES);
    *count = as->words.count;
    return TAKE(as->words.items);
}
