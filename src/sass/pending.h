/* What is in flight: results that have not landed and operands that have not been read, by scoreboard. */
#pragma once

#include "sass/graph.h"

/* Beside the six scoreboards: a store with no scoreboard, whose operands a later one in the same queue covers. */
enum { SASS_UNTRACKED_SHARED = 1 << 6, SASS_UNTRACKED_OTHER = 1 << 7 };

struct sass_pending {
    uint8_t writes[SASS_REGISTERS], reads[SASS_REGISTERS]; /* wait masks */
    uint8_t busy;                                          /* scoreboards that may be counting */
    uint8_t slow;                                          /* of those, the ones that wait for global memory */
    uint16_t limit;                                        /* the register count after USETMAXREG; 256 before any */
};

/* Gives a scoreboard to every result that has none, so that waiting on all six drains everything. ptxas leaves it out
 * when a later instruction in the same queue covers the result; they get that instruction's. */
void sass_track_all_results(struct sass_graph *graph);

/* Returns the state at the start of each block. Calls between sections leave nothing in flight. */
struct sass_pending *sass_pending_in(const struct sass_graph *graph);

void sass_pending_wait(struct sass_pending *pending, unsigned mask);

/* Moves the state past an instruction, its own wait included. */
void sass_pending_step(struct sass_pending *pending, const struct sass_insn *insn);
