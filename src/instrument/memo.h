/* Bounds that a warp remembers. Where an address cannot be traced to one argument, it still tends to stay within one
 * allocation. So the accesses with the same roots get four uniform registers that the program does not use. These hold
 * the bounds last looked up, starting from a guess, and make the check as cheap as one against an argument. */
#pragma once

#include "instrument/function.h"
#include "sass/emit.h"

/* Turns lookups into checks against memos, where that pays and there are registers for it. */
void memos_assign(struct function *f);

/* What a kernel runs first. */
void memos_emit_start(struct function *f, struct sass_assembler *as);

/* With this as the high word of its low end, and 0 as that of its high end, a memo passes nothing. */
enum { MEMO_EMPTY_LOW = 0x7ff00000 };
