#include "instrument/fast.h"

#define LAUNCH(f, field) sass_const((f)->launch + offsetof(struct gmc_launch, field))

enum { SIGN_BIT = (int)0x80000000U, SHARED_OFFSET_BITS = 24 };

struct emitter {
    const struct function *f;
    struct sass_assembler *as;
    unsigned work;    /* scratch registers */
    unsigned address; /* a scratch pair for an address that is not in one */
};

static unsigned base_or_zero(const struct sass_access *access, unsigned word)
{
    return word < access->base.count ? access->base.first + word : SASS_RZ;
}

static bool is_wide(const struct check *check)
{
    return check->site->access.space == GMC_SPACE_GLOBAL || check->site->access.space == GMC_SPACE_GENERIC;
}

static bool needs_address(const struct check *check)
{
    const struct sass_access *access = &check->site->access;
    return check->method != METHOD_STACK && (access->uniform.count || access->base.count < (is_wide(check) ? 2 : 1));
}

/* Returns the register, or pair, with the base and the uniform part of the address added up. */
static unsigned emit_address(const struct emitter *e, const struct check *check, unsigned carry)
{
    const struct sass_access *access = &check->site->access;
    if (!needs_address(check))
        return access->base.first;
    struct sass_operand parts[2];
    for (unsigned word = 0; word < 2; word++)
        parts[word] = word < access->uniform.count ? sass_reg(access->uniform.first + word) : sass_imm(0);
    if (is_wide(check) && !access->base.count)
        for (unsigned word = 0; word < 2; word++)
            emit_move(e->as, e->address + word, parts[word]);
    else if (is_wide(check) && !access->uniform.count) {
        emit_move(e->as, e->address, sass_reg(access->base.first));
        emit_move(e->as, e->address + 1, sass_imm(0));
    } else if (is_wide(check))
        emit_add64(e->as, e->address, carry, base_or_zero(access, 0), base_or_zero(access, 1), parts[0], parts[1]);
    else
        emit_add(e->as, e->address, base_or_zero(access, 0), parts[0]);
    return e->address;
}

/* Tests the alignment of one address, or of two that must both be multiples of it. Returns `missed`, or `also` if there
 * was nothing to test. */
static unsigned emit_alignment(const struct emitter *e, const struct check *check, unsigned address, unsigned second,
                               unsigned missed, unsigned also)
{
    unsigned zeros = (check->alignment - 1) & ~check->residue;
    if (zeros) {
        emit_test(e->as, missed, (SASS_LUT_A | SASS_LUT_C) & SASS_LUT_B, address, sass_imm(zeros), second, also);
        also = missed;
    }
    if (check->residue) {
        emit_test(e->as, missed, ~SASS_LUT_A & SASS_LUT_B, address, sass_imm(check->residue), SASS_RZ, also);
        also = missed;
    }
    return also;
}

/* The window tests leave two margins in the first two work registers; an access is inside if neither is negative. */

static void emit_shared_margins(const struct emitter *e, const struct check *check, unsigned address)
{
    unsigned below = e->work, above = e->work + 1;
    emit_add(e->as, below, address, sass_imm(check->first));
    emit_logic(e->as, below, SASS_LUT_A & SASS_LUT_B, below, LAUNCH(e->f, shared_mask), SASS_RZ);
    emit_add(e->as, below, below, sass_negated(LAUNCH(e->f, shared_start)));
    emit_add3(e->as, above, sass_negated(sass_reg(below)), LAUNCH(e->f, shared_size), sass_reg(SASS_RZ));
    emit_add(e->as, above, above, sass_imm(check->first - check->end));
}

static void emit_local_margins(const struct emitter *e, const struct check *check, unsigned offset)
{
    unsigned below = e->work, above = e->work + 1;
    emit_add3(e->as, above, sass_negated(sass_reg(offset)), sass_const(e->f->arch->stack_top), sass_reg(SASS_RZ));
    emit_add3(e->as, below, sass_reg(offset), sass_imm(check->first), sass_negated(sass_reg(SASS_SP)));
    emit_add(e->as, above, above, sass_imm(-check->end));
}

static void emit_margins_test(const struct emitter *e, unsigned missed, unsigned also)
{
    emit_test(e->as, missed, (SASS_LUT_A | SASS_LUT_C) & SASS_LUT_B, e->work, sass_imm(SIGN_BIT), e->work + 1, also);
}

/* ---- Direct checks ---- */

static struct gmc_bound_rule bound_rule(const struct check *check)
{
    unsigned pointer = check->method == METHOD_SHARED ? GMC_BOUND_SHARED : check->site->pointer;
    return (struct gmc_bound_rule){check->first, check->end - check->first, pointer};
}

