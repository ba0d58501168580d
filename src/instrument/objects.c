#include "instrument/objects.h"

enum { LARGEST_FRAME = 1 << 15 };

/* Only debug builds name their shared arrays. Those of different kernels may overlap. */
static uint32_t shared_size_at(const struct function *f, uint32_t offset)
{
    uint32_t size = 0;
    ARRAY_EACH (variable, f->source->shared)
        if (variable->offset == offset && variable->size > size)
            size = variable->size;
    ARRAY_EACH (variable, f->cubin->shared)
        if (variable->offset == offset && variable->size > size)
            size = variable->size;
    return size;
}

/* The size of the frame of the callee around an instruction; 0 if it has none, or it is not fixed. */
static uint32_t frame_size_at(const struct function *f, uint32_t index)
{
    uint32_t begin, end, size = 0;
    if (!function_clone_at(f, index, &begin, &end) && f->source->is_kernel)
        return 0;
    for (const struct sass_insn *insn = f->graph.insns + begin; insn < f->graph.insns + end; insn++) {
        if (!sass_writes(insn, (struct sass_span){SASS_SP, 1}))
            continue;
        int32_t change = sass_stack_change(insn);
        bool realigns = insn->opcode == SASS_LOP3,
             restores = insn > f->graph.insns + index && insn->opcode != SASS_IADD3;
        if (change < 0 ? size || insn > f->graph.insns + index : !change && !realigns && !restores)
            return 0;
        if (change < 0)
            size = -change;
    }
    return size < LARGEST_FRAME ? size : 0;
}

void objects_narrow(const struct function *f, const struct origins *origins, struct site *site)
{
    const struct sass_access *access = &site->access;
    if (access->shape != GMC_SHAPE_PLAIN || !access->base.count || access->uniform.count || access->scale)
        return;
    struct origin origin = origins_of(origins, &f->graph.insns[site->index], access->base.first);
    unsigned space = access->space == GMC_SPACE_GENERIC ? site->likely_space : access->space;
    if (origin.kind == ORIGIN_SHARED_OBJECT && space == GMC_SPACE_SHARED) {
        site->object_start = origin.value;
        site->object_size = shared_size_at(f, origin.value);
    } else if (origin.kind == ORIGIN_STACK && space == GMC_SPACE_LOCAL) {
        /* Arguments that came on the stack lie above the frame. */
        uint32_t size = frame_size_at(f, site->index);
        site->object_size = origin.value + (int64_t)access->offset < size ? size : 0;
    }
    if (!site->object_size)
        return;
    site->method = METHOD_OBJECT;
    site->likely_space = space;
    site->access.detail |= GMC_DETAIL_OBJECT;
}
