#include "instrument/slow.h"

/* The slow path's arguments, by the calling convention. A site fills in and saves the first four registers. */
enum {
    R_WHAT = 4,
    R_OFFSET = 5,
    R_RESUME = 6, /* becomes the function's number */
    R_WHERE = 7,
    R_CODE_ADDRESS = 8,
    R_FRAME = 10,
    R_LAUNCH = 11,
    R_TARGET = 12,
    R_RETURN = 20,
    R_RESULT = 4,
    JOIN_BARRIER = 15,
    HAS_CALLERS = (int)0x80000000U,
    KEPT_BYTES = 16,    /* of stack, which keep arguments across a call that is watched */
    R_SHARED_SIZE = 12, /* the last argument of a request for a parameter buffer */
};

#define SAVED(reg) (FRAME_OFFSET(registers) + 4 * (int32_t)(reg))
#define OPERAND(index) (FRAME_OFFSET(operands) + 4 * (int32_t)(index))

void slow_choose_verdict(struct function *f, uint32_t index, const struct sass_regset *live)
{
    const struct sass_insn *insn = &f->graph.insns[index];
    unsigned choice = SASS_PT;
    bool is_live = true;
    for (unsigned p = 0; p < SASS_PREDICATES && is_live; p++) {
        struct sass_span span = {SASS_P(p), 1};
        if (sass_reads(insn, span) || sass_writes(insn, span))
            continue;
        choice = p;
        is_live = f->options->force_spill || sass_regset_has(live, span.first);
    }
    EACH_SITE (site, f, index, index + 1) {
        site->verdict = choice;
        site->borrows_verdict = is_live;
    }
}

static bool has_callers(const struct function *f)
{
    return !f->source->is_kernel || f->source->clones.count;
}

/* What tells the callers of the code at `index` apart: its return address if it never reuses that register, else the
 * depth of the stack. */
static unsigned caller_register(struct slow_calls *calls, uint32_t index)
{
    const struct function *f = calls->f;
    if (index >= calls->clone_begin && index < calls->clone_end)
        return calls->return_register;
    function_clone_at(f, index, &calls->clone_begin, &calls->clone_end);
    const struct sass_insn *begin = f->graph.insns + calls->clone_begin, *end = f->graph.insns + calls->clone_end;
    unsigned reg = SASS_SP;
    for (const struct sass_insn *insn = begin; insn < end; insn++)
        if (insn->opcode == SASS_RET)
            reg = sass_get(insn->word, SASS_SRC_A);
    for (const struct sass_insn *insn = begin; insn < end; insn++)
        if (sass_writes(insn, (struct sass_span){reg, 1}))
            reg = SASS_SP;
    return calls->return_register = reg;
}

static void store_value(struct sass_assembler *as, int32_t offset, struct sass_operand value)
{
    emit_move(as, R_WHAT, value);
    emit_store_local(as, R_WHAT, 1, SASS_SP, offset);
}

/* The barrier that a copy signals is the last site of its instruction. */
static struct sass_operand completion_barrier(const struct function *f, const struct site *site)
{
    const struct sass_access *last = &f->sites.items[f->first_site[site->index + 1] - 1].access;
    return last->shape == GMC_SHAPE_BARRIER && last->uniform.count ? sass_reg(last->uniform.first) : sass_imm(0);
}

