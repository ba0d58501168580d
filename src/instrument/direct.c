#include "instrument/direct.h"

#include "gmemcheck/tensor_map.h"

enum { SHARED_OFFSET_BITS = 24 };

static struct gmc_bound_rule bound_rule(const struct check *check)
{
    unsigned pointer = check->method == METHOD_SHARED ? GMC_BOUND_SHARED : check->site->pointer;
    return (struct gmc_bound_rule){check->first, check->end - check->first, pointer, check->word_mask,
                                   check->word_residue};
}

/* Drops the test of alignment if it must pass, or if it depends only on the pointer that the bound is for. */
static void settle_alignment(const struct function *f, struct check *check)
{
    struct residue known = check->site->residue;
    unsigned mask = check->alignment - 1, missing = (check->residue - known.value) & mask;
    if (mask >> known.bits)
        return;
    if (known.word && mask && check->method == METHOD_ARGUMENT) {
        const struct gmc_pointer_rule *rule = &f->pointers.items[check->site->pointer];
        if (!rule->offset_count || rule->offsets[0] != (known.word - 1) * sizeof(uint64_t))
            return;
        check->word_mask = mask;
        check->word_residue = missing;
    } else if (known.word || missing) {
        return;
    }
    check->alignment = 1;
    check->residue = 0;
}

void direct_reserve(struct function *f, struct check *check)
{
    struct check settled = *check;
    settle_alignment(f, &settled);
    if (check->method == METHOD_ARGUMENT && !function_bound(f, bound_rule(&settled)))
        check->method = METHOD_LOOKUP;
    else
        *check = settled;
}

struct check direct_second_chance(struct function *f, const struct check *check)
{
    struct check lookup = *check;
    lookup.method = METHOD_LOOKUP;
    lookup.bound = function_bound(f, bound_rule(check));
    if (check->word_mask) {
        lookup.alignment = check->word_mask + 1;
        lookup.residue = (check->word_residue + check->site->residue.value) & check->word_mask;
    }
    return lookup;
}

static bool compares_pairs(const struct check *check)
{
    return check->method == METHOD_ARGUMENT || check->method == METHOD_MEMO;
}

