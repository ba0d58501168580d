#include "instrument/plan.h"

#include <string.h>

#include "instrument/slow.h"
#include "sass/liveness.h"

/* How many checks are considered for a merge, and for sharing a branch. */
enum { LOOKBACK = 64, LOOKAHEAD = 32 };

static void compute_liveness(struct block_plan *plan, struct function *f, uint32_t b)
{
    const struct sass_block *block = &f->graph.blocks.items[b];
    if (plan->live.capacity < block->end - block->begin) {
        plan->live.capacity = block->end - block->begin;
        plan->live.items = xreallocarray(plan->live.items, plan->live.capacity, sizeof *plan->live.items);
    }
    plan->insns = f->graph.insns;
    plan->end = block->end;
    struct sass_regset live = f->live_out[b];
    for (uint32_t i = block->end; i-- > block->begin;) {
        sass_live_step(&f->graph.insns[i], &live);
        plan->live.items[i - block->begin] = live;
        if (f->first_site[i] != f->first_site[i + 1])
            slow_choose_verdict(f, i, &live);
    }
}

/* The instruction after the last write of any of the check's inputs. */
static uint32_t ready_at(const struct check *check, bool guards, const uint32_t *after_write, uint32_t floor)
{
    struct sass_span inputs[CHECK_MAX_INPUTS];
    for (unsigned i = check_inputs(check, guards, inputs); i-- > 0;)
        for (unsigned reg = inputs[i].first; reg < inputs[i].first + inputs[i].count; reg++)
            if (after_write[reg] > floor)
                floor = after_write[reg];
    return floor;
}

static void add_check(struct block_plan *plan, const struct function *f, const struct site *site,
                      const uint32_t *after_write, uint32_t after_barrier)
{
    struct check check = check_of(f, site);
    uint32_t floor = site->method == METHOD_LOOKUP ? after_barrier : plan->begin;
    check.version = ready_at(&check, false, after_write, floor);
    /* The slow path needs the stack pointer, and must not run while it is on its way to another value. */
    check.earliest = ready_at(&check, true, after_write, after_write[SASS_SP] > floor ? after_write[SASS_SP] : floor);
    for (size_t back = 1; back <= plan->checks.count && back <= LOOKBACK && !f->options->no_optimize; back++)
        if (check_merge(&plan->checks.items[plan->checks.count - back], &check))
            return;
    if (f->options->no_optimize || site->method > METHOD_LOOKUP)
        check.earliest = site->index;
    ARRAY_PUSH(plan->checks, check);
}

static void reserve_bounds(struct block_plan *plan, struct function *f)
{
    ARRAY_EACH (check, plan->checks)
        direct_reserve(f, check);
}

void plan_enter(struct block_plan *plan, struct function *f, uint32_t b, const bool *skipped)
{
    const struct sass_block *block = &f->graph.blocks.items[b];
    plan->begin = plan->at = block->begin;
    plan_rejoin(plan);
    plan->next = plan->checks.count = 0;
    if (f->first_site[block->begin] == f->first_site[block->end])
        return;
    plan->pending = f->pending_in[b];
    compute_liveness(plan, f, b);
    uint32_t after_write[SASS_REGISTERS] = {0}, after_barrier = block->begin;
    for (uint32_t i = block->begin; i < block->end; i++) {
        EACH_SITE (site, f, i, i + 1)
            if (site->method != METHOD_SLOW && !(skipped && skipped[site - f->sites.items]))
                add_check(plan, f, site, after_write, after_barrier);
        if (function_may_learn_of_free(f, &f->graph.insns[i]))
            after_barrier = i + 1;
        SASS_EACH_WRITE (span, &f->graph.insns[i])
            for (unsigned reg = span->first; reg < span->first + span->count; reg++)
                after_write[reg] = i + 1;
    }
    reserve_bounds(plan, f);
}

