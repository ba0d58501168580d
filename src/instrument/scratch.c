#include "instrument/scratch.h"

#include <string.h>

/* Roughly in cycles. */
enum cost {
    COST_RAISE = 1,
    COST_WAIT = 20,
    COST_TENSOR = TENSOR_PAUSE,
    COST_BORROW = 80,
    COST_SLOW_WAIT = 400,
    COST_UNSAFE = 1 << 16,
    COST_IMPOSSIBLE = 1 << 24,
};

void scratch_init(struct scratch *scratch, const struct moment *now)
{
    *scratch = (struct scratch){.saved = now->saved};
    /* A scoreboard counts, so sharing one means waiting for the program's loads too. */
    unsigned idle = ~now->pending->busy & SASS_ALL_BARRIERS, quick = ~now->pending->slow & SASS_ALL_BARRIERS;
    scratch->barrier = 31 - __builtin_clz(idle ? idle : quick ? quick : SASS_ALL_BARRIERS);
    sass_regset_add(&scratch->taken, (struct sass_span){SASS_SP, 1});
}

void scratch_add_input(struct scratch *scratch, const struct moment *now, struct sass_span input)
{
    sass_regset_add(&scratch->taken, input);
    for (unsigned reg = input.first; reg < input.first + input.count; reg++)
        scratch->wait |= now->pending->writes[reg];
}

static unsigned in_flight(const struct moment *now, unsigned reg)
{
    return now->pending->writes[reg] | now->pending->reads[reg];
}

/* A store with no scoreboard has read its operands once a later one, which saves them, has read its own. */
static bool must_borrow(const struct function *f, const struct moment *now, unsigned reg)
{
    return f->options->force_spill || sass_regset_has(now->live, reg) || in_flight(now, reg) & ~SASS_ALL_BARRIERS;
}

static unsigned cost_of(const struct scratch *scratch, const struct function *f, const struct moment *now,
                        struct sass_span span)
{
    unsigned waits = 0, cost = 0;
    bool borrows = false, tensor = false;
    for (unsigned reg = span.first; reg < span.first + span.count; reg++) {
        if (sass_regset_has(&scratch->taken, reg))
            return COST_IMPOSSIBLE;
        cost += sass_regset_has(&f->warpgroup_registers, reg) ? COST_UNSAFE : 0;
        waits |= in_flight(now, reg) & SASS_ALL_BARRIERS & ~scratch->wait;
        borrows |= must_borrow(f, now, reg);
        tensor |= sass_regset_has(&f->tensor_registers, reg);
    }
    cost += waits & now->pending->slow ? COST_SLOW_WAIT : waits ? COST_WAIT : 0;
    cost += span.first + span.count + SASS_HIDDEN_REGISTERS > (int)f->registers ? COST_RAISE : 0;
    return cost + (borrows ? COST_BORROW : 0) + (tensor ? COST_TENSOR : 0);
}

/* Callers keep values in the registers above a function's own, and USETMAXREG counts on the original count. */
static unsigned usable_registers(const struct function *f, const struct moment *now)
{
    unsigned count = f->registers;
    if (f->resizes && now->pending->limit < count)
        count = now->pending->limit;
    else if (!f->resizes && f->source->is_kernel && !f->options->force_spill)
        count = sass_register_ceiling(f->arch, count);
    count = count > SASS_RZ ? SASS_RZ : count;
    return count > GMC_SITE_SAVED_REGISTERS + SASS_HIDDEN_REGISTERS ? count - SASS_HIDDEN_REGISTERS
                                                                    : GMC_SITE_SAVED_REGISTERS;
}

unsigned scratch_take(struct scratch *scratch, struct function *f, const struct moment *now, unsigned count)
{
    struct sass_span best = {0, count};
    unsigned lowest = UINT32_MAX, usable = usable_registers(f, now);
    for (struct sass_span span = {0, count}; span.first + count <= usable && lowest; span.first += count) {
        unsigned cost = cost_of(scratch, f, now, span);
        if (cost < lowest) {
            lowest = cost;
            best = span;
        }
    }
    assert(lowest < COST_IMPOSSIBLE);
    bool borrows = false;
    for (unsigned reg = best.first; reg < best.first + count; reg++) {
        scratch->wait |= in_flight(now, reg) & SASS_ALL_BARRIERS;
        scratch->pauses |= sass_regset_has(&f->tensor_registers, reg);
        borrows |= must_borrow(f, now, reg);
        scratch->must_store |= in_flight(now, reg) & ~SASS_ALL_BARRIERS;
    }
    if (borrows) {
        scratch->borrowed.spans[scratch->borrowed.count++] = best;
        scratch->wait |= now->pending->writes[SASS_SP];
    }
    sass_regset_add(&scratch->taken, best);
    if (best.first + count + SASS_HIDDEN_REGISTERS > f->registers)
        f->registers = best.first + count + SASS_HIDDEN_REGISTERS;
    return best.first;
}

