#include "instrument/sites.h"

#include <string.h>

#include "gmemcheck/tensor_map.h"
#include "instrument/control.h"
#include "instrument/objects.h"
#include "instrument/origin.h"

enum { USER_BANK = 3 };

/* The walk over a function's instructions. */
struct finder {
    struct function *f;
    struct origins *origins;
    const struct cubin_mark *mark, *marks_end; /* those of the current instruction come first */
    uint32_t loop_end;                         /* the next branch that closes a loop, or the count of instructions */
};

static const struct cubin_mark *mark_of(const struct finder *finder, uint32_t index, enum cubin_mark_kind kind)
{
    for (const struct cubin_mark *mark = finder->mark;
         mark < finder->marks_end && mark->offset == index * SASS_WORD_BYTES; mark++)
        if (mark->kind == kind)
            return mark;
    return NULL;
}

static struct site *add_site(struct function *f, uint32_t index, struct sass_access access, enum method method)
{
    return ARRAY_PUSH(f->sites, {index, access, method, .pointer = GMC_SITE_NO_POINTER, .half_address = SASS_RZ,
                                 .root_register = SASS_RZ, .guess = GMC_SITE_NO_POINTER, .latest_load = UINT32_MAX});
}

static struct site *add_event(struct function *f, uint32_t index, enum gmc_shape shape)
{
    return add_site(f, index, (struct sass_access){.shape = shape, .size = 1, .condition = SASS_PT}, METHOD_SLOW);
}

/* Debug builds read each parameter through a register. */
static bool is_fixed_constant(const struct finder *finder, uint32_t index, const struct sass_access *access)
{
    const struct sass_insn *insn = &finder->f->graph.insns[index];
    struct origin base = access->base.count && !sass_is_guarded(insn)
                             ? origins_of(finder->origins, insn, access->base.first)
                             : (struct origin){0};
    return base.kind == ORIGIN_IMMEDIATE && access->offset >= 0 &&
           base.value + (uint32_t)access->offset + access->size <= function_bank_size(finder->f, access->bank);
}

/* The compiler's own tables, and fixed places in the frame. */
static bool is_safe(const struct finder *finder, uint32_t index, const struct sass_access *access)
{
    const struct function *f = finder->f;
    if (access->space == GMC_SPACE_CONSTANT)
        return (access->bank != USER_BANK && (access->bank || !f->source->is_kernel)) ||
               is_fixed_constant(finder, index, access);
    if (access->space != GMC_SPACE_LOCAL)
        return false;
    if (mark_of(finder, index, CUBIN_MARK_SPILL))
        return true;
    bool in_frame =
        f->graph.has_calls || !f->source->is_kernel || access->offset + access->size <= (int64_t)f->source->frame_size;
    return access->base.first == SASS_SP && !access->uniform.count && access->offset >= 0 && in_frame;
}

static bool is_used_in_its_block(const struct sass_graph *graph, uint32_t index, struct sass_span result)
{
    for (uint32_t i = index + 1; i < graph->blocks.items[graph->block_of[index]].end; i++)
        if (sass_reads(&graph->insns[i], result))
            return true;
    return false;
}

/* A load from a constant bank cannot fault, so an optimizer hoists it past its condition: out of a later block, or with
 * what depends on it out of the next loop. */
static bool may_be_speculative(const struct finder *finder, uint32_t index, const struct sass_accesses *all)
{
    const struct sass_graph *graph = &finder->f->graph;
    if (all->items[0].space != GMC_SPACE_CONSTANT || sass_is_guarded(&graph->insns[index]) ||
        is_safe(finder, index, all->items))
        return false;
    bool before_loop = finder->loop_end < graph->insn_count && sass_graph_target(graph, finder->loop_end) > index;
    return before_loop || !is_used_in_its_block(graph, index, all->result);
}

static bool loads_param(const struct sass_insn *insn)
{
    return (insn->opcode == SASS_LDC || insn->opcode == SASS_ULDC_INDEX || insn->opcode == SASS_LDCU) &&
           !sass_get(insn->word, SASS_CONSTANT_BANK);
}