static void store_operands(const struct slow_calls *calls, const struct site *site)
{
    struct sass_assembler *as = calls->as;
    const struct sass_access *access = &site->access;
    if (access->shape == GMC_SHAPE_BULK || access->shape == GMC_SHAPE_TENSOR) {
        store_value(as, OPERAND(0), sass_uniform_or_zero(access->operand));
        store_value(as, OPERAND(GMC_OPERAND_BARRIER), completion_barrier(calls->f, site));
    }
    if (access->shape == GMC_SHAPE_TENSOR) {
        unsigned coordinates = access->operand + (access->access == GMC_ACCESS_READ ? 2 : 1);
        for (unsigned i = 0; i < (access->detail & ~GMC_DETAIL_MULTICAST); i++)
            store_value(as, OPERAND(GMC_OPERAND_COORDINATES + i), sass_uniform_or_zero(coordinates + i));
    } else if (access->shape == GMC_SHAPE_GROW_STACK) {
        emit_read_special(as, R_WHAT, SASS_SR_STACK_FLOOR);
        emit_store_local(as, R_WHAT, 1, SASS_SP, OPERAND(GMC_OPERAND_LIMIT));
    } else if (site->object_size || access->space == GMC_SPACE_CONSTANT) {
        uint32_t size = site->object_size ? site->object_size : function_bank_size(calls->f, access->bank);
        store_value(as, OPERAND(GMC_OPERAND_OBJECT), sass_imm(site->object_size ? site->object_start : 0));
        store_value(as, OPERAND(GMC_OPERAND_OBJECT + 1), sass_imm(size));
    }
    for (unsigned word = 0; access->uniform.count == 2 && word < 2; word++)
        store_value(as, FRAME_OFFSET(uniform) + 4 * (int32_t)word, sass_reg(access->uniform.first + word));
}

static void store_base(struct sass_assembler *as, const struct site *site)
{
    struct sass_span base = site->access.base;
    bool whole = base.count == 2 && base.first % 2 == 0;
    for (unsigned word = 0; word < base.count; word += whole ? 2 : 1)
        emit_store_local(as, base.first + word, whole ? 2 : 1, SASS_SP, FRAME_OFFSET(base) + 4 * (int32_t)word);
    if (site->root_register != SASS_RZ)
        emit_store_local(as, site->root_register, 2, SASS_SP, OPERAND(GMC_OPERAND_ORIGIN));
    if (site->half_address != SASS_RZ)
        emit_store_local(as, site->half_address, 1, SASS_SP, FRAME_OFFSET(base));
}

static unsigned space_of(const struct site *site)
{
    if (site->access.space == GMC_SPACE_GENERIC && site->likely_space == GMC_SPACE_LOCAL)
        return GMC_SITE_GENERIC_LOCAL;
    return site->likely_space == GMC_SPACE_CONSTANT ? GMC_SITE_GENERIC_CONSTANT : site->access.space;
}

static void emit_call(struct slow_calls *calls, const struct site *site, unsigned guard, bool continues)
{
    struct sass_assembler *as = calls->as;
    const struct sass_access *access = &site->access;
    bool half = site->half_address != SASS_RZ;

    const union gmc_site_what what = {.guard = guard,
                                      .condition = access->condition,
                                      .verdict = site->verdict,
                                      .continues = continues,
                                      .space = space_of(site),
                                      .access = half ? GMC_ACCESS_ATOMIC : access->access,
                                      .shape = access->shape,
                                      .size_log2 = half ? 1 : __builtin_ctz(access->size),
                                      .pointer = site->pointer,
                                      .base_words = access->scale ? 0 : access->base.count,
                                      .has_uniform = access->uniform.count == 2};
    const union gmc_site_where where = {.insn = access->shape == GMC_SHAPE_PROBE ? site->index
                                                                                 : calls->f->original[site->index],
                                        .lead = half ? 0 : access->lead >> (access->size > 16),
                                        .trail = half ? 0 : access->trail >> (access->size > 16),
                                        .detail = access->detail};

    emit_store_local(as, R_WHAT, 2, SASS_SP, SAVED(R_WHAT));
    emit_store_local(as, R_RESUME, 2, SASS_SP, SAVED(R_RESUME));
    store_base(as, site);
    if (has_callers(calls->f) && access->shape != GMC_SHAPE_PROBE)
        emit_store_local(as, caller_register(calls, site->index), 1, SASS_SP, FRAME_OFFSET(caller));
    store_operands(calls, site);
    if (access->scale && access->base.count)
        emit_scale_add(as, R_OFFSET, access->base.first, access->scale, sass_imm(access->offset));
    else
        emit_move(as, R_OFFSET, sass_imm(access->offset));
    emit_move(as, R_WHAT, sass_imm(what.word));
    emit_move(as, R_WHERE, sass_imm(where.word));
    if (access->uniform.count == 1)
        emit_add(as, R_OFFSET, R_OFFSET, sass_reg(access->uniform.first));
    emit_move(as, R_RESUME, sass_imm(0));
    size_t resume = as->words.count - 1;
    emit_jump(as, calls->thunk);
    sass_set(&as->words.items[resume], SASS_IMMEDIATE, sass_here(as));
    sass_bind(as, sass_new_label(as), true);
    emit_load_local(as, R_RESUME, 2, SASS_SP, SAVED(R_RESUME));
    calls->used = true;
}