void fast_reserve(struct function *f, struct check *check)
{
    /* Adding two registers takes a predicate, and a direct check has none to spare. */
    bool adds = check->site->access.uniform.count && check->site->access.base.count;
    if (check->method == METHOD_ARGUMENT && (adds || !function_bound(f, bound_rule(check))))
        check->method = METHOD_LOOKUP;
}

/* Several predicates gather the misses, so that the tests need not wait for each other. */
struct batch {
    struct emitter e;
    const struct check *checks;
    unsigned count;
    uint32_t bounds[FAST_MAX_CHECKS];
    unsigned common_guard;
    const struct scratch *scratch;
    bool used[SCRATCH_MAX_PREDICATES];
    unsigned turn;
};

/* The predicate that a check's own instructions run under. With two, ignoring one only costs needless misses. */
static unsigned own_guard(const struct batch *batch, const struct check *check)
{
    return check->condition != SASS_PT || check->guard == batch->common_guard ? check->condition : check->guard;
}

/* Takes the next predicate in turn, for instructions under the check's guard. Sets `also` to what it holds so far. */
static unsigned next_predicate(struct batch *batch, const struct check *check, unsigned *also)
{
    struct sass_assembler *as = batch->e.as;
    unsigned turn = batch->turn++ % batch->scratch->predicate_count, missed = batch->scratch->predicates[turn];
    unsigned guard = own_guard(batch, check);
    *also = batch->used[turn] || guard != SASS_PT ? missed : SASS_FALSE;
    as->guard = SASS_PT;
    if (!batch->used[turn] && guard != SASS_PT && check->method == METHOD_ARGUMENT)
        emit_compare_double(as, missed, SASS_LT, SASS_RZ, sass_reg(SASS_RZ), SASS_FALSE);
    else if (!batch->used[turn] && guard != SASS_PT)
        emit_compare(as, missed, SASS_LT, SASS_UNSIGNED, SASS_RZ, sass_reg(SASS_RZ), SASS_FALSE);
    batch->used[turn] = true;
    as->guard = guard;
    return missed;
}

/* Addresses are positive and so ordered as doubles, which compare 64 bits in one instruction and need no registers. */
static void emit_argument_bounds(struct batch *batch, unsigned i)
{
    const struct check *check = &batch->checks[i];
    batch->e.as->guard = SASS_PT;
    unsigned address = emit_address(&batch->e, check, SASS_PT), also;
    unsigned missed = next_predicate(batch, check, &also);
    emit_compare_double(batch->e.as, missed, SASS_LT, address,
                        sass_const(batch->bounds[i] + offsetof(struct gmc_bound, low)), also);
    missed = next_predicate(batch, check, &also);
    emit_compare_double(batch->e.as, missed, SASS_GT, address,
                        sass_const(batch->bounds[i] + offsetof(struct gmc_bound, high)), also);
    if (needs_address(check))
        emit_alignment(&batch->e, check, address, SASS_RZ, missed, missed);
}

static void emit_between(struct batch *batch, const struct check *check, unsigned address, struct sass_operand low,
                         struct sass_operand high)
{
    unsigned also, missed = next_predicate(batch, check, &also);
    emit_compare(batch->e.as, missed, SASS_LT, SASS_AS_SIGNED, address, low, also);
    missed = next_predicate(batch, check, &also);
    emit_compare(batch->e.as, missed, SASS_GT, SASS_AS_SIGNED, address, high, also);
}

static void emit_narrow_bounds(struct batch *batch, unsigned i)
{
    const struct check *check = &batch->checks[i];
    const struct emitter *e = &batch->e;
    e->as->guard = SASS_PT;
    unsigned address = emit_address(e, check, SASS_PT), also, missed;
    if (check->method == METHOD_CONSTANT) {
        uint32_t size = function_bank_size(e->f, check->site->access.bank);
        emit_between(batch, check, address, sass_imm(-check->first), sass_imm(size - check->end));
    } else if (batch->bounds[i]) {
        unsigned offset = e->f->may_cluster ? e->work : address;
        if (e->f->may_cluster)
            emit_sign_extend(e->as, offset, address, SHARED_OFFSET_BITS);
        emit_between(batch, check, offset, sass_const(batch->bounds[i] + offsetof(struct gmc_bound, low)),
                     sass_const(batch->bounds[i] + offsetof(struct gmc_bound, high)));
    } else {
        (check->method == METHOD_SHARED ? emit_shared_margins : emit_local_margins)(e, check, address);
        missed = next_predicate(batch, check, &also);
        emit_margins_test(e, missed, also);
    }
    if (needs_address(check) && check->alignment > 1) {
        missed = next_predicate(batch, check, &also);
        emit_alignment(e, check, address, SASS_RZ, missed, also);
    }
}

