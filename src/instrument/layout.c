#include "instrument/layout.h"

#include <string.h>

#include "instrument/fast.h"
#include "instrument/loops.h"
#include "instrument/memo.h"
#include "instrument/plan.h"
#include "instrument/slow.h"

/* Consecutive blocks under labels of their own. Branches to other blocks go to the main version. */
struct version {
    uint32_t first_block, last_block;
    sass_label first_label;
    const bool *skipped;
};

/* Instructions that have a careful copy. */
struct stretch {
    struct version version;
    uint32_t begin, end;
    size_t first_entry, end_entry;
    sass_label rejoin;
};

struct entry {
    uint32_t index;
    sass_label label;
};

struct layout {
    struct function *f;
    struct cubin_edit *edit;
    struct sass_assembler as;
    struct slow_calls calls;
    struct fast_checks fast;
    struct block_plan plan;
    struct version main;
    struct sass_regset *fresh; /* for each block: what may have been written just before a branch to it */
    ARRAY(struct stretch) stretches;
    ARRAY(struct entry) entries; /* into the careful copies */
};

static struct version new_version(struct layout *layout, uint32_t first_block, uint32_t last_block, const bool *skipped)
{
    struct version version = {first_block, last_block, sass_new_label(&layout->as), skipped};
    for (uint32_t b = first_block; b < last_block; b++)
        sass_new_label(&layout->as);
    return version;
}

static sass_label label_of(const struct layout *layout, const struct version *version, uint32_t block)
{
    if (block < version->first_block || block > version->last_block)
        version = &layout->main;
    return version->first_label + block - version->first_block;
}

static struct sass_regset *find_fresh(const struct sass_graph *graph)
{
    enum { LONGEST_LATENCY = SASS_MAX_STALL + 2 };
    struct sass_regset *fresh = xcalloc(graph->blocks.count, sizeof *fresh);
    for (const struct sass_block *block = graph->blocks.items; block < graph->blocks.items + graph->code_blocks;
         block++) {
        struct sass_regset written = {0};
        unsigned cycles = 0;
        for (uint32_t i = block->end; i-- > block->begin && cycles < LONGEST_LATENCY;) {
            cycles += sass_get(graph->insns[i].word, SASS_STALL);
            SASS_EACH_WRITE (span, &graph->insns[i])
                sass_regset_add(&written, *span);
        }
        if (cycles < LONGEST_LATENCY)
            memset(&written, 0xff, sizeof written);
        SASS_EACH_SUCCESSOR (next, graph, block)
            sass_regset_merge(&fresh[*next], &written);
    }
    return fresh;
}

static void bind_block(struct layout *layout, const struct version *version, uint32_t b)
{
    const struct sass_block *block = &layout->f->graph.blocks.items[b];
    if (block->targeted && !block->anchor && b)
        sass_bind_after(&layout->as, label_of(layout, version, b), &layout->fresh[b]);
    else
        sass_bind(&layout->as, label_of(layout, version, b), block->targeted);
}

/* Returns the instruction's offset. */
static uint32_t copy_insn(struct layout *layout, const struct version *version, uint32_t index)
{
    const struct sass_graph *graph = &layout->f->graph;
    const struct sass_insn *insn = &graph->insns[index];
    sass_copy(&layout->as, insn);
    uint32_t offset = sass_here(&layout->as) - SASS_WORD_BYTES;
    enum sass_target_kind kind = sass_target_kind(insn);
    if (kind == SASS_TARGET_NONE)
        return offset;
    uint32_t target = sass_graph_target(graph, index);
    sass_label label = label_of(layout, version, graph->block_of[target]);
    if (kind != SASS_TARGET_CODE) {
        label = sass_new_label(&layout->as);
        sass_bind_at(&layout->as, label, target * SASS_WORD_BYTES);
    }
    if (kind == SASS_TARGET_ADDRESS)
        emit_aim_address(&layout->as, sass_get(insn->word, SASS_DST), label);
    else
        sass_aim(&layout->as, label);
    return offset;
}

