/* Watches the operands that can make a control instruction raise a hardware exception: the target of a call through a
 * pointer, and the mask of a warp's meeting. A miss only leaves a record, which gives the exception its thread and
 * line. The instruction then runs as it would have. */
#pragma once

#include "instrument/scratch.h"

/* Returns whether the instruction has such an operand, and one that needs watching. */
bool control_operand(const struct function *f, uint32_t index, struct sass_access *ret);

void control_emit(struct function *f, struct sass_assembler *as, const struct moment *now, const struct site *site,
                  struct scratch *scratch, sass_label missed);
