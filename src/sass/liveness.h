/* Which registers may still be read. It errs only towards calling a register live. */
#pragma once

#include "sass/graph.h"

/* Returns, for each block, what is live at its end. Code outside the section may read all of `external`. */
struct sass_regset *sass_live_out(const struct sass_graph *graph, const struct sass_regset *external);

/* Turns what is live after an instruction into what is live before it. */
void sass_live_step(const struct sass_insn *insn, struct sass_regset *live);