/* The later a borrowed predicate is needed again, the less is waited for it. */
static unsigned idle_for(const struct moment *now, unsigned predicate)
{
    enum { FAR_ENOUGH = 12 };
    if (in_flight(now, SASS_P(predicate)))
        return 0;
    unsigned count = 0;
    while (count < now->ahead_count && count < FAR_ENOUGH &&
           !sass_reads(&now->ahead[count], (struct sass_span){SASS_P(predicate), 1}))
        count++;
    return 1 + count;
}

/* Returns SASS_PT if none is free, unless it `must` have one. */
static unsigned take_predicate(struct scratch *scratch, struct function *f, const struct moment *now, bool must)
{
    unsigned choice = SASS_PT;
    bool is_free = false;
    for (unsigned p = SASS_PREDICATES; p-- > 0 && !is_free;) {
        if (sass_regset_has(&scratch->taken, SASS_P(p)))
            continue;
        is_free = !must_borrow(f, now, SASS_P(p)) && !in_flight(now, SASS_P(p));
        if (is_free || choice == SASS_PT || idle_for(now, p) > idle_for(now, choice))
            choice = p;
    }
    if (!is_free && !must)
        return SASS_PT;
    assert(choice != SASS_PT);
    sass_regset_add(&scratch->taken, (struct sass_span){SASS_P(choice), 1});
    if (!is_free) {
        scratch->wait |= in_flight(now, SASS_P(choice));
        scratch->kept[scratch->kept_count].predicate = choice;
        scratch->kept[scratch->kept_count++].keeper = scratch_take(scratch, f, now, 1);
    }
    return choice;
}

void scratch_take_rest(struct scratch *scratch, struct function *f, const struct moment *now, unsigned wanted)
{
    if (!f->arch->traits->constant_operands)
        scratch->spare_pair = scratch_take(scratch, f, now, 2);
    if (!f->arch->traits->hopper_flow || f->arch->traits->wide_compare == SASS_COMPARE_HALVES)
        scratch->spare_predicate = take_predicate(scratch, f, now, true);
    for (unsigned p; scratch->predicate_count < wanted &&
                     (p = take_predicate(scratch, f, now, !scratch->predicate_count)) != SASS_PT;)
        scratch->predicates[scratch->predicate_count++] = p;
}

/* R1 is only known to be aligned to 8 bytes. */
static void move_borrowed(const struct scratch *scratch, struct sass_assembler *as,
                          void (*move)(struct sass_assembler *, unsigned, unsigned, unsigned, int32_t))
{
    int32_t offset = FRAME_OFFSET(borrowed);
    for (const struct sass_span *span = scratch->borrowed.spans;
         span < scratch->borrowed.spans + scratch->borrowed.count; span++)
        for (unsigned word = 0; word < span->count; word += 2, offset += 8)
            move(as, span->first + word, span->count == 1 ? 1 : 2, SASS_SP, offset);
}

void scratch_lend(const struct scratch *scratch, struct sass_assembler *as)
{
    as->barrier = scratch->barrier;
    as->spare_pair = scratch->spare_pair;
    as->spare_predicate = scratch->spare_predicate;
}

void scratch_begin(const struct scratch *scratch, struct sass_assembler *as)
{
    scratch_lend(scratch, as);
    as->wait |= scratch->wait;
    if (scratch->pauses)
        sass_pause(as, TENSOR_PAUSE);
    if (scratch->must_store || !scratch->saved ||
        memcmp(scratch->saved, &scratch->borrowed, sizeof *scratch->saved) != 0)
        move_borrowed(scratch, as, emit_store_local);
    if (scratch->saved && scratch->borrowed.count)
        *scratch->saved = scratch->borrowed;
    for (unsigned i = 0; i < scratch->kept_count; i++)
        emit_select(as, scratch->kept[i].keeper, scratch->kept[i].predicate | SASS_NOT, SASS_RZ, sass_imm(1));
}

void scratch_end(const struct scratch *scratch, struct sass_assembler *as)
{
    as->barrier = scratch->barrier;
    for (unsigned i = 0; i < scratch->kept_count; i++)
        emit_compare(as, scratch->kept[i].predicate, SASS_NE, SASS_UNSIGNED, scratch->kept[i].keeper, sass_imm(0),
                     SASS_FALSE);
    move_borrowed(scratch, as, emit_load_local);
    sass_finish_loads(as);
}
