#include "instrument/emitter.h"

unsigned address_registers(const struct check *check)
{
    const struct sass_access *access = &check->site->access;
    unsigned words = access->space == GMC_SPACE_GLOBAL || access->space == GMC_SPACE_GENERIC ? 2 : 1;
    bool has_own = access->base.count == words && !access->uniform.count && !access->scale;
    return has_own || check->method == METHOD_STACK || check->method == METHOD_TENSOR_ARGUMENT ? 0 : words;
}

static struct sass_operand part(struct sass_span span, unsigned word)
{
    return sass_reg(word < span.count ? span.first + word : SASS_RZ);
}

unsigned emit_address(const struct emitter *e, const struct check *check)
{
    struct sass_span base = check->site->access.base, uniform = check->site->access.uniform;
    unsigned words = address_registers(check);
    if (!words)
        return base.first;
    if (check->site->access.scale) {
        emit_scale_add(e->as, e->address, part(base, 0).value, check->site->access.scale, part(uniform, 0));
    } else if (!base.count || !uniform.count) {
        for (unsigned word = 0; word < words; word++)
            emit_move(e->as, e->address + word, part(base.count ? base : uniform, word));
    } else if (words == 1) {
        emit_add(e->as, e->address, base.first, part(uniform, 0));
    } else {
        /* A multiplication by 1 carries into the high word without a predicate. */
        emit_move(e->as, e->address, sass_imm(1));
        emit_multiply_add_wide(e->as, e->address, base.first, e->address, part(uniform, 0));
        if (base.count == 2)
            emit_add(e->as, e->address + 1, e->address + 1, part(base, 1));
    }
    return e->address;
}

unsigned emit_alignment(const struct emitter *e, const struct check *check, unsigned address, unsigned second,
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

void emit_length_test(const struct emitter *e, const struct check *check, unsigned missed)
{
    const struct sass_access *access = &check->site->access;
    if (!check_is_bulk(check))
        return;
    emit_move(e->as, e->work, sass_uniform_or_zero(access->operand));
    emit_logic(e->as, e->work, SASS_LUT_A & SASS_LUT_B, e->work, sass_imm(GMC_SITE_BULK_LENGTH), SASS_RZ);
    emit_shift_left(e->as, e->work, e->work, __builtin_ctz(access->size));
    emit_compare(e->as, missed, SASS_GT, SASS_UNSIGNED, e->work, sass_reg(e->work + 1), missed);
}

void emit_shared_margins(const struct emitter *e, const struct check *check, unsigned address)
{
    unsigned below = e->work, above = e->work + 1;
    emit_add(e->as, below, address, sass_imm(check->first));
    emit_logic(e->as, below, SASS_LUT_A & SASS_LUT_B, below, LAUNCH(e->f, shared_mask), SASS_RZ);
    emit_add(e->as, below, below, sass_negated(LAUNCH(e->f, shared_start)));
    emit_add3(e->as, above, sass_negated(sass_reg(below)), LAUNCH(e->f, shared_size), sass_reg(SASS_RZ));
    emit_add(e->as, above, above, sass_imm(check->first - check->end));
}

void emit_local_margins(const struct emitter *e, const struct check *check, unsigned offset)
{
    unsigned below = e->work, above = e->work + 1;
    emit_add3(e->as, above, sass_negated(sass_reg(offset)), sass_const(e->f->arch->stack_top), sass_reg(SASS_RZ));
    emit_add3(e->as, below, sass_reg(offset), sass_imm(check->first), sass_negated(sass_reg(SASS_SP)));
    emit_add(e->as, above, above, sass_imm(-check->end));
}