/* Moves the borrowed predicate to or from the frame, through a register that is itself borrowed. */
static void move_verdict(struct sass_assembler *as, unsigned verdict, bool saves)
{
    emit_store_local(as, R_WHAT, 1, SASS_SP, SAVED(R_WHAT));
    if (saves) {
        emit_select(as, R_WHAT, verdict | SASS_NOT, SASS_RZ, sass_imm(1));
        emit_store_local(as, R_WHAT, 1, SASS_SP, FRAME_OFFSET(borrowed_predicate));
    } else {
        emit_load_local(as, R_WHAT, 1, SASS_SP, FRAME_OFFSET(borrowed_predicate));
        emit_compare(as, verdict, SASS_NE, SASS_UNSIGNED, R_WHAT, sass_imm(0), SASS_FALSE);
    }
    emit_load_local(as, R_WHAT, 1, SASS_SP, SAVED(R_WHAT));
}

/* The slow path changes registers, so nothing may be in flight. */
static void drain(const struct slow_calls *calls)
{
    calls->as->barrier = 0;
    calls->as->wait = SASS_ALL_BARRIERS;
    for (unsigned reg = 0; reg < GMC_SITE_SAVED_REGISTERS; reg++)
        if (sass_regset_has(&calls->f->tensor_registers, reg)) {
            sass_pause(calls->as, TENSOR_PAUSE);
            break;
        }
}

static uint32_t copy(struct sass_assembler *as, const struct sass_insn *insn)
{
    sass_settle(as);
    sass_copy(as, insn);
    return sass_here(as) - SASS_WORD_BYTES;
}

/* A load that is suppressed gives zero, and an atomic that tells whether it worked says that it did, or its loop would
 * spin. This comes before the access, whose address the result may overwrite. */
static void fake_result(struct sass_assembler *as, const struct sass_insn *insn, unsigned verdict)
{
    bool tells =
        (insn->opcode == SASS_ATOMS_CAS || insn->opcode == SASS_ATOM_CAS) && sass_get(insn->word, SASS_SWAP_TELLS);
    as->guard = insn->uniform_guard ? SASS_PT : sass_get(insn->word, SASS_GUARD);
    SASS_EACH_WRITE (span, insn) {
        for (unsigned reg = span->first; reg < span->first + span->count && reg < SASS_FIRST_UNIFORM; reg++)
            emit_select(as, reg, verdict, reg, sass_imm(tells && reg == span->first));
        unsigned result = span->first - SASS_P(0);
        if (result < SASS_PREDICATES)
            emit_pred_logic(as, result, SASS_LUT_A | ~SASS_LUT_B, result, verdict, SASS_PT);
    }
    as->guard = SASS_PT;
}

/* The whole warp runs some instructions or none of it does. */
static uint32_t emit_warp_wide(struct sass_assembler *as, const struct sass_insn *insn, unsigned verdict)
{
    sass_label skip = sass_new_label(as);
    as->spare_predicate = verdict;
    emit_branch_if_any(as, verdict | SASS_NOT, SASS_PT, skip);
    uint32_t offset = copy(as, insn);
    sass_pause(as, SASS_MAX_STALL);
    sass_bind(as, skip, true);
    return offset;
}

static uint32_t emit_access(struct sass_assembler *as, const struct sass_insn *insn, const struct site *site)
{
    fake_result(as, insn, site->verdict);
    if (insn->uniform_guard || site->access.shape == GMC_SHAPE_MATRIX)
        return emit_warp_wide(as, insn, site->verdict);
    struct sass_insn guarded = *insn;
    sass_set(&guarded.word, SASS_GUARD, site->verdict);
    return copy(as, &guarded);
}

