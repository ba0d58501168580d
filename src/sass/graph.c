#include "sass/graph.h"

#include <string.h>

enum { STARTS = 1, TARGETED = 2 | STARTS, ANCHOR = 4 | TARGETED };

uint32_t sass_graph_target(const struct sass_graph *graph, uint32_t index)
{
    return sass_target(&graph->insns[index], (int64_t)index * SASS_WORD_BYTES) / SASS_WORD_BYTES;
}

bool sass_graph_closes_loop(const struct sass_graph *graph, uint32_t index)
{
    const struct sass_insn *insn = &graph->insns[index];
    return insn->opcode == SASS_BRA && sass_is_conditional(insn) && sass_graph_target(graph, index) <= index;
}

static bool is_call(enum sass_flow flow)
{
    return flow == SASS_FLOW_CALL || flow == SASS_FLOW_CALL_INDIRECT || flow == SASS_FLOW_CALL_EXTERNAL;
}

/* JMP, JMX, JMXU and ULEPC, which compilers do not emit, hold or take addresses that we could not follow. */
static bool uses_absolute_address(sass_word word)
{
    unsigned code = sass_get(word, SASS_OPCODE);
    return code == 0x14a || code == 0x14c || code == 0x159 || code == 0x1ce;
}

static const char *mark_target(const struct sass_graph *graph, uint32_t index, uint8_t *marks)
{
    sass_word word = graph->insns[index].word;
    enum sass_target_kind kind = sass_target_kind(&graph->insns[index]);
    if (kind == SASS_TARGET_NONE)
        return uses_absolute_address(word) ? "a jump to an absolute address" : NULL;
    int64_t target = sass_target(&graph->insns[index], (int64_t)index * SASS_WORD_BYTES);
    if (target < 0 || target % SASS_WORD_BYTES || target / SASS_WORD_BYTES >= graph->insn_count)
        return "a branch out of the function";
    /* BSSY names the instruction after a BSYNC, which only falls through to it. */
    if (kind != SASS_TARGET_BASE && (kind != SASS_TARGET_ADDRESS || target / SASS_WORD_BYTES != index))
        marks[target / SASS_WORD_BYTES] |= kind == SASS_TARGET_ADDRESS               ? ANCHOR
                                           : graph->insns[index].opcode == SASS_BSSY ? STARTS
                                                                                     : TARGETED;
    return NULL;
}

static const char *mark_starts(struct sass_graph *graph, uint8_t *marks)
{
    marks[0] |= TARGETED;
    for (uint32_t i = 0; i < graph->insn_count; i++) {
        if (graph->insns[i].unit != SASS_UNIT_CONTROL && graph->insns[i].opcode != SASS_LEPC &&
            graph->insns[i].opcode != SASS_USETMAXREG && graph->insns[i].opcode != SASS_UNKNOWN)
            continue;
        const char *problem = mark_target(graph, i, marks);
        if (problem)
            return problem;
        enum sass_flow flow = sass_flow(&graph->insns[i]);
        if (flow != SASS_FLOW_NEXT)
            marks[i + 1] |= is_call(flow) ? ANCHOR : STARTS;
        graph->has_calls |= is_call(flow);
    }
    return NULL;
}

static void split(struct sass_graph *graph, const uint8_t *marks)
{
    for (uint32_t i = 0; i < graph->insn_count; i++) {
        if (marks[i])
            ARRAY_PUSH(graph->blocks, {.begin = i, .anchor = marks[i] == ANCHOR, .targeted = marks[i] >= TARGETED});
        graph->block_of[i] = graph->blocks.count - 1;
        graph->blocks.items[graph->blocks.count - 1].end = i + 1;
    }
    graph->code_blocks = graph->blocks.count;
}

static void add_edge(struct sass_graph *graph, struct sass_block *from, uint32_t to)
{
    if (!from->edge_count++)
        from->first_edge = graph->edges.count;
    ARRAY_PUSH(graph->edges, to);
}

/* Adds the edges for entries from `from`, and moves the cursor past them. */
static void add_entries(struct sass_graph *graph, struct sass_block *block, uint32_t from,
                        const struct sass_entry **entry, const struct sass_entry *end)
{
    for (; *entry < end && (*entry)->from <= from; ++*entry)
        if ((*entry)->from == from)
            add_edge(graph, block, graph->block_of[(*entry)->to]);
}

static const char *connect(struct sass_graph *graph, const struct sass_entry *entry, const struct sass_entry *end)
{
    uint32_t callees = graph->code_blocks, return_points = callees + 1;
    ARRAY_PUSH(graph->blocks, {0});
    ARRAY_PUSH(graph->blocks, {0});
    for (uint32_t b = 0; b < graph->code_blocks; b++) {
        struct sass_block *block = &graph->blocks.items[b];
        const struct sass_insn *last = &graph->insns[block->end - 1];
        enum sass_flow flow = sass_flow(last);
        if (sass_target_kind(last) == SASS_TARGET_CODE && last->opcode != SASS_BSSY)
            add_edge(graph, block, graph->block_of[sass_graph_target(graph, block->end - 1)]);
        else if (flow == SASS_FLOW_CALL_INDIRECT)
            add_edge(graph, block, callees);
        else if (sass_flow_returns(flow)) /* an external return too, since a function may call itself */
            add_edge(graph, block, return_points);
        else if (flow == SASS_FLOW_SWITCH)
            add_entries(graph, block, block->end - 1, &entry, end);
        if (flow == SASS_FLOW_SWITCH && !block->edge_count)
            return "an indirect branch with unknown targets";
        bool goes_on = flow == SASS_FLOW_NEXT || flow == SASS_FLOW_JOIN || flow == SASS_FLOW_CALL_EXTERNAL;
        if ((goes_on || sass_is_conditional(last)) && b + 1 < graph->code_blocks)
            add_edge(graph, block, b + 1);
    }
    add_entries(graph, &graph->blocks.items[callees], SASS_NO_BLOCK, &entry, end);
    for (uint32_t b = 1; b < graph->code_blocks; b++) {
        enum sass_flow flow = sass_flow(&graph->insns[graph->blocks.items[b].begin - 1]);
        if (flow == SASS_FLOW_CALL || flow == SASS_FLOW_CALL_INDIRECT)
            add_edge(graph, &graph->blocks.items[return_points], b);
    }
    return NULL;
}

const char *sass_graph_init(struct sass_graph *graph, const struct sass_arch *arch, const uint8_t *code,
                            uint32_t insn_count, const struct sass_entry *entries, size_t entry_count)
{
    *graph = (struct sass_graph){.insn_count = insn_count};
    graph->insns = xreallocarray(NULL, insn_count, sizeof *graph->insns);
    graph->block_of = xreallocarray(NULL, insn_count, sizeof *graph->block_of);
    for (uint32_t i = 0; i < insn_count; i++) {
        sass_word word;
        memcpy(&word, code + (size_t)i * SASS_WORD_BYTES, sizeof word);
        sass_decode(arch, word, &graph->insns[i]);
    }

    AUTO_FREE uint8_t *marks = xcalloc((size_t)insn_count + 1, 1);
    for (size_t i = 0; i < entry_count; i++) {
        if (entries[i].to >= insn_count)
            return "a branch out of the function";
        marks[entries[i].to] |= ANCHOR;
    }
    const char *problem = mark_starts(graph, marks);
    if (problem)
        return problem;
    split(graph, marks);
    return connect(graph, entries, entries + entry_count);
}

void sass_graph_deinit(struct sass_graph *graph)
{
    free(graph->insns);
    free(graph->block_of);
    free(graph->blocks.items);
    free(graph->edges.items);
}
