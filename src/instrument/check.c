#include "instrument/check.h"

struct check check_of(const struct function *f, const struct site *site)
{
    const struct sass_access *access = &site->access;
    const struct sass_insn *insn = &f->graph.insns[site->index];
    unsigned alignment = access->shape == GMC_SHAPE_ZERO_FILL || access->shape >= GMC_SHAPE_TENSOR ? 1 : access->size;
    bool bulk = access->shape == GMC_SHAPE_BULK;
    return (struct check){
        .site = site,
        .method = site->method,
        .root_register = site->method == METHOD_LOOKUP ? site->root_register : SASS_RZ,
        .masks = f->options->no_optimize || bulk,
        .first = access->offset + access->lead,
        .end = (int32_t)((uint32_t)access->offset + (bulk ? 0 : access->size - access->trail)),
        .alignment = alignment,
        .residue = -(uint32_t)access->offset & (alignment - 1),
        .guard = insn->uniform_guard ? SASS_PT : sass_get(insn->word, SASS_GUARD),
        .condition = access->condition,
        .deadline = site->index,
        .last_use = site->index,
    };
}

static bool same_span(struct sass_span a, struct sass_span b)
{
    return a.count == b.count && (!a.count || a.first == b.first);
}

static bool same_address(const struct check *a, const struct check *b)
{
    const struct site *x = a->site, *y = b->site;
    return x->method == y->method && x->access.shape < GMC_SHAPE_BULK && y->access.shape < GMC_SHAPE_BULK &&
           a->version == b->version && x->pointer == y->pointer && x->memo == y->memo &&
           x->object_start == y->object_start && x->object_size == y->object_size &&
           x->access.space == y->access.space && x->access.bank == y->access.bank &&
           x->access.scale == y->access.scale && same_span(x->access.base, y->access.base) &&
           same_span(x->access.uniform, y->access.uniform);
}

bool check_merge(struct check *into, const struct check *other)
{
    if (!same_address(into, other))
        return false;
    unsigned finer = into->alignment < other->alignment ? into->alignment : other->alignment;
    if ((into->residue ^ other->residue) & (finer - 1))
        return false;
    bool run_together =
        into->guard == other->guard && into->condition == other->condition && into->earliest == other->earliest;
    bool adds_nothing = into->guard == SASS_PT && into->condition == SASS_PT && other->first >= into->first &&
                        other->end <= into->end && other->alignment <= into->alignment;
    if (!run_together && !adds_nothing)
        return false;
    if (other->first < into->first)
        into->first = other->first;
    if (other->end > into->end)
        into->end = other->end;
    if (other->alignment > into->alignment) {
        into->alignment = other->alignment;
        into->residue = other->residue;
    }
    into->last_use = other->last_use;
    return true;
}

unsigned check_inputs(const struct check *check, bool guards, struct sass_span inputs[CHECK_MAX_INPUTS])
{
    const struct sass_access *access = &check->site->access;
    unsigned count = 0;
    inputs[count++] = access->base;
    inputs[count++] = access->uniform;
    if (access->shape == GMC_SHAPE_TENSOR || access->shape == GMC_SHAPE_BULK)
        inputs[count++] = (struct sass_span){SASS_UR(access->operand), 1};
    else if (check->site->method == METHOD_LOCAL || check->site->method == METHOD_STACK ||
             check->site->method == METHOD_OBJECT || access->space == GMC_SPACE_GENERIC)
        inputs[count++] = (struct sass_span){SASS_SP, 1};
    if (guards) {
        inputs[count++] = (struct sass_span){check->root_register, check->root_register == SASS_RZ ? 0 : 2};
        inputs[count++] = (struct sass_span){SASS_P(check->guard), (check->guard & SASS_PT) != SASS_PT};
        inputs[count++] = (struct sass_span){SASS_P(check->condition), (check->condition & SASS_PT) != SASS_PT};
    }
    return count;
}