/* The callee is made to return here, and the slow path is told what it gave. */
static uint32_t emit_watched_call(struct slow_calls *calls, const struct site *site)
{
    struct sass_assembler *as = calls->as;
    sass_label back = sass_new_label(as);
    emit_add(as, SASS_SP, SASS_SP, sass_imm(-KEPT_BYTES));
    emit_store_local(as, R_WHAT, 2, SASS_SP, 0);
    emit_store_local(as, R_SHARED_SIZE, 1, SASS_SP, 8);
    emit_address_of(as, R_RETURN, back);
    uint32_t offset = copy(as, &calls->f->graph.insns[site->index]);
    sass_bind(as, back, true);
    drain(calls);
    emit_call(calls, site, SASS_PT, false);
    emit_add(as, SASS_SP, SASS_SP, sass_imm(KEPT_BYTES));
    sass_settle(as);
    return offset;
}

uint32_t slow_emit_insn(struct slow_calls *calls, uint32_t index)
{
    struct sass_assembler *as = calls->as;
    const struct sass_insn *insn = &calls->f->graph.insns[index];
    struct site *first = &calls->f->sites.items[calls->f->first_site[index]];
    bool is_event = first->access.shape >= GMC_SHAPE_GROW_STACK;
    drain(calls);
    if (is_event)
        first->verdict = SASS_PT;
    if (first->access.shape == GMC_SHAPE_ALLOCATED || first->access.shape == GMC_SHAPE_CHILD)
        return emit_watched_call(calls, first);

    bool borrows = first->borrows_verdict && !is_event;
    unsigned guard = sass_get(insn->word, SASS_GUARD);
    if (borrows)
        move_verdict(as, first->verdict, true);
    if (insn->uniform_guard && is_event)
        guard = SASS_PT;
    if (insn->uniform_guard && guard != SASS_PT) {
        emit_pred_from_uniform(as, first->verdict, guard);
        guard = first->verdict;
    }
    EACH_SITE (site, calls->f, index, index + 1)
        emit_call(calls, site, guard, site != first);
    uint32_t offset = is_event ? copy(as, insn) : emit_access(as, insn, first);
    if (borrows) {
        drain(calls);
        move_verdict(as, first->verdict, false);
        sass_settle(as);
    }
    return offset;
}

void slow_emit_probe(struct slow_calls *calls, const struct check *check, unsigned address, unsigned missed)
{
    uint32_t length = check->end - check->first;
    if (length >= GMC_SITE_MAX_INSNS || check_is_bulk(check))
        return;
    struct site probe = {
        .index = length,
        .access = {.base = {address, 2},
                   .offset = check->first,
                   .space = check->site->access.space,
                   .shape = GMC_SHAPE_PROBE,
                   .size = 1,
                   .condition = SASS_PT},
        .pointer = GMC_SITE_NO_POINTER,
        .half_address = SASS_RZ,
        .verdict = missed,
        .root_register = check->root_register,
    };
    probe.access.detail = check->root_register == SASS_RZ ? 0 : GMC_DETAIL_LOADED_ORIGIN;
    drain(calls);
    emit_call(calls, &probe, missed, false);
}

void slow_emit_event(struct slow_calls *calls, const struct site *site)
{
    struct site event = *site;
    event.verdict = SASS_PT;
    drain(calls);
    emit_call(calls, &event, SASS_PT, false);
}

static void move_saved(struct sass_assembler *as,
                       void (*move)(struct sass_assembler *, unsigned, unsigned, unsigned, int32_t))
{
    for (unsigned reg = R_WHERE + 1; reg < GMC_SITE_SAVED_REGISTERS; reg += 2)
        move(as, reg, 2, SASS_SP, SAVED(reg));
    move(as, 2, 2, SASS_SP, SAVED(2));
}

/* A new record gets the registers that the slow path cannot reach, since return addresses may be in any. */
static void dump_registers(const struct slow_calls *calls)
{
    struct sass_assembler *as = calls->as;
    const struct function *f = calls->f;
    if (!has_callers(f) || f->resizes)
        return;
    emit_test(as, 0, SASS_LUT_A | SASS_LUT_B, R_RESULT, sass_reg(R_RESULT + 1), SASS_RZ, SASS_FALSE);
    as->guard = 0;
    for (unsigned reg = GMC_SITE_SAVED_REGISTERS; reg + SASS_HIDDEN_REGISTERS < f->source->registers && reg < SASS_RZ;
         reg++)
        emit_store_global(as, reg, 1, R_RESULT, 4 * (int32_t)reg);
    as->guard = SASS_PT;
}