/* While the pointer is still at hand, the slow path can tell whether the access leaves its allocation. */
static void keep_root(const struct finder *finder, struct origin origin, struct site *site)
{
    struct sass_insn *insn = &finder->f->graph.insns[site->index];
    unsigned pair = origins_find_loaded(finder->origins, insn, origin);
    if (pair == SASS_RZ || pair == site->access.base.first || insn->read_count == SASS_MAX_READS)
        return;
    insn->reads[insn->read_count++] = (struct sass_span){pair, 2};
    site->root_register = pair;
    site->access.detail |= GMC_DETAIL_LOADED_ORIGIN;
}

/* Only a plain sum of parameters leads to one pointer; anything else is a guess. */
static void trace_roots(const struct finder *finder, struct origin origin, struct site *site)
{
    const struct root_set *set = origins_roots(finder->origins, origin);
    struct gmc_pointer_rule rule = {0};
    for (const uint16_t *root = set->roots; root < set->roots + set->count; root++) {
        uint32_t distance = (site->index - *root) % ROOT_LOADED;
        if (*root < ROOT_LOADED && rule.offset_count < GMC_POINTER_SOURCES)
            rule.offsets[rule.offset_count++] = *root;
        else if (*root >= ROOT_LOADED && distance <= site->index &&
                 (site->latest_load == UINT32_MAX || site->index - distance > site->latest_load))
            site->latest_load = site->index - distance;
    }
    if (!finder->f->root_sets.count ||
        memcmp(&finder->f->root_sets.items[finder->f->root_sets.count - 1], set, sizeof *set) != 0)
        ARRAY_PUSH(finder->f->root_sets, *set);
    site->roots = finder->f->root_sets.count;
    finder->f->indexes_params |=
        site->latest_load != UINT32_MAX && loads_param(&finder->f->graph.insns[site->latest_load]);
    if (rule.offset_count)
        site->guess = function_pointer(finder->f, &rule);
    if (rule.offset_count == set->count && !origin.doubtful)
        site->pointer = site->guess;
    else if (set->count == 1 && !origin.doubtful && site->access.shape == GMC_SHAPE_PLAIN)
        keep_root(finder, origin, site);
}

static enum method tensor_method(struct function *f, struct origin origin)
{
    uint32_t slots =
        (f->source->param_base % GMC_TENSOR_MAP_ALIGNMENT + f->source->param_size) / GMC_TENSOR_MAP_ALIGNMENT;
    if (origin.kind != ORIGIN_PARAM_WINDOW || f->options->no_optimize)
        return METHOD_TENSOR;
    if (!f->tensor_slots &&
        function_launch_size(f) + gmc_tensor_bounds(slots) * sizeof(struct gmc_bound) <= f->launch_room)
        f->tensor_slots = slots;
    return f->tensor_slots ? METHOD_TENSOR_ARGUMENT : METHOD_TENSOR;
}

static void choose_wide_method(const struct finder *finder, struct site *site)
{
    const struct sass_insn *insn = &finder->f->graph.insns[site->index];
    const struct sass_access *access = &site->access;
    struct origin origin = origins_of_address(finder->origins, insn, access);
    site->likely_space = origin.kind == ORIGIN_SHARED_WINDOW  ? GMC_SPACE_SHARED
                         : origin.kind == ORIGIN_LOCAL_WINDOW ? GMC_SPACE_LOCAL
                                                              : GMC_SPACE_GLOBAL;
    if (access->shape == GMC_SHAPE_TENSOR) {
        site->method = tensor_method(finder->f, origin);
        return;
    }
    if (origin.kind == ORIGIN_ROOTS)
        trace_roots(finder, origin, site);
    else if (origin.kind == ORIGIN_VARIABLE)
        site->pointer = function_pointer(finder->f, &(struct gmc_pointer_rule){.variable = origin.value});
    site->method =
        site->pointer == GMC_SITE_NO_POINTER || finder->f->options->no_optimize ? METHOD_LOOKUP : METHOD_ARGUMENT;
    if (access->shape == GMC_SHAPE_PLAIN && site->pointer != GMC_SITE_NO_POINTER)
        site->access.detail |= GMC_DETAIL_EXACT_ORIGIN;
}

/* A function that makes calls, or is given pointers, can hold one into a frame that has ended. */
static bool may_dangle(const struct finder *finder, const struct site *site)
{
    const struct function *f = finder->f;
    if (site->access.shape != GMC_SHAPE_PLAIN || (f->source->is_kernel && !f->graph.has_calls) ||
        !site->access.base.count)
        return false;
    return origins_of(finder->origins, &f->graph.insns[site->index], site->access.base.first).kind != ORIGIN_STACK;
}

