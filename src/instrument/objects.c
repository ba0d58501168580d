#include "instrument/objects.h"

enum { LARGEST_FRAME = 1 << 15 };

static void widen_to(const struct cubin_shared *variable, uint32_t offset, uint32_t *size)
{
    uint32_t reach = variable->size ? variable->size : UINT32_MAX;
    if (variable->offset == offset && reach > *size)
        *size = reach;
}

/* Those of different kernels may overlap, also with an extern array, whose size is not known. A callee may run in any
 * kernel. */
static uint32_t shared_size_at(const struct function *f, uint32_t offset)
{
    uint32_t size = 0;
    ARRAY_EACH (variable, f->source->shared)
        widen_to(variable, offset, &size);
    if (!size)
        ARRAY_EACH (variable, f->cubin->shared)
            widen_to(variable, offset, &size);
    if (f->source->is_kernel)
        return (uint64_t)offset + size <= f->source->shared_size ? size : 0;
    ARRAY_EACH (kernel, f->cubin->functions)
        ARRAY_EACH (variable, kernel->shared)
            widen_to(variable, offset, &size);
    return size == UINT32_MAX ? 0 : size;
}

static uint32_t constant_size_at(const struct function *f, uint32_t offset)
{
    ARRAY_EACH (variable, f->cubin->variables)
        if (variable->kind == CUBIN_VARIABLE_CONSTANT && variable->offset == offset)
            return variable->size;
    return 0;
}

struct frame {
    uint32_t size; /* 0 if there is none, or it is not fixed */
    bool is_callee, realigned;
};

/* The frame of the function or clone around an instruction. */
static struct frame frame_at(const struct function *f, uint32_t index)
{
    uint32_t begin, end;
    struct frame frame = {.is_callee = function_clone_at(f, index, &begin, &end) || !f->source->is_kernel};
    ARRAY_EACH (at, f->stack_moves) {
        if (*at < begin || *at >= end)
            continue;
        const struct sass_insn *insn = &f->graph.insns[*at];
        int32_t change = sass_stack_change(insn);
        bool realigns = insn->opcode == SASS_LOP3, starts = !frame.is_callee && !*at,
             restores = *at > index && insn->opcode != SASS_IADD3;
        if (change < 0 ? frame.size || *at > index : !change && !realigns && !restores && !starts)
            return (struct frame){0};
        if (change < 0)
            frame.size = -change;
        frame.realigned |= realigns;
    }
    return frame.size < LARGEST_FRAME ? frame : (struct frame){0};
}

/* A pointer just past one variable looks like one to the next, so it may reach back into that. One that is biased by an
 * element may look like one to a scalar. */
static void narrow_to_variable(const struct function *f, uint32_t frame_size, uint32_t offset, struct site *site)
{
    uint32_t start = offset, size = 0;
    ARRAY_EACH (variable, f->stack_variables) {
        uint32_t at = frame_size + variable->offset;
        if (at == offset && variable->size > size)
            size = variable->size;
        if (at + variable->size == offset && at < start)
            start = at;
    }
    if (size > sizeof(uint64_t)) {
        site->object_start = start;
        site->object_size = offset + size - start;
    }
}

/* Arguments that came on the stack lie above the frame, and an optimizer may have folded the -1 of `a[i - 1]` into the
 * address of one. */
static bool is_well_inside(const struct function *f, uint32_t frame_size, uint32_t base, int32_t offset)
{
    enum { LEAST_MARGIN = 64 };
    uint32_t at = base + (offset > 0 ? offset : 0);
    if (f->cubin->has_debug_info)
        return at < frame_size;
    return at <= frame_size / 2 && at + LEAST_MARGIN <= frame_size;
}

static void narrow_on_stack(const struct function *f, struct origin origin, struct site *site)
{
    bool may_be_variable = origin.object && origin.object != FRAME_BASE && f->stack_variables.count &&
                           site->access.space == GMC_SPACE_GENERIC;

    struct frame frame = frame_at(f, site->index);
    if (frame.is_callee && is_well_inside(f, frame.size, origin.value, site->access.offset))
        site->object_size = frame.size;
    if (may_be_variable && frame.size && !frame.realigned)
        narrow_to_variable(f, frame.size, origin.object - 1, site);
}

void objects_narrow(const struct function *f, const struct origins *origins, struct site *site)
{
    const struct sass_insn *insn = &f->graph.insns[site->index];
    const struct sass_access *access = &site->access;
    if (access->shape != GMC_SHAPE_PLAIN || !access->base.count || access->uniform.count || access->scale)
        return;
    struct origin origin = origins_of(origins, insn, access->base.first);
    unsigned space = access->space == GMC_SPACE_GENERIC ? site->likely_space : access->space;
    if (origin.kind == ORIGIN_SHARED_OBJECT && space == GMC_SPACE_SHARED) {
        site->object_start = origin.value;
        site->object_size = shared_size_at(f, origin.value);
    } else if (origin.kind == ORIGIN_STACK && space == GMC_SPACE_LOCAL) {
        narrow_on_stack(f, origin, site);
    } else if (origin.kind == ORIGIN_CONSTANT_OBJECT && f->cubin->has_debug_info &&
               origins_of_address(origins, insn, access).kind == ORIGIN_CONSTANT_WINDOW) {
        space = GMC_SPACE_CONSTANT;
        site->object_start = origin.value;
        site->object_size = constant_size_at(f, origin.value);
    }
    if (!site->object_size)
        return;
    site->method = METHOD_OBJECT;
    site->likely_space = space;
    site->access.detail |= GMC_DETAIL_OBJECT;
}
