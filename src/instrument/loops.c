#include "instrument/loops.h"

enum { MAX_LOOP_INSNS = 8192, MAX_HOISTED_CHECKS = 64 };

/* For each block, the range of blocks that lead to it. */
struct sources {
    uint32_t lowest, highest;
};

static struct sources *find_sources(const struct sass_graph *graph)
{
    struct sources *sources = xreallocarray(NULL, graph->blocks.count, sizeof *sources);
    for (uint32_t b = 0; b < graph->blocks.count; b++)
        sources[b] = (struct sources){UINT32_MAX, 0};
    for (uint32_t b = 0; b < graph->blocks.count; b++)
        SASS_EACH_SUCCESSOR (next, graph, &graph->blocks.items[b]) {
            if (b < sources[*next].lowest)
                sources[*next].lowest = b;
            sources[*next].highest = b;
        }
    return sources;
}

/* The loop is emitted twice, and a warp stays in one copy. Its threads must not need to meet any that entered the
 * other, and a relocation can be applied to no more copies. */
static bool can_copy(const struct function *f, const struct sources *sources, uint32_t head, uint32_t latch)
{
    const struct sass_graph *graph = &f->graph;
    uint32_t begin = graph->blocks.items[head].begin, end = graph->blocks.items[latch].end;
    if (end - begin > MAX_LOOP_INSNS)
        return false;
    for (uint32_t b = head + 1; b <= latch; b++)
        if (graph->blocks.items[b].anchor || sources[b].lowest < head || sources[b].highest >= b)
            return false;
    for (uint32_t i = begin; i < end; i++) {
        enum sass_flow flow = sass_flow(&graph->insns[i]);
        if ((flow > SASS_FLOW_BRANCH && flow != SASS_FLOW_EXIT) || graph->insns[i].opcode == SASS_USETMAXREG ||
            graph->insns[i].opcode == SASS_WARPSYNC)
            return false;
    }
    ARRAY_EACH (reloc, f->source->relocs)
        if (reloc->offset / SASS_WORD_BYTES - begin < end - begin)
            return false;
    return true;
}

static bool any_written(const struct sass_regset *written, const struct sass_span *spans, unsigned count)
{
    for (const struct sass_span *span = spans; span < spans + count; span++)
        for (unsigned reg = span->first; reg < span->first + span->count; reg++)
            if (sass_regset_has(written, reg))
                return true;
    return false;
}

static unsigned guard_if_invariant(const struct sass_regset *written, unsigned guard)
{
    return sass_regset_has(written, SASS_P(guard)) ? SASS_PT : guard;
}

/* A check that is hoisted past its guard may miss needlessly, and then the loop's other copy runs. */
static bool hoist(const struct function *f, const struct sass_regset *written, const struct site *site,
                  check_list *checks)
{
    struct check check = check_of(f, site);
    struct sass_span inputs[CHECK_MAX_INPUTS];
    if (site->method > METHOD_LOOKUP || any_written(written, inputs, check_inputs(&check, false, inputs)))
        return false;
    check.root_register = SASS_RZ;
    check.guard = guard_if_invariant(written, check.guard);
    check.condition = guard_if_invariant(written, check.condition);
    ARRAY_EACH (known, *checks)
        if (check_merge(known, &check))
            return true;
    if (checks->count == MAX_HOISTED_CHECKS)
        return false;
    ARRAY_PUSH(*checks, check);
    return true;
}

static struct loop make_loop(const struct function *f, uint32_t head, uint32_t latch, bool *hoisted)
{
    struct loop loop = {head, latch, {0}};
    uint32_t begin = f->graph.blocks.items[head].begin, end = f->graph.blocks.items[latch].end;
    struct sass_regset written = {0};
    bool learns = false;
    for (uint32_t i = begin; i < end; i++) {
        learns |= function_may_learn_of_free(f, &f->graph.insns[i]);
        SASS_EACH_WRITE (span, &f->graph.insns[i])
            sass_regset_add(&written, *span);
    }
    EACH_SITE (site, f, begin, end)
        hoisted[site - f->sites.items] =
            !(learns && site->method == METHOD_LOOKUP) && hoist(f, &written, site, &loop.checks);
    return loop;
}

void loops_find(const struct function *f, loop_list *loops, bool *hoisted)
{
    if (f->options->no_optimize)
        return;
    AUTO_FREE struct sources *sources = find_sources(&f->graph);
    for (uint32_t head = 1; head < f->graph.code_blocks; head++) {
        uint32_t latch = sources[head].highest;
        if (latch < head || latch >= f->graph.code_blocks || !can_copy(f, sources, head, latch))
            continue;
        struct loop loop = make_loop(f, head, latch, hoisted);
        if (loop.checks.count)
            ARRAY_PUSH(*loops, loop);
        head = latch;
    }
}

void loops_deinit(loop_list *loops)
{
    ARRAY_EACH (loop, *loops)
        free(loop->checks.items);
    free(loops->items);
}
