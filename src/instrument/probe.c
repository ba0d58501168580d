#include "instrument/probe.h"

#include "instrument/memo.h"

/* Each probe leaves two margins, and a third work register that must be 0. */

static const struct gmc_table TENSORS = {GMC_TENSOR_SHIFT, 0, GMC_TENSOR_ENTRIES, 1};

static void emit_entry_load(const struct emitter *e, size_t entries, struct gmc_table table, unsigned address,
                            struct sass_operand salt)
{
    emit_shift_add(e->as, e->work, address, table.shift, salt);
    emit_move(e->as, e->work + 2, sass_imm(table.stride * sizeof(struct gmc_cache_entry)));
    emit_logic(e->as, e->work, SASS_LUT_A & SASS_LUT_B, e->work, sass_imm(table.count - 1), SASS_RZ);
    emit_multiply_add_wide(e->as, e->work, e->work, e->work + 2, LAUNCH(e->f, state));
    emit_load_global(e->as, e->work, 4, e->work, (int32_t)(entries + table.first * sizeof(struct gmc_cache_entry)));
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
    emit_logic(e->as, e->work + 3, (SASS_LUT_A | SASS_LUT_C) & SASS_LUT_B, e->work, sass_imm(SIGN_BIT), e->work + 1);
    emit_test(e->as, missed, SASS_LUT_A | SASS_LUT_B, e->work + 3, sass_reg(e->work + 2), SASS_RZ, also);
}

/* In the order in which they are tried. The further levels of the cache follow PROBE_LOCAL. */
enum probe { PROBE_COARSE, PROBE_SHARED, PROBE_LOCAL, PROBE_HEAP = PROBE_LOCAL + GMC_CACHE_LEVELS, PROBES };

/* Leaves the offset in a window, whose address is in bank 0, in the last work register. */
static void emit_window_offset(const struct emitter *e, unsigned address, uint32_t window)
{
    emit_add(e->as, e->work + 3, address, sass_negated(sass_const(window)));
    emit_logic(e->as, e->work + 2, SASS_LUT_A ^ SASS_LUT_B, address + 1, sass_const(window + 4), SASS_RZ);
}