static bool alignment_is_left(const struct check *check)
{
    return check->alignment > 1 && !needs_address(check);
}

static void emit_alignments(struct batch *batch)
{
    bool done[FAST_MAX_CHECKS] = {0};
    for (unsigned i = 0; i < batch->count; i++) {
        const struct check *check = &batch->checks[i];
        if (done[i] || !alignment_is_left(check))
            continue;
        unsigned second = SASS_RZ;
        for (unsigned k = i + 1; k < batch->count && second == SASS_RZ && !check->residue; k++) {
            const struct check *other = &batch->checks[k];
            if (!done[k] && alignment_is_left(other) && other->alignment == check->alignment && !other->residue &&
                own_guard(batch, other) == own_guard(batch, check)) {
                second = other->site->access.base.first;
                done[k] = true;
            }
        }
        unsigned also, missed = next_predicate(batch, check, &also);
        emit_alignment(&batch->e, check, check->site->access.base.first, second, missed, also);
    }
}

/* Double-precision tests go first, since they are slow to see a predicate that an integer instruction wrote. */
static void emit_batch(struct batch *batch)
{
    for (unsigned i = 0; i < batch->count; i++)
        if (batch->checks[i].method == METHOD_ARGUMENT)
            emit_argument_bounds(batch, i);
    for (unsigned i = 0; i < batch->count; i++)
        if (batch->checks[i].method != METHOD_ARGUMENT)
            emit_narrow_bounds(batch, i);
    emit_alignments(batch);
    batch->e.as->guard = SASS_PT;
    const uint8_t *predicates = batch->scratch->predicates;
    if (batch->used[1])
        emit_pred_logic(batch->e.as, predicates[0], SASS_LUT_A | SASS_LUT_B | SASS_LUT_C, predicates[0], predicates[1],
                        batch->used[2] ? predicates[2] : SASS_FALSE);
}

static void emit_direct(struct function *f, struct sass_assembler *as, const struct moment *now,
                        const struct check *checks, unsigned count, struct fast_tail *tail)
{
    struct batch batch = {
        {.f = f, .as = as}, checks, count, .common_guard = checks[0].guard, .scratch = &tail->scratch};
    unsigned work = 0, address = 0;
    for (unsigned i = 0; i < count; i++) {
        enum method method = checks[i].method;
        if (method == METHOD_ARGUMENT || (method == METHOD_SHARED && !f->options->no_optimize))
            batch.bounds[i] = function_bound(f, bound_rule(&checks[i]));
        if (method == METHOD_LOCAL || (method == METHOD_SHARED && !batch.bounds[i]))
            work = 2;
        else if (method == METHOD_SHARED && f->may_cluster && !work)
            work = 1;
        if (needs_address(&checks[i]) && address < 2)
            address = is_wide(&checks[i]) ? 2 : 1;
        if (checks[i].guard != batch.common_guard)
            batch.common_guard = SASS_PT;
    }
    batch.e.work = work ? scratch_take(&tail->scratch, f, now, work) : SASS_RZ;
    batch.e.address = address ? scratch_take(&tail->scratch, f, now, address) : SASS_RZ;
    scratch_take_predicates(&tail->scratch, f, now, count < SCRATCH_MAX_PREDICATES ? count : SCRATCH_MAX_PREDICATES);
    scratch_begin(&tail->scratch, as);
    emit_batch(&batch);
    emit_branch_if_any(as, tail->scratch.predicates[0], batch.common_guard, tail->missed);
}

/* ---- Checks that probe ----
 * Each probe leaves two margins, and a third work register that must be 0. */

struct table {
    unsigned shift;
    uint32_t entries, offset;
};

static const struct table TENSORS = {GMC_TENSOR_SHIFT, GMC_TENSOR_ENTRIES, offsetof(struct gmc_state, tensors)};

static void emit_entry_load(const struct emitter *e, const struct table *table, unsigned address)
{
    emit_shift_add(e->as, e->work, address, table->shift, LAUNCH(e->f, salt));
    emit_move(e->as, e->work + 2, sass_imm(sizeof(struct gmc_cache_entry)));
    emit_logic(e->as, e->work, SASS_LUT_A & SASS_LUT_B, e->work, sass_imm(table->entries - 1), SASS_RZ);
    emit_multiply_add_wide(e->as, e->work, e->work, e->work + 2, LAUNCH(e->f, state));
    emit_load_global(e->as, e->work, 4, e->work, (int32_t)table->offset);
}