void slow_emit_thunk(struct slow_calls *calls)
{
    struct sass_assembler *as = calls->as;
    const struct function *f = calls->f;
    uint32_t state = f->launch + offsetof(struct gmc_launch, state);
    sass_label back = sass_new_label(as), joined = sass_new_label(as);
    sass_bind(as, calls->thunk, true);
    as->barrier = 0;
    emit_store_local(as, 0, 2, SASS_SP, SAVED(0));
    move_saved(as, emit_store_local);
    emit_store_local(as, R_RESUME, 1, SASS_SP, FRAME_OFFSET(resume));
    emit_pack_predicates(as, R_CODE_ADDRESS);
    emit_active_lanes(as, R_CODE_ADDRESS + 1);
    emit_store_local(as, R_CODE_ADDRESS, 2, SASS_SP, FRAME_OFFSET(predicates));

    if (f->parks) {
        emit_move_parked(as, R_TARGET + 1, true);
        emit_store_local(as, R_TARGET + 1, 1, SASS_SP, FRAME_OFFSET(parked));
    }
    emit_move(as, R_TARGET, sass_imm(f->cubin->constant_size));
    emit_store_local(as, R_TARGET, 1, SASS_SP, FRAME_OFFSET(constant_size));
    emit_take_barrier(as, R_TARGET, JOIN_BARRIER);
    emit_store_local(as, R_TARGET, 1, SASS_SP, FRAME_OFFSET(barrier));
    emit_join_later(as, JOIN_BARRIER, joined);

    emit_add(as, SASS_SP, SASS_SP, sass_imm(-(int32_t)sizeof(struct gmc_frame)));
    emit_move(as, R_RESUME, sass_imm(f->number | (has_callers(f) ? HAS_CALLERS : 0)));
    emit_address_of(as, R_CODE_ADDRESS, calls->section_start);
    emit_move(as, R_FRAME, sass_reg(SASS_SP));
    emit_move(as, R_LAUNCH, sass_imm(f->launch));
    emit_move(as, R_TARGET, sass_const(state));
    emit_move(as, R_TARGET + 1, sass_const(state + 4));
    emit_address_of(as, R_RETURN, back);
    sass_settle(as);
    emit_call_absolute(as, R_TARGET);

    /* The threads come back one by one. They must not meet by WARPSYNC: on an H100 that lets the program's other
     * threads pass a barrier at which they wait for these. */
    sass_bind(as, back, true);
    as->wait = SASS_ALL_BARRIERS;
    emit_join(as, JOIN_BARRIER);
    sass_bind(as, joined, true);
    emit_add(as, SASS_SP, SASS_SP, sass_imm(sizeof(struct gmc_frame)));
    emit_load_local(as, R_CODE_ADDRESS, 1, SASS_SP, FRAME_OFFSET(predicates));
    emit_load_local(as, R_TARGET, 1, SASS_SP, FRAME_OFFSET(barrier));
    emit_restore_barrier(as, JOIN_BARRIER, R_TARGET);
    if (f->parks) {
        emit_load_local(as, R_TARGET + 1, 1, SASS_SP, FRAME_OFFSET(parked));
        emit_move_parked(as, R_TARGET + 1, false);
    }
    dump_registers(calls);
    emit_unpack_predicates(as, R_CODE_ADDRESS, (1 << SASS_PREDICATES) - 1);
    emit_load_local(as, 0, 1, SASS_SP, SAVED(0));
    move_saved(as, emit_load_local);
    emit_load_local(as, R_WHAT, 2, SASS_SP, SAVED(R_WHAT));
    emit_load_local(as, R_RESUME, 1, SASS_SP, FRAME_OFFSET(resume));
    emit_move(as, R_RESUME + 1, sass_imm(0));
    sass_settle(as);
    emit_return(as, R_RESUME, calls->section_start);
}