static void emit_checks(struct layout *layout, const struct check *checks, unsigned count, sass_label failed)
{
    struct moment now = plan_moment(&layout->plan);
    fast_emit(&layout->fast, &now, checks, count, failed);
}

/* Emits the checks that stand before an instruction, and extends the open stretch over what they cover. */
static void emit_checks_at(struct layout *layout, uint32_t index, struct stretch *open)
{
    struct check checks[DIRECT_MAX_CHECKS];
    sass_label careful = 0;
    for (unsigned count, round = 0; (count = plan_take(&layout->plan, layout->f, checks));) {
        if (checks->method == METHOD_CONTROL) {
            emit_checks(layout, checks, count, careful);
            continue;
        }
        if (open->end <= index) {
            open->begin = index;
            open->first_entry = layout->entries.count;
        }
        if (!round++)
            careful = ARRAY_PUSH(layout->entries, {index, sass_new_label(&layout->as)})->label;
        emit_checks(layout, checks, count, careful);
        for (unsigned i = 0; i < count; i++)
            if (checks[i].last_use >= open->end)
                open->end = checks[i].last_use + 1;
    }
}

static bool is_always_slow(const struct function *f, uint32_t index)
{
    return f->first_site[index] != f->first_site[index + 1] &&
           f->sites.items[f->first_site[index]].method == METHOD_SLOW;
}

static void emit_block(struct layout *layout, const struct version *version, uint32_t b)
{
    struct function *f = layout->f;
    const struct sass_block *block = &f->graph.blocks.items[b];
    struct stretch open = {.version = *version};
    bind_block(layout, version, b);
    plan_enter(&layout->plan, f, b, version->skipped);
    for (uint32_t i = block->begin; i < block->end; i++) {
        emit_checks_at(layout, i, &open);
        uint32_t offset = is_always_slow(f, i) ? slow_emit_insn(&layout->calls, i) : copy_insn(layout, version, i);
        if (layout->edit->moved[f->original[i]] == UINT32_MAX)
            layout->edit->moved[f->original[i]] = offset;
        plan_advance(&layout->plan, f);
        if (open.end == i + 1) {
            open.end_entry = layout->entries.count;
            open.rejoin = sass_new_label(&layout->as);
            sass_bind(&layout->as, open.rejoin, false);
            plan_rejoin(&layout->plan);
            ARRAY_PUSH(layout->stretches, open);
        }
    }
}

static void emit_version(struct layout *layout, const struct version *version)
{
    for (uint32_t b = version->first_block; b <= version->last_block; b++)
        emit_block(layout, version, b);
}

/* Emits the hoisted checks and the loop without them. Returns the version that runs when one misses. */
static struct version emit_loop(struct layout *layout, const struct loop *loop, const bool *hoisted)
{
    struct version quick = new_version(layout, loop->first_block, loop->last_block, hoisted);
    struct version checked = new_version(layout, loop->first_block, loop->last_block, NULL);
    bind_block(layout, &layout->main, loop->first_block);
    for (uint32_t b = loop->first_block + 1; b <= loop->last_block; b++)
        sass_alias(&layout->as, label_of(layout, &layout->main, b), label_of(layout, &quick, b));
    plan_enter_with(&layout->plan, layout->f, loop->first_block, &loop->checks);
    struct check checks[DIRECT_MAX_CHECKS];
    for (unsigned count; (count = plan_take(&layout->plan, layout->f, checks));)
        emit_checks(layout, checks, count, checked.first_label);
    emit_version(layout, &quick);
    return checked;
}

/* Checks that follow the label have timed their operands by the path that falls through to it. */
static void emit_rejoin(struct layout *layout, sass_label label)
{
    sass_pause(&layout->as, SASS_MAX_STALL - 1);
    emit_jump(&layout->as, label);
}

