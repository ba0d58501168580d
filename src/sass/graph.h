/* One text section as basic blocks. */
#pragma once

#include "base/memory.h"
#include "sass/flow.h"

enum { SASS_NO_BLOCK = UINT32_MAX };

struct sass_block {
    uint32_t begin, end; /* instruction indices */
    /* Calls lead to their callees, and returns to every return point, through a hub: a block with no instructions. */
    uint32_t first_edge, edge_count;
    bool anchor;   /* entered through an offset held in a register or in data, so its original offset must stay valid */
    bool targeted; /* reached otherwise than by falling through */
};

/* An instruction that may be reached indirectly: from the switch at `from`, or from a call if that is SASS_NO_BLOCK. */
struct sass_entry {
    uint32_t from, to;
};

struct sass_graph {
    struct sass_insn *insns;
    uint32_t *block_of; /* for each instruction */
    uint32_t insn_count;
    ARRAY(struct sass_block) blocks; /* in the order of the code; then the hubs */
    ARRAY(uint32_t) edges;           /* successors */
    uint32_t code_blocks;
    bool has_calls;
};

#define SASS_EACH_SUCCESSOR(next, graph, block)                             \
    for (const uint32_t *next = (graph)->edges.items + (block)->first_edge; \
         (next) < (graph)->edges.items + (block)->first_edge + (block)->edge_count; (next)++)

/* Decodes the code. `entries` are sorted by `from`. Returns NULL, or why its control flow cannot be followed; the
 * instructions are there either way. */
const char *sass_graph_init(struct sass_graph *graph, const struct sass_arch *arch, const uint8_t *code,
                            uint32_t insn_count, const struct sass_entry *entries, size_t entry_count);
void sass_graph_deinit(struct sass_graph *graph);

/* The index of the instruction that `index` names. It must have a target of kind CODE or ADDRESS. */
uint32_t sass_graph_target(const struct sass_graph *graph, uint32_t index);

/* Whether an instruction is a conditional branch backwards, as at the end of an optimized loop. */
bool sass_graph_closes_loop(const struct sass_graph *graph, uint32_t index);

static inline bool sass_graph_has_one_way_in(const struct sass_graph *graph, uint32_t block)
{
    return block < graph->code_blocks && !graph->blocks.items[block].targeted;
}
