#include "instrument/function.h"

#include <string.h>

#include "instrument/layout.h"
#include "instrument/memo.h"
#include "instrument/residues.h"
#include "instrument/sink.h"
#include "instrument/sites.h"
#include "sass/liveness.h"

enum { SPARE_RANGES = 8, SPARE_RANGES_FOR_ARRAYS = 128 };

void function_count_unchecked(struct function *f, uint32_t index, const char *reason)
{
    ARRAY_EACH (known, f->unchecked)
        if (known->reason == reason) {
            known->count++;
            return;
        }
    ARRAY_PUSH(f->unchecked, {f->number, index * SASS_WORD_BYTES, 1, reason});
}

uint32_t function_tensor_limits(const struct function *f)
{
    return f->launch + sizeof(struct gmc_launch) + (f->pointers.count + f->spare_ranges) * sizeof(struct gmc_bound);
}

static uint32_t bound_offset(const struct function *f, size_t index)
{
    return function_tensor_limits(f) + (gmc_tensor_bounds(f->tensor_slots) + index) * sizeof(struct gmc_bound);
}

uint32_t function_launch_size(const struct function *f)
{
    return bound_offset(f, f->bounds.count) - f->launch;
}

bool function_clone_at(const struct function *f, uint32_t index, uint32_t *begin, uint32_t *end)
{
    size_t low = 0, high = f->source->clones.count;
    while (low < high)
        if (f->source->clones.items[(low + high) / 2].offset / SASS_WORD_BYTES <= index)
            low = (low + high) / 2 + 1;
        else
            high = (low + high) / 2;
    *begin = low ? f->source->clones.items[low - 1].offset / SASS_WORD_BYTES : 0;
    *end = low < f->source->clones.count ? f->source->clones.items[low].offset / SASS_WORD_BYTES : f->graph.insn_count;
    return low;
}

