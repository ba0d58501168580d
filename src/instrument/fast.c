#include "instrument/fast.h"

#include <string.h>

#include "instrument/control.h"
#include "instrument/probe.h"

/* What happens after a miss, before the careful copy is given up to. */
struct fast_tail {
    enum { TAIL_RESTORE, TAIL_RETRY, TAIL_CHECK_AGAIN, TAIL_TELL } kind;
    struct scratch scratch;
    struct emitter emitter;
    sass_label missed, passed, failed;
    struct sass_regset live;
    struct sass_pending pending;
    unsigned count;
    struct check checks[];
};

/* An argument's bounds fail a correct program whose pointer is biased, or is in memory that is known only later. A
 * second chance costs code, which the large kernels of libraries have too much of. */
static bool can_look_up(const struct function *f, const struct check *check)
{
    enum { MOST_SITES = 4096, MOST_SITES_IN_LIBRARY = 128, LIBRARY_BYTES = 256 << 10 };
    bool in_library = !f->cubin->has_line_table && f->cubin->size > LIBRARY_BYTES;
    size_t most = in_library ? MOST_SITES_IN_LIBRARY : MOST_SITES;
    return check->method == METHOD_MEMO ||
           (check->method == METHOD_ARGUMENT && !check_is_bulk(check) && f->sites.count <= most);
}

/* Any kernel may be launched in clusters, and then its shared addresses carry the block's rank. */
static bool can_mask(const struct function *f, const struct check *check)
{
    return check->method == METHOD_SHARED && !check->masks && !f->may_cluster && f->arch->traits->has_clusters;
}

static bool has_second_chance(const struct function *f, const struct check *checks, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        if (can_look_up(f, &checks[i]) || can_mask(f, &checks[i]))
            return true;
    return false;
}

static void keep_tail(struct fast_checks *fast, const struct fast_tail *tail, const struct moment *now,
                      const struct check *checks)
{
    struct fast_tail *kept = xreallocarray(NULL, 1, sizeof *kept + tail->count * sizeof *checks);
    *kept = *tail;
    kept->live = *now->live;
    kept->pending = *now->pending;
    memcpy(kept->checks, checks, tail->count * sizeof *checks);
    ARRAY_PUSH(fast->tails, kept);
}

void fast_emit(struct fast_checks *fast, const struct moment *now, const struct check *checks, unsigned count,
               sass_label failed)
{
    struct sass_assembler *as = fast->as;
    struct fast_tail tail = {
        .missed = sass_new_label(as), .passed = sass_new_label(as), .failed = failed, .count = count};
    scratch_init(&tail.scratch, now);
    for (const struct check *check = checks; check < checks + count; check++) {
        struct sass_span inputs[CHECK_MAX_INPUTS];
        for (unsigned i = check_inputs(check, true, inputs); i-- > 0;)
            scratch_add_input(&tail.scratch, now, inputs[i]);
    }
    if (check_is_direct(checks))
        direct_emit(fast->f, as, now, checks, count, &tail.scratch, tail.missed);
    else if (checks->method == METHOD_CONTROL)
        control_emit(fast->f, as, now, checks->site, &tail.scratch, tail.missed);
    else
        tail.emitter = probe_emit(fast->f, as, now, checks, &tail.scratch, tail.missed);

    if (checks->method == METHOD_LOOKUP && !checks->bound) {
        tail.kind = TAIL_RETRY;
        sass_bind(as, tail.passed, false);
        if (checks->remembers)
            probe_emit_remember(&tail.emitter, checks, tail.scratch.predicates[0]);
    }
    scratch_end(&tail.scratch, as);
    if (checks->method == METHOD_CONTROL || has_second_chance(fast->f, checks, count)) {
        tail.kind = checks->method == METHOD_CONTROL ? TAIL_TELL : TAIL_CHECK_AGAIN;
        if (now->saved)
            *now->saved = (struct borrowed){0}; /* the tail may borrow others */
        sass_bind(as, tail.passed, false);
    }
    if (tail.kind != TAIL_RESTORE || scratch_borrows(&tail.scratch))
        keep_tail(fast, &tail, now, checks);
    else
        sass_alias(as, tail.missed, failed);
}

/* It is not known which check missed, so all are made again: the memos' as lookups that bring them up to date. */
static void emit_second_chances(struct fast_checks *fast, const struct fast_tail *tail)
{
    const struct moment now = {.live = &tail->live, .pending = &tail->pending};
    struct check others[DIRECT_MAX_CHECKS];
    unsigned other_count = 0;
    uint64_t remembered = 0;
    for (const struct check *check = tail->checks; check < tail->checks + tail->count; check++) {
        if (!can_look_up(fast->f, check)) {
            others[other_count] = *check;
            others[other_count++].masks = true;
            continue;
        }
        struct check lookup = check->method == METHOD_ARGUMENT ? direct_second_chance(fast->f, check) : *check;
        if (check->method == METHOD_MEMO) {
            lookup.method = METHOD_LOOKUP;
            lookup.remembers = !(remembered >> check->site->memo & 1);
            remembered |= 1ULL << check->site->memo;
        }
        fast_emit(fast, &now, &lookup, 1, tail->failed);
    }
    if (other_count)
        fast_emit(fast, &now, others, other_count, tail->failed);
    emit_jump(fast->as, tail->passed);
}

static void emit_tail(struct fast_checks *fast, const struct fast_tail *tail)
{
    struct sass_assembler *as = fast->as;
    sass_bind(as, tail->missed, true);
    scratch_lend(&tail->scratch, as);
    if (tail->kind == TAIL_RETRY) {
        sass_label restore = scratch_borrows(&tail->scratch) ? sass_new_label(as) : tail->failed;
        probe_emit_retries(&tail->emitter, fast->calls, tail->checks, tail->scratch.predicates[0], tail->passed,
                           restore);
        if (restore == tail->failed)
            return;
        sass_bind(as, restore, true);
    }
    scratch_end(&tail->scratch, as);
    if (tail->kind == TAIL_CHECK_AGAIN) {
        emit_second_chances(fast, tail);
    } else if (tail->kind == TAIL_TELL) {
        slow_emit_event(fast->calls, tail->checks->site);
        emit_jump(as, tail->passed);
    } else {
        emit_jump(as, tail->failed);
    }
}

void fast_finish(struct fast_checks *fast)
{
    /* A tail may add others. */
    for (size_t i = 0; i < fast->tails.count; i++) {
        emit_tail(fast, fast->tails.items[i]);
        free(fast->tails.items[i]);
    }
    free(fast->tails.items);
}