static void emit_careful(struct layout *layout, const struct stretch *stretch)
{
    const struct function *f = layout->f;
    const struct entry *entry = layout->entries.items + stretch->first_entry;
    for (uint32_t i = stretch->begin; i < stretch->end; i++) {
        if (entry < layout->entries.items + stretch->end_entry && entry->index == i)
            sass_bind(&layout->as, entry++->label, true);
        bool has_sites = f->first_site[i] != f->first_site[i + 1];
        layout->edit->copied[f->original[i]] =
            has_sites ? slow_emit_insn(&layout->calls, i) : copy_insn(layout, &stretch->version, i);
    }
    emit_rejoin(layout, stretch->rejoin);
}

/* Return addresses, jump tables and function pointers hold original offsets, with nothing that says where. So the
 * section starts with a jump at each offset that one of them can name. */
static void emit_anchors(struct layout *layout, sass_label start)
{
    const struct sass_graph *graph = &layout->f->graph;
    for (uint32_t b = 0; b < graph->code_blocks; b++) {
        const struct sass_block *block = &graph->blocks.items[b];
        if (!block->anchor || (!b && layout->f->memos.count))
            continue;
        if (!sass_here(&layout->as) && block->begin)
            emit_jump_at(&layout->as, 0, start);
        emit_jump_at(&layout->as, block->begin * SASS_WORD_BYTES, label_of(layout, &layout->main, b));
    }
}

static void emit_all(struct layout *layout, const loop_list *loops, const bool *hoisted)
{
    const struct sass_graph *graph = &layout->f->graph;
    ARRAY(struct version) spare = {0};
    sass_label start = sass_new_label(&layout->as);
    emit_anchors(layout, start);
    sass_bind(&layout->as, start, true);
    memos_emit_start(layout->f, &layout->as);
    for (uint32_t b = 0; b < graph->code_blocks; b++) {
        if (spare.count < loops->count && loops->items[spare.count].first_block == b)
            b = ARRAY_PUSH(spare, emit_loop(layout, &loops->items[spare.count], hoisted))->last_block;
        else
            emit_block(layout, &layout->main, b);
    }
    ARRAY_EACH (version, spare) {
        emit_version(layout, version);
        if (version->last_block + 1 < graph->code_blocks)
            emit_rejoin(layout, label_of(layout, &layout->main, version->last_block + 1));
    }
    free(spare.items);
    fast_finish(&layout->fast);
    ARRAY_EACH (stretch, layout->stretches)
        emit_careful(layout, stretch);
    if (layout->calls.used)
        slow_emit_thunk(&layout->calls);
}

void layout_function(struct function *f, struct cubin_edit *edit)
{
    AUTO_FREE struct sass_regset *fresh = find_fresh(&f->graph);
    struct layout layout = {.f = f, .edit = edit, .fresh = fresh};
    sass_assembler_init(&layout.as, f->arch);
    layout.fast = (struct fast_checks){.f = f, .as = &layout.as, .calls = &layout.calls};
    layout.calls = (struct slow_calls){
        .f = f, .as = &layout.as, .thunk = sass_new_label(&layout.as), .section_start = sass_new_label(&layout.as)};
    sass_bind_at(&layout.as, layout.calls.section_start, 0);
    layout.main = new_version(&layout, 0, f->graph.code_blocks - 1, NULL);
    edit->moved = xreallocarray(NULL, f->graph.insn_count, sizeof *edit->moved);
    edit->copied = xcalloc(f->graph.insn_count, sizeof *edit->copied);
    for (uint32_t i = 0; i < f->graph.insn_count; i++)
        edit->moved[i] = UINT32_MAX;

    loop_list loops = {0};
    AUTO_FREE bool *hoisted = xcalloc(f->sites.count, sizeof *hoisted);
    loops_find(f, &loops, hoisted);
    emit_all(&layout, &loops, hoisted);
    uint32_t count;
    edit->code = (uint8_t *)sass_assembler_finish(&layout.as, &count);
    edit->code_size = count * SASS_WORD_BYTES;

    loops_deinit(&loops);
    plan_deinit(&layout.plan);
    sass_assembler_deinit(&layout.as);
    free(layout.stretches.items);
    free(layout.entries.items);
}