static const struct cubin_reloc *find_reloc(const struct cubin_reloc *sorted, size_t count, uint32_t unit,
                                            uint32_t wanted)
{
    for (size_t low = 0, high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (sorted[middle].offset / unit == wanted)
            return &sorted[middle];
        if (sorted[middle].offset / unit < wanted)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

const struct cubin_reloc *function_reloc_at(const struct function *f, uint32_t index)
{
    return find_reloc(f->source->relocs.items, f->source->relocs.count, SASS_WORD_BYTES, index);
}

const struct cubin_reloc *function_address_slot(const struct function *f, uint32_t offset)
{
    return find_reloc(f->cubin->address_slots.items, f->cubin->address_slots.count, 1, offset);
}

uint32_t function_bank_size(const struct function *f, unsigned bank)
{
    return bank ? f->cubin->constant_size : f->source->param_base + f->source->param_size;
}

static bool has_room(const struct function *f)
{
    return f->source->is_kernel && function_launch_size(f) + sizeof(struct gmc_bound) <= f->launch_room;
}

unsigned function_pointer(struct function *f, const struct gmc_pointer_rule *rule)
{
    ARRAY_EACH (known, f->pointers)
        if (!memcmp(known, rule, sizeof *rule))
            return known - f->pointers.items;
    if (f->pointers.count == GMC_SITE_NO_POINTER || !has_room(f))
        return GMC_SITE_NO_POINTER;
    ARRAY_PUSH(f->pointers, *rule);
    return f->pointers.count - 1;
}

uint32_t function_bound(struct function *f, struct gmc_bound_rule rule)
{
    size_t index = 0;
    while (index < f->bounds.count && memcmp(&f->bounds.items[index], &rule, sizeof rule) != 0)
        index++;
    if (index == f->bounds.count) {
        if (index == GMC_MAX_BOUNDS || !has_room(f))
            return 0;
        ARRAY_PUSH(f->bounds, rule);
    }
    return bound_offset(f, index);
}

static const char *build_graph(struct function *f)
{
    const struct cubin_function *source = f->source;
    ARRAY(struct sass_entry) entries = {0};
    ARRAY_EACH (mark, source->marks)
        if (mark->kind == CUBIN_MARK_BRANCH_TARGET)
            ARRAY_PUSH(entries, {mark->offset / SASS_WORD_BYTES, mark->value / SASS_WORD_BYTES});
    ARRAY_EACH (clone, source->clones)
        ARRAY_PUSH(entries, {SASS_NO_BLOCK, clone->offset / SASS_WORD_BYTES});
    const char *problem = sass_graph_init(&f->graph, f->arch, source->code, source->code_size / SASS_WORD_BYTES,
                                          entries.items, entries.count);
    free(entries.items);
    return f->graph.insn_count > GMC_SITE_MAX_INSNS ? "a function of more than 16 MiB" : problem;
}

static bool is_for_clusters(const struct sass_insn *insn)
{
    switch (insn->opcode) {
    case SASS_UCGABAR:
    case SASS_SYNCS:
    case SASS_STAS:
    case SASS_REDAS:
    case SASS_UTMALDG:
    case SASS_UTMASTG:
    case SASS_UBLKCP:
        return true;
    default:
        return false;
    }
}

static void survey(struct function *f)
{
    f->may_cluster = (!f->source->is_kernel || f->source->declares_clusters) && f->arch->traits->has_clusters;
    for (const struct sass_insn *insn = f->graph.insns; insn < f->graph.insns + f->graph.insn_count; insn++) {
        if (insn->unit == SASS_UNIT_TENSOR || insn->unit == SASS_UNIT_WARPGROUP)
            SASS_EACH_READ (span, insn)
                if (span->first < SASS_FIRST_UNIFORM)
                    sass_regset_add(insn->unit == SASS_UNIT_TENSOR ? &f->tensor_registers : &f->warpgroup_registers,
                                    *span);
        if (sass_writes(insn, (struct sass_span){SASS_SP, 1})) {
            ARRAY_PUSH(f->stack_moves, insn - f->graph.insns);
            bool realigns = insn->opcode == SASS_LOP3 && sass_reads(insn, (struct sass_span){SASS_SP, 1});
            f->allocates_stack |=
                !sass_stack_change(insn) && !realigns && sass_reads(insn, (struct sass_span){0, SASS_RZ});
        }
        f->parks |= insn->opcode == SASS_RPCMOV_IN;
        f->resizes |= insn->opcode == SASS_USETMAXREG;
        f->may_cluster |= is_for_clusters(insn);
    }
}

/* The slow path finds the allocations of untraced pointers sooner if the launch lists those that it was given. */
static void reserve_spare_ranges(struct function *f)
{
    bool wanted = f->calls_out;
    uint32_t most = f->indexes_params ? SPARE_RANGES_FOR_ARRAYS : SPARE_RANGES;
    ARRAY_EACH (site, f->sites)
        wanted |=
            (site->method >= METHOD_LOOKUP || site->method == METHOD_MEMO) && site->access.shape < GMC_SHAPE_GROW_STACK;
    while (wanted && f->spare_ranges < most && f->spare_ranges < f->source->param_size / 8 && has_room(f))
        f->spare_ranges++;
}

static void analyse(struct function *f)
{
    struct sass_regset external = {0};
    unsigned own = f->source->is_kernel && f->source->registers > SASS_HIDDEN_REGISTERS
                       ? f->source->registers - SASS_HIDDEN_REGISTERS
                       : SASS_RZ;
    sass_regset_add(&external, (struct sass_span){0, own});
    sass_regset_add(&external, (struct sass_span){SASS_P(0), SASS_PREDICATES});
    f->live_out = sass_live_out(&f->graph, &external);
    f->pending_in = sass_pending_in(&f->graph);
}

void function_rewrite(struct function *f, const char *refusal, struct cubin_edit *edit)
{
    const char *problem = build_graph(f);
    if (refusal || problem) {
        sites_refuse(f, refusal ? refusal : problem);
    } else if (f->graph.insn_count) {
        survey(f);
        sites_find(f);
    }
    /* Callees need the added parameter and the registers, even if their kernel has no access of its own. */
    if (f->first_site && (f->sites.count || ((f->calls_out || f->launches) && f->source->is_kernel))) {
        f->registers = GMC_SITE_SAVED_REGISTERS + SASS_HIDDEN_REGISTERS;
        if (f->registers < f->source->registers)
            f->registers = f->source->registers;
        if (!f->options->no_optimize)
            residues_find(f);
        memos_assign(f);
        reserve_spare_ranges(f);
        sass_track_all_results(&f->graph);
        sink_accesses(f);
        analyse(f);
        layout_function(f, edit);
        edit->registers = f->registers;
    }
    sass_graph_deinit(&f->graph);
    free(TAKE(f->stack_moves.items));
    free(TAKE(f->original));
    free(TAKE(f->memos.items));
    free(TAKE(f->root_sets.items));
    free(TAKE(f->sites.items));
    free(TAKE(f->first_site));
    free(TAKE(f->live_out));
    free(TAKE(f->pending_in));
}

void function_deinit(struct function *f)
{
    free(f->stack_variables.items);
    free(f->pointers.items);
    free(f->bounds.items);
    free(f->unchecked.items);
}