static void emit_probe(const struct emitter *e, enum probe probe, const struct check *check, unsigned address)
{
    unsigned foreign = e->work + 2;
    if (probe == PROBE_SHARED && e->f->arch->shared_window) {
        emit_window_offset(e, address, e->f->arch->shared_window);
        emit_shared_margins(e, check, e->work + 3);
    } else if (probe == PROBE_SHARED) {
        emit_read_special(e->as, foreign, SASS_SR_SHARED_WINDOW);
        emit_shared_margins(e, check, address);
        emit_logic(e->as, foreign, SASS_LUT_A ^ SASS_LUT_B, foreign, sass_reg(address + 1), SASS_RZ);
    } else if (probe == PROBE_LOCAL) {
        emit_window_offset(e, address, e->f->arch->local_window);
        emit_local_margins(e, check, e->work + 3);
    } else if (probe == PROBE_HEAP) {
        emit_entry_load(e, offsetof(struct gmc_state, ranges), gmc_cache_of_heap(), address, sass_imm(0));
        emit_entry_margins(e, address, check->first, check->end, address + 1, sass_imm(0));
    } else {
        unsigned level = probe == PROBE_COARSE ? 0 : probe - PROBE_LOCAL;
        emit_entry_load(e, offsetof(struct gmc_state, ranges), gmc_cache_level(level), address, LAUNCH(e->f, salt));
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
    unsigned address = emit_address(e, check);
    unsigned also = emit_alignment(e, check, address, SASS_RZ, missed, SASS_FALSE);
    emit_probe(e, first_probe(check), check, address);
    emit_probe_test(e, missed, also);
    emit_length_test(e, check, missed);
}

/* Only the slow path can tell that an access has left its pointer's allocation, so the lookup counts only if the launch
 * says that nobody wants to know. */
static void emit_second_chance(const struct emitter *e, const struct check *check, unsigned missed)
{
    unsigned address = emit_address(e, check), foreign = e->work + 2, bit = e->work + 3;
    emit_compare_wide(e->as, missed, SASS_LT, address, sass_const(check->bound + offsetof(struct gmc_bound, low)),
                      SASS_FALSE);
    emit_compare_wide(e->as, missed, SASS_GT, address, sass_const(check->bound + offsetof(struct gmc_bound, high)),
                      missed);
    e->as->guard = missed;
    emit_probe(e, PROBE_COARSE, check, address);
    if (check->site->access.detail & GMC_DETAIL_EXACT_ORIGIN) {
        emit_move(e->as, bit, sass_imm(1U << check->site->pointer));
        emit_logic(e->as, foreign, (SASS_LUT_A & ~SASS_LUT_B) | SASS_LUT_C, bit, LAUNCH(e->f, loose_pointers), foreign);
    }
    emit_probe_test(e, missed, SASS_FALSE);
    e->as->guard = SASS_PT;
    emit_alignment(e, check, address, SASS_RZ, missed, missed);
}

static void emit_tensor_check(const struct emitter *e, const struct check *check, unsigned missed)
{

    unsigned map = emit_address(e, check), box = map + 1;
    emit_entry_load(e, offsetof(struct gmc_state, tensors), TENSORS, map, LAUNCH(e->f, salt));
    emit_move(e->as, box, sass_reg(SASS_UR(check->site->access.operand)));
    emit_logic(e->as, box, SASS_LUT_A & SASS_LUT_B, box, LAUNCH(e->f, shared_mask), SASS_RZ);
    emit_test(e->as, missed, SASS_LUT_A & SASS_LUT_B, box, sass_imm(BOX_ALIGNMENT - 1), SASS_RZ, SASS_FALSE);
    emit_entry_margins(e, box, 0, 1, map, LAUNCH(e->f, number));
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
    /* With two predicates, ignoring one only costs needless misses. */
    emit_branch_if_any(as, missed, check->condition != SASS_PT ? check->condition : check->guard, label);
}

struct emitter probe_emit(struct function *f, struct sass_assembler *as, const struct moment *now,
                          const struct check *check, struct scratch *scratch, sass_label missed)
{
    struct emitter e = {f, as, scratch_take(scratch, f, now, check->method == METHOD_STACK ? 1 : 4),
                        check->site->access.base.first};
    if (address_registers(check))
        e.address = scratch_take(scratch, f, now, 2);
    scratch_take_rest(scratch, f, now, 1);
    scratch_begin(scratch, as);
    if (check->bound)
        emit_second_chance(&e, check, scratch->predicates[0]);
    else if (check->method == METHOD_LOOKUP)
        emit_lookup(&e, check, scratch->predicates[0]);
    else if (check->method == METHOD_TENSOR)
        emit_tensor_check(&e, check, scratch->predicates[0]);
    else
        emit_stack_check(&e, check, scratch->predicates[0]);
    emit_miss_branch(as, check, scratch->predicates[0], missed);
    return e;
}

/* Only the threads that missed take part, so the others keep their margins. */
void probe_emit_retries(const struct emitter *e, struct slow_calls *calls, const struct check *check, unsigned missed,
                        sass_label passed, sass_label failed)
{
    bool generic = check->site->access.space == GMC_SPACE_GENERIC;
    for (enum probe probe = PROBE_COARSE; probe < PROBES; probe++) {
        bool wanted = probe == PROBE_HEAP ? e->f->allocates : generic || probe > PROBE_LOCAL;
        if (probe == first_probe(check) || !wanted)
            continue;
        sass_label next = sass_new_label(e->as);
        e->as->guard = missed;
        emit_probe(e, probe, check, e->address);
        emit_probe_test(e, missed, SASS_FALSE);
        e->as->guard = SASS_PT;
        emit_length_test(e, check, missed);
        emit_alignment(e, check, e->address, SASS_RZ, missed, missed);
        emit_miss_branch(e->as, check, missed, next);
        emit_jump(e->as, passed);
        sass_bind(e->as, next, true);
    }
    /* Most often the cache was only cold, and the careful copy would ask about each access. This leaves no margins. */
    e->as->guard = missed;
    emit_move(e->as, e->work, sass_imm(0));
    emit_move(e->as, e->work + 1, sass_imm(0));
    e->as->guard = SASS_PT;
    slow_emit_probe(calls, check, e->address, missed);
    emit_alignment(e, check, e->address, SASS_RZ, missed, missed);
    emit_miss_branch(e->as, check, missed, failed);
    emit_jump(e->as, passed);
}

/* The margins say how far the base may move. A thread that missed, and passed only by its guard, offers nothing. */
void probe_emit_remember(const struct emitter *e, const struct check *check, unsigned missed)
{
    const struct memo *memo = &e->f->memos.items[check->site->memo];
    unsigned low = e->work, high = e->work + 2;
    emit_add(e->as, high, e->work + 1, sass_imm(check->end - memo->end));
    emit_add3(e->as, low, sass_negated(sass_reg(e->work)), sass_imm(check->first - memo->first), sass_reg(SASS_RZ));
    emit_add_wide(e->as, high, e->address, high);
    emit_add_wide(e->as, low, e->address, low);
    emit_select(e->as, high + 1, missed | SASS_NOT, high + 1, sass_imm(0));
    emit_select(e->as, low + 1, missed | SASS_NOT, low + 1, sass_imm(MEMO_EMPTY_LOW));
    for (unsigned word = 0; word < 2; word++) {
        emit_to_uniform(e->as, memo->low + word, low + word);
        emit_to_uniform(e->as, memo->high + word, high + word);
    }
}