/* Several predicates gather the misses, so that the tests need not wait for each other. */
struct batch {
    struct emitter e;
    const struct check *checks;
    unsigned count;
    uint32_t bounds[DIRECT_MAX_CHECKS];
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

/* Takes the next predicate in turn, for a comparison under the check's guard. Sets `also` for that. */
static unsigned next_for_comparison(struct batch *batch, const struct check *check, unsigned *also)
{
    unsigned turn = batch->turn++ % batch->scratch->predicate_count, missed = batch->scratch->predicates[turn];
    unsigned guard = own_guard(batch, check);
    *also = batch->used[turn] ? missed : guard | SASS_ONLY_IF;
    batch->e.as->guard = batch->used[turn] ? guard : SASS_PT;
    batch->used[turn] = true;
    return missed;
}

/* The same for any tests, which can only add to what the predicate holds. */
static unsigned next_predicate(struct batch *batch, const struct check *check, unsigned *also)
{
    unsigned missed = next_for_comparison(batch, check, also), guard = own_guard(batch, check);
    if (*also != missed && guard != SASS_PT)
        emit_compare(batch->e.as, missed, SASS_LT, SASS_UNSIGNED, SASS_RZ, sass_reg(SASS_RZ), SASS_FALSE);
    if (*also != missed)
        *also = guard == SASS_PT ? SASS_FALSE : missed;
    batch->e.as->guard = guard;
    return missed;
}

static void emit_wide_bounds(struct batch *batch, unsigned i)
{
    const struct check *check = &batch->checks[i];
    struct sass_operand low = sass_const(batch->bounds[i] + offsetof(struct gmc_bound, low));
    struct sass_operand high = sass_const(batch->bounds[i] + offsetof(struct gmc_bound, high));
    if (check->method == METHOD_MEMO) {
        low = sass_reg(batch->e.f->memos.items[check->site->memo].low);
        high = sass_reg(batch->e.f->memos.items[check->site->memo].high);
    }
    batch->e.as->guard = SASS_PT;
    unsigned address = emit_address(&batch->e, check), also;
    unsigned missed = next_for_comparison(batch, check, &also);
    emit_compare_wide(batch->e.as, missed, SASS_LT, address, low, also);
    missed = next_for_comparison(batch, check, &also);
    emit_compare_wide(batch->e.as, missed, SASS_GT, address, high, also);
    batch->e.as->guard = own_guard(batch, check);
    if (address_registers(check))
        emit_alignment(&batch->e, check, address, SASS_RZ, missed, missed);
    if (check_is_bulk(check)) /* room of 4 GiB or more may seem less, which costs only a miss */
        emit_add3(batch->e.as, batch->e.work + 1, sass_negated(sass_reg(address)), high, sass_reg(SASS_RZ));
    emit_length_test(&batch->e, check, missed);
}

static void emit_between(struct batch *batch, const struct check *check, unsigned address, struct sass_operand low,
                         struct sass_operand high)
{
    unsigned also, missed = next_for_comparison(batch, check, &also);
    emit_compare(batch->e.as, missed, SASS_LT, SASS_AS_SIGNED, address, low, also);
    missed = next_for_comparison(batch, check, &also);
    emit_compare(batch->e.as, missed, SASS_GT, SASS_AS_SIGNED, address, high, also);
}

/* Returns a register with the offset in the object's space, or with the distance from the stack pointer. Of a generic
 * address only the low word counts. */
static unsigned emit_object_offset(const struct emitter *e, const struct check *check, unsigned address)
{
    const struct sass_arch *arch = e->f->arch;
    unsigned space = check->site->likely_space;
    uint32_t window = space == GMC_SPACE_SHARED  ? arch->shared_window
                      : space == GMC_SPACE_LOCAL ? arch->local_window
                                                 : arch->constant_window;
    if (check->site->access.space == GMC_SPACE_GENERIC && window) {
        emit_add(e->as, e->work, address, sass_negated(sass_const(window)));
        address = e->work;
    }
    if (space == GMC_SPACE_LOCAL)
        emit_add(e->as, e->work, address, sass_negated(sass_reg(SASS_SP)));
    else if (space == GMC_SPACE_SHARED && e->f->may_cluster)
        emit_sign_extend(e->as, e->work, address, SHARED_OFFSET_BITS);
    else
        return address;
    return e->work;
}

static void emit_narrow_bounds(struct batch *batch, unsigned i)
{
    const struct check *check = &batch->checks[i];
    const struct emitter *e = &batch->e;
    e->as->guard = SASS_PT;
    unsigned address = emit_address(e, check), also, missed;
    if (check->method == METHOD_OBJECT) {
        uint32_t start = check->site->object_start;
        emit_between(batch, check, emit_object_offset(e, check, address), sass_imm(start - check->first),
                     sass_imm(start + check->site->object_size - check->end));
    } else if (check->method == METHOD_CONSTANT) {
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
        emit_test(e->as, missed, (SASS_LUT_A | SASS_LUT_C) & SASS_LUT_B, e->work, sass_imm(SIGN_BIT), e->work + 1,
                  also);
        emit_length_test(e, check, missed);
    }
    if (address_registers(check) && check->alignment > 1) {
        missed = next_predicate(batch, check, &also);
        emit_alignment(e, check, address, SASS_RZ, missed, also);
    }
}

/* The map must be in one of the launch's slots, whose limit says where its box fits. */
static void emit_tensor_bounds(struct batch *batch, const struct check *check)
{
    enum { MAP_SHIFT = 6, LIMIT_SHIFT = 2 };
    const struct function *f = batch->e.f;
    struct sass_assembler *as = batch->e.as;
    const struct sass_access *access = &check->site->access;
    unsigned slot = batch->e.work, other = slot + 1, also, missed = next_predicate(batch, check, &also);
    emit_move(as, slot, sass_reg(access->uniform.first));
    emit_move(as, other, sass_imm(f->source->param_base % GMC_TENSOR_MAP_ALIGNMENT));
    emit_add3(as, slot, sass_reg(slot), sass_negated(sass_const(f->arch->params_address)), sass_reg(other));
    emit_move(as, other, sass_reg(access->uniform.first + 1));
    emit_rotate(as, slot, slot, MAP_SHIFT);
    emit_compare(as, missed, SASS_NE, SASS_UNSIGNED, other, sass_const(f->arch->params_address + 4), also);
    emit_move(as, other, sass_reg(SASS_UR(access->operand)));
    emit_compare(as, missed, SASS_GE, SASS_UNSIGNED, slot, sass_imm(f->tensor_slots), missed);
    emit_shift_left(as, slot, slot, LIMIT_SHIFT);
    emit_logic(as, other, SASS_LUT_A & SASS_LUT_B, other, LAUNCH(f, shared_mask), SASS_RZ);
    emit_load_constant(as, slot, slot, function_tensor_limits(f));
    emit_test(as, missed, SASS_LUT_A & SASS_LUT_B, other, sass_imm(BOX_ALIGNMENT - 1), SASS_RZ, missed);
    emit_compare(as, missed, SASS_LT, SASS_UNSIGNED, other, LAUNCH(f, shared_start), missed);
    emit_compare(as, missed, SASS_GE, SASS_UNSIGNED, other, sass_reg(slot), missed);
}

static bool alignment_is_left(const struct check *check)
{
    return check->alignment > 1 && !address_registers(check);
}

static void emit_alignments(struct batch *batch)
{
    bool done[DIRECT_MAX_CHECKS] = {0};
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

/* Pairs go first, since as doubles they are slow to see a predicate that an integer instruction wrote. */
static void emit_batch(struct batch *batch)
{
    for (unsigned i = 0; i < batch->count; i++)
        if (compares_pairs(&batch->checks[i]))
            emit_wide_bounds(batch, i);
    for (unsigned i = 0; i < batch->count; i++)
        if (batch->checks[i].method == METHOD_TENSOR_ARGUMENT)
            emit_tensor_bounds(batch, &batch->checks[i]);
        else if (!compares_pairs(&batch->checks[i]))
            emit_narrow_bounds(batch, i);
    emit_alignments(batch);
    batch->e.as->guard = SASS_PT;
    const uint8_t *predicates = batch->scratch->predicates;
    if (batch->used[1])
        emit_pred_logic(batch->e.as, predicates[0], SASS_LUT_A | SASS_LUT_B | SASS_LUT_C, predicates[0], predicates[1],
                        batch->used[2] ? predicates[2] : SASS_FALSE);
}

void direct_emit(struct function *f, struct sass_assembler *as, const struct moment *now, const struct check *checks,
                 unsigned count, struct scratch *scratch, sass_label missed)
{
    struct batch batch = {{.f = f, .as = as}, checks, count, .common_guard = checks[0].guard, .scratch = scratch};
    unsigned work = 0, address = 0;
    for (unsigned i = 0; i < count; i++) {
        enum method method = checks[i].method;
        if (method == METHOD_ARGUMENT || (method == METHOD_SHARED && !checks[i].masks))
            batch.bounds[i] = function_bound(f, bound_rule(&checks[i]));
        if (check_is_bulk(&checks[i]) || method == METHOD_LOCAL || method == METHOD_TENSOR_ARGUMENT ||
            (method == METHOD_SHARED && !batch.bounds[i]))
            work = 2;
        else if ((method == METHOD_OBJECT || (method == METHOD_SHARED && f->may_cluster)) && !work)
            work = 1;
        if (address_registers(&checks[i]) > address)
            address = address_registers(&checks[i]);
        if (checks[i].guard != batch.common_guard)
            batch.common_guard = SASS_PT;
    }
    batch.e.work = work ? scratch_take(scratch, f, now, work) : SASS_RZ;
    batch.e.address = address ? scratch_take(scratch, f, now, address) : SASS_RZ;
    scratch_take_rest(scratch, f, now, count < SCRATCH_MAX_PREDICATES ? count : SCRATCH_MAX_PREDICATES);
    scratch_begin(scratch, as);
    emit_batch(&batch);
    emit_branch_if_any(as, scratch->predicates[0], batch.common_guard, missed);
}