void plan_enter_with(struct block_plan *plan, struct function *f, uint32_t block, const check_list *checks)
{
    plan->begin = plan->at = f->graph.blocks.items[block].begin;
    plan->pending = f->pending_in[block];
    plan_rejoin(plan);
    compute_liveness(plan, f, block);
    plan->next = plan->checks.count = 0;
    ARRAY_EACH (check, *checks)
        ARRAY_PUSH(plan->checks, *check)->deadline = plan->begin;
    reserve_bounds(plan, f);
}

void plan_deinit(struct block_plan *plan)
{
    free(plan->checks.items);
    free(plan->live.items);
}

void plan_rejoin(struct block_plan *plan)
{
    plan->saved = (struct borrowed){0};
}

struct moment plan_moment(struct block_plan *plan)
{
    return (struct moment){&plan->live.items[plan->at - plan->begin], &plan->pending, plan->insns + plan->at,
                           plan->end - plan->at, &plan->saved};
}

/* Whether a check can stand here without waiting for more than `allowed`. */
static bool is_ready(const struct block_plan *plan, const struct check *check, unsigned allowed)
{
    if (check->deadline == plan->at)
        return true;
    if (check->earliest > plan->at)
        return false;
    struct sass_span inputs[CHECK_MAX_INPUTS];
    for (unsigned i = check_inputs(check, true, inputs); i-- > 0;)
        for (unsigned reg = inputs[i].first; reg < inputs[i].first + inputs[i].count; reg++)
            if (plan->pending.writes[reg] & ~allowed)
                return false;
    return true;
}

static unsigned guard_bits(const struct check *check)
{
    return (1U << (check->guard & SASS_PT) | 1U << (check->condition & SASS_PT)) & ~(1U << SASS_PT);
}

/* A lookup that follows a load from global memory may have to wait behind it. */
static bool goes_before(const struct check *check, const struct sass_insn *insn)
{
    return check->method == METHOD_LOOKUP && insn->unit == SASS_UNIT_GLOBAL && insn->write_count;
}

/* A check stands before its first access at the latest. It goes earlier to share a branch, or to run while the warp
 * would be waiting for global memory anyway. */
unsigned plan_take(struct block_plan *plan, const struct function *f, struct check taken[DIRECT_MAX_CHECKS])
{
    if (plan->next == plan->checks.count)
        return 0;
    struct check *checks = plan->checks.items;
    const struct sass_insn *insn = &f->graph.insns[plan->at];
    unsigned wait = sass_get(insn->word, SASS_WAIT);
    bool due = checks[plan->next].deadline == plan->at, any = due || wait & plan->pending.slow;
    if (!any && insn->unit != SASS_UNIT_GLOBAL)
        return 0;
    unsigned count = 0, guards = 0, allowed = due ? wait & ~plan->pending.slow : 0;
    for (size_t i = plan->next; i < plan->checks.count && i < plan->next + LOOKAHEAD && count < DIRECT_MAX_CHECKS;
         i++) {
        struct check check = checks[i];
        if (!(any || goes_before(&check, insn)) || !is_ready(plan, &check, allowed) ||
            (count && !check_is_direct(&check)) || __builtin_popcount(guards | guard_bits(&check)) > DIRECT_MAX_GUARDS)
            continue;
        memmove(&checks[plan->next + 1], &checks[plan->next], (i - plan->next) * sizeof *checks);
        plan->next++;
        taken[count++] = check;
        guards |= guard_bits(&check);
        if (!check_is_direct(&check))
            break;
    }
    return count;
}

void plan_advance(struct block_plan *plan, const struct function *f)
{
    const struct sass_insn *insn = &f->graph.insns[plan->at++];
    if (plan->next < plan->checks.count)
        sass_pending_step(&plan->pending, insn);
    for (unsigned i = 0; i < plan->saved.count; i++)
        if (sass_writes(insn, plan->saved.spans[i]) || sass_writes(insn, (struct sass_span){SASS_SP, 1}))
            plan->saved = (struct borrowed){0};
}