static void emit_entry_margins(const struct emitter *e, unsigned address, int32_t first, int32_t end, unsigned tag,
                               struct sass_operand epoch)
{
    emit_add3(e->as, e->work, sass_reg(address), sass_imm(first), sass_negated(sass_reg(e->work)));
    emit_add3(e->as, e->work + 1, sass_negated(sass_reg(address)), sass_imm(-end), sass_reg(e->work + 1));
    emit_logic(e->as, e->work + 3, SASS_LUT_A ^ SASS_LUT_B, e->work + 3, epoch, SASS_RZ);
    emit_logic(e->as, e->work + 2, (SASS_LUT_A ^ SASS_LUT_B) | SASS_LUT_C, e->work + 2, sass_reg(tag), e->work + 3);
}

/* Sets `missed` from the margins and the third work register. */
static void emit_probe_test(const struct emitter *e, unsigned missed, unsigned also)
{
    emit_logic(e->as, e->work, (SASS_LUT_A | SASS_LUT_C) & SASS_LUT_B, e->work, sass_imm(SIGN_BIT), e->work + 1);
    emit_test(e->as, missed, SASS_LUT_A | SASS_LUT_B, e->work, sass_reg(e->work + 2), SASS_RZ, also);
}

/* In the order in which they are tried. The last are the further levels of the cache. */
enum probe { PROBE_COARSE, PROBE_SHARED, PROBE_LOCAL, PROBES = PROBE_LOCAL + GMC_CACHE_LEVELS };

static void emit_probe(const struct emitter *e, enum probe probe, const struct check *check, unsigned address)
{
    unsigned foreign = e->work + 2, window = e->f->arch->local_window;
    if (probe == PROBE_SHARED) {
        emit_read_special(e->as, foreign, SASS_SR_SHARED_WINDOW);
        emit_shared_margins(e, check, address);
        emit_logic(e->as, foreign, SASS_LUT_A ^ SASS_LUT_B, foreign, sass_reg(address + 1), SASS_RZ);
    } else if (probe == PROBE_LOCAL) {
        emit_add(e->as, e->work + 3, address, sass_negated(sass_const(window)));
        emit_logic(e->as, foreign, SASS_LUT_A ^ SASS_LUT_B, address + 1, sass_const(window + 4), SASS_RZ);
        emit_local_margins(e, check, e->work + 3);
    } else {
        unsigned level = probe == PROBE_COARSE ? 0 : probe - PROBE_LOCAL;
        uint32_t offset =
            offsetof(struct gmc_state, ranges) + sizeof(struct gmc_cache_entry) * level * GMC_CACHE_ENTRIES;
        emit_entry_load(e, &(struct table){gmc_cache_shift(level), GMC_CACHE_ENTRIES, offset}, address);
        emit_entry_margins(e, address, check->first, check->end, address + 1, LAUNCH(e->f, epoch));
    }
}

static enum probe first_probe(const struct check *check)
{
    if (check->site->access.space != GMC_SPACE_GENERIC || check->site->likely_space == GMC_SPACE_GLOBAL)
        return PROBE_COARSE;
    return check->site->likely_space == GMC_SPACE_SHARED ? PROBE_SHARED : PROBE_LOCAL;
}

static void emit_lookup(const struct emitter *e, const struct check *check, unsigned missed)
{
    unsigned address = emit_address(e, check, missed);
    unsigned also = emit_alignment(e, check, address, SASS_RZ, missed, SASS_FALSE);
    emit_probe(e, first_probe(check), check, address);
    emit_probe_test(e, missed, also);
}

static void emit_tensor_check(const struct emitter *e, const struct check *check, unsigned missed)
{
    enum { BOX_ALIGNMENT = 128 };
    unsigned map = emit_address(e, check, missed), box = map + 1;
    emit_entry_load(e, &TENSORS, map);
    emit_move(e->as, box, sass_reg(SASS_UR(check->site->access.operand)));
    emit_logic(e->as, box, SASS_LUT_A & SASS_LUT_B, box, LAUNCH(e->f, shared_mask), SASS_RZ);
    emit_test(e->as, missed, SASS_LUT_A & SASS_LUT_B, box, sass_imm(BOX_ALIGNMENT - 1), SASS_RZ, SASS_FALSE);
    emit_entry_margins(e, box, 0, 0, map, LAUNCH(e->f, number));
    emit_probe_test(e, missed, missed);
}