static void apply_marks(const struct finder *finder, struct site *site)
{
    struct sass_insn *insn = &finder->f->graph.insns[site->index];
    const struct cubin_mark *mark = mark_of(finder, site->index, CUBIN_MARK_USED_BYTES);
    uint32_t used = mark ? mark->value & ((1ULL << site->access.size) - 1) : 0;
    if (used && site->access.shape == GMC_SHAPE_PLAIN) {
        site->access.lead = __builtin_ctz(used);
        site->access.trail = site->access.size - (32 - __builtin_clz(used));
    }
    mark = mark_of(finder, site->index, CUBIN_MARK_ATOMIC16);
    if (mark && mark->value < SASS_RZ && site->access.base.count && insn->read_count < SASS_MAX_READS) {
        site->half_address = mark->value;
        insn->reads[insn->read_count++] = (struct sass_span){mark->value, 1};
    }
}

static void add_access(const struct finder *finder, uint32_t index, const struct sass_access *access)
{
    static const uint8_t BY_SPACE[] = {[GMC_SPACE_SHARED] = METHOD_SHARED,
                                       [GMC_SPACE_LOCAL] = METHOD_LOCAL,
                                       [GMC_SPACE_CONSTANT] = METHOD_CONSTANT,
                                       [GMC_SPACE_GENERIC] = METHOD_LOOKUP};
    struct site *site = add_site(finder->f, index, *access, BY_SPACE[access->space]);
    if (access->space == GMC_SPACE_GLOBAL || access->space == GMC_SPACE_GENERIC)
        choose_wide_method(finder, site);
    if (may_dangle(finder, site))
        site->access.detail |= GMC_DETAIL_MAY_DANGLE;
    objects_narrow(finder->f, finder->origins, site);
    apply_marks(finder, site);
}

static void find_accesses(const struct finder *finder, uint32_t index)
{
    struct function *f = finder->f;
    struct sass_accesses all;
    sass_decode_accesses(&f->graph.insns[index], &all);
    if (all.count && !all.unsupported && may_be_speculative(finder, index, &all)) {
        f->out_of_scope++;
        return;
    }
    f->accesses += all.count || all.unsupported;
    if (all.unsupported) {
        function_count_unchecked(f, index, "an unknown address form");
        return;
    }

    for (const struct sass_access *access = all.items; access < all.items + all.count; access++)
        if (!is_safe(finder, index, access))
            add_access(finder, index, access);
}

static const char *callee_of(const struct finder *finder, uint32_t index)
{
    const struct sass_insn *insn = &finder->f->graph.insns[index];
    const struct cubin_reloc *reloc = function_reloc_at(finder->f, index);
    if (reloc)
        return reloc->symbol;
    if (sass_get(insn->word, SASS_FORM) != SASS_B_REGISTER || sass_get(insn->word, SASS_HAS_UNIFORM))
        return NULL;
    struct origin origin = origins_of(finder->origins, insn, sass_get(insn->word, SASS_SRC_A));
    const struct cubin_reloc *slot = origin.kind == ORIGIN_SLOT ? function_address_slot(finder->f, origin.value) : NULL;
    return slot ? slot->symbol : NULL;
}

static void add_control(struct function *f, uint32_t index)
{
    struct sass_access operand;
    if (control_operand(f, index, &operand))
        add_site(f, index, operand, METHOD_CONTROL);
}

static void find_call(const struct finder *finder, uint32_t index)
{
    static const struct {
        const char *name;
        enum gmc_shape shape;
    } WATCHED[] = {
        {"malloc", GMC_SHAPE_ALLOCATED},
        {"__cuda_syscall_aligned_malloc", GMC_SHAPE_ALLOCATED},
        {"free", GMC_SHAPE_FREE},
        {"__cuda_syscall_cnpv2GetParameterBufferV2", GMC_SHAPE_CHILD},
        {"__cuda_syscall_cnpGetParameterBufferV2", GMC_SHAPE_CHILD},
        {"cnpGetParameterBufferV2", GMC_SHAPE_CHILD},
        {"__assertfail", GMC_SHAPE_ASSERT},
    };
    struct function *f = finder->f;
    const char *callee = callee_of(finder, index);
    f->returns_from_outside |= !callee || strcmp(callee, "__assertfail") != 0;
    for (size_t i = 0; callee && i < COUNT_OF(WATCHED); i++) {
        if (strcmp(callee, WATCHED[i].name) != 0)
            continue;
        bool wants_result = WATCHED[i].shape == GMC_SHAPE_ALLOCATED || WATCHED[i].shape == GMC_SHAPE_CHILD;
        if (wants_result && sass_is_conditional(&f->graph.insns[index]))
            function_count_unchecked(f, index, "a conditional call into the driver");
        else
            add_event(f, index, WATCHED[i].shape)->access.offset = (int32_t)f->largest_shared;
        return;
    }
    f->calls_out |= !callee || strcmp(callee, "vprintf") != 0;
    if (!callee)
        add_control(f, index);
}

