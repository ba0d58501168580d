#include "sass/liveness.h"

void sass_live_step(const struct sass_insn *insn, struct sass_regset *live)
{
    if (!sass_is_guarded(insn))
        SASS_EACH_WRITE (span, insn)
            sass_regset_remove(live, *span);
    SASS_EACH_READ (span, insn)
        sass_regset_add(live, *span);
}

/* A block as a whole: what it reads before writing, and what passes through it. */
struct summary {
    struct sass_regset used, killed, live_in;
};

static void summarize(const struct sass_graph *graph, const struct sass_block *block, struct summary *summary)
{
    for (uint32_t i = block->end; i-- > block->begin;) {
        sass_live_step(&graph->insns[i], &summary->used);
        if (!sass_is_guarded(&graph->insns[i]))
            SASS_EACH_WRITE (span, &graph->insns[i])
                sass_regset_add(&summary->killed, *span);
    }
}

static bool leaves_section(const struct sass_graph *graph, const struct sass_block *block)
{
    enum sass_flow flow = block->end ? sass_flow(&graph->insns[block->end - 1]) : SASS_FLOW_NEXT;
    return flow == SASS_FLOW_CALL_EXTERNAL || flow == SASS_FLOW_RETURN_EXTERNAL;
}

struct sass_regset *sass_live_out(const struct sass_graph *graph, const struct sass_regset *external)
{
    size_t count = graph->blocks.count;
    struct sass_regset *live_out = xcalloc(count, sizeof *live_out);
    AUTO_FREE struct summary *summaries = xcalloc(count, sizeof *summaries);
    for (size_t b = 0; b < count; b++) {
        summarize(graph, &graph->blocks.items[b], &summaries[b]);
        if (leaves_section(graph, &graph->blocks.items[b]))
            live_out[b] = *external;
    }
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t b = count; b-- > 0;) {
            SASS_EACH_SUCCESSOR (next, graph, &graph->blocks.items[b])
                sass_regset_merge(&live_out[b], &summaries[*next].live_in);
            struct sass_regset live = summaries[b].used;
            for (size_t i = 0; i < COUNT_OF(live.bits); i++)
                live.bits[i] |= live_out[b].bits[i] & ~summaries[b].killed.bits[i];
            changed |= sass_regset_merge(&summaries[b].live_in, &live);
        }
    }
    return live_out;
}