static void emit_stack_check(const struct emitter *e, const struct check *check, unsigned missed)
{
    emit_read_special(e->as, e->work, SASS_SR_STACK_FLOOR);
    emit_add(e->as, e->work, e->work, sass_imm(GMC_STACK_RESERVE - check->first));
    emit_compare(e->as, missed, SASS_GT, SASS_UNSIGNED, e->work, sass_reg(SASS_SP), SASS_FALSE);
}

static void emit_miss_branch(struct sass_assembler *as, const struct check *check, unsigned missed, sass_label label)
{
    if (check->guard != SASS_PT && check->condition != SASS_PT)
        emit_pred_logic(as, missed, SASS_LUT_A & SASS_LUT_B, missed, check->guard, SASS_PT);
    emit_branch_if_any(as, missed, check->condition != SASS_PT ? check->condition : check->guard, label);
}

static void emit_probing(struct function *f, struct sass_assembler *as, const struct moment *now,
                         const struct check *check, struct fast_tail *tail)
{
    enum method method = check->method;
    tail->work = scratch_take(&tail->scratch, f, now, method == METHOD_STACK ? 1 : 4);
    tail->address = needs_address(check) ? scratch_take(&tail->scratch, f, now, 2) : check->site->access.base.first;
    scratch_take_predicates(&tail->scratch, f, now, 1);
    scratch_begin(&tail->scratch, as);
    const struct emitter e = {f, as, tail->work, tail->address};
    unsigned missed = tail->scratch.predicates[0];
    (method == METHOD_LOOKUP   ? emit_lookup
     : method == METHOD_TENSOR ? emit_tensor_check
                               : emit_stack_check)(&e, check, missed);
    emit_miss_branch(as, check, missed, tail->missed);
}

bool fast_emit(struct function *f, struct sass_assembler *as, const struct moment *now, const struct check *checks,
               unsigned count, sass_label failed, struct fast_tail *tail)
{
    *tail = (struct fast_tail){checks[0], checks[0].method == METHOD_LOOKUP, .missed = sass_new_label(as),
                               .passed = sass_new_label(as), .failed = failed};
    scratch_init(&tail->scratch, now);
    for (const struct check *check = checks; check < checks + count; check++) {
        struct sass_span inputs[CHECK_MAX_INPUTS];
        for (unsigned i = check_inputs(check, true, inputs); i-- > 0;)
            scratch_add_input(&tail->scratch, now, inputs[i]);
    }
    if (check_is_direct(checks))
        emit_direct(f, as, now, checks, count, tail);
    else
        emit_probing(f, as, now, checks, tail);
    if (tail->retries)
        sass_bind(as, tail->passed, true);
    scratch_end(&tail->scratch, as);
    bool has_tail = tail->retries || scratch_borrows(&tail->scratch);
    if (!has_tail)
        sass_alias(as, tail->missed, failed);
    return has_tail;
}

/* Each further probe can only clear the misses of the threads that still have one. */
static void emit_retries(const struct emitter *e, const struct fast_tail *tail, sass_label failed)
{
    const struct check *check = &tail->check;
    unsigned missed = tail->scratch.predicates[0];
    bool generic = check->site->access.space == GMC_SPACE_GENERIC;
    for (enum probe probe = PROBE_COARSE; probe < PROBES; probe++) {
        if (probe == first_probe(check) || (!generic && probe <= PROBE_LOCAL))
            continue;
        sass_label next = probe + 1 < PROBES ? sass_new_label(e->as) : failed;
        emit_probe(e, probe, check, e->address);
        e->as->guard = missed;
        emit_probe_test(e, missed, SASS_FALSE);
        e->as->guard = SASS_PT;
        emit_alignment(e, check, e->address, SASS_RZ, missed, missed);
        emit_miss_branch(e->as, check, missed, next);
        emit_jump(e->as, tail->passed);
        if (next != failed)
            sass_bind(e->as, next, true);
    }
}

void fast_emit_tail(const struct function *f, struct sass_assembler *as, const struct fast_tail *tail)
{
    sass_bind(as, tail->missed, true);
    as->barrier = tail->scratch.barrier;
    sass_label restore = scratch_borrows(&tail->scratch) ? sass_new_label(as) : tail->failed;
    if (tail->retries)
        emit_retries(&(struct emitter){f, as, tail->work, tail->address}, tail, restore);
    if (restore == tail->failed)
        return;
    sass_bind(as, restore, true);
    scratch_end(&tail->scratch, as);
    emit_jump(as, tail->failed);
}