/* A kernel's own frame is part of what the driver gives it; only callees can overflow the stack. */
static void find_stack_growth(struct function *f, uint32_t index)
{
    uint32_t begin, end;
    int32_t change = sass_stack_change(&f->graph.insns[index]);
    if (change >= 0 || (f->source->is_kernel && !function_clone_at(f, index, &begin, &end)))
        return;
    struct site *site = add_event(f, index, GMC_SHAPE_GROW_STACK);
    site->access.offset = change;
    site->method = METHOD_STACK;
    f->grows_stack = true;
}

static void find_at(struct finder *finder, uint32_t index)
{
    struct function *f = finder->f;
    const struct sass_insn *insn = &f->graph.insns[index];
    while (finder->mark < finder->marks_end && finder->mark->offset / SASS_WORD_BYTES < index)
        finder->mark++;

    while (finder->loop_end < f->graph.insn_count &&
           (finder->loop_end < index || !sass_graph_closes_loop(&f->graph, finder->loop_end)))
        finder->loop_end++;
    if (sass_never_runs(insn))
        return;
    f->out_of_scope += insn->out_of_scope;
    if (insn->opcode == SASS_UNKNOWN) {
        f->accesses++;
        function_count_unchecked(f, index, "an unknown instruction");
    } else if (insn->memory) {
        find_accesses(finder, index);
    } else if (insn->opcode == SASS_BPT) {
        add_event(f, index, GMC_SHAPE_TRAP);
    } else if (insn->opcode == SASS_UTMACCTL && !sass_get(insn->word, SASS_TENSOR_PREFETCH)) {
        add_event(f, index, GMC_SHAPE_MAP_EDITED)->access.uniform =
            (struct sass_span){sass_uniform_at(f->arch, insn->word, SASS_SRC_A) & ~1U, 2};
    } else if (insn->opcode == SASS_CALL_ABS) {
        find_call(finder, index);
    } else if (insn->opcode == SASS_CALL_REL || insn->opcode == SASS_WARPSYNC) {
        add_control(f, index);
    } else {
        find_stack_growth(f, index);
    }
}

static void index_sites(struct function *f)
{
    f->first_site = xreallocarray(NULL, (size_t)f->graph.insn_count + 1, sizeof *f->first_site);
    for (uint32_t i = 0, site = 0; i <= f->graph.insn_count; i++) {
        while (site < f->sites.count && f->sites.items[site].index < i)
            site++;
        f->first_site[i] = site;
    }
}

void sites_find(struct function *f)
{
    const struct cubin_function *source = f->source;
    struct finder finder = {f, origins_create(f), source->marks.items,
                            .marks_end = source->marks.items + source->marks.count};
    for (uint32_t b = 0; b < f->graph.code_blocks; b++) {
        origins_enter(finder.origins, b);
        for (uint32_t i = f->graph.blocks.items[b].begin; i < f->graph.blocks.items[b].end; i++) {
            find_at(&finder, i);
            origins_step(finder.origins, &f->graph.insns[i]);
        }
    }
    origins_destroy(finder.origins);
    index_sites(f);
}

void sites_refuse(struct function *f, const char *reason)
{
    for (uint32_t i = 0; i < f->graph.insn_count; i++) {
        const struct sass_insn *insn = &f->graph.insns[i];
        struct sass_accesses all = {0};
        if (insn->memory && !sass_never_runs(insn))
            sass_decode_accesses(insn, &all);
        f->out_of_scope += insn->out_of_scope;
        f->calls_out |= insn->opcode == SASS_CALL_ABS;
        if (all.count || all.unsupported || insn->opcode == SASS_UNKNOWN) {
            f->accesses++;
            function_count_unchecked(f, i, reason);
        }
    }
}
