/* Which GPUs can run the machine code that was built for another. Needs nothing but the C library. */
#pragma once

#include "image/cursor.h"

enum { COMPAT_FIRST_MERCURY_SM = 100 };

/* Whether the driver takes a cubin for `built_for`, other than an 'a' one, on a GPU of compute capability `sm`. */
bool compat_is_accepted(unsigned built_for, unsigned sm);

/* Whether it then runs the machine code as it is, rather than generating other code from the Mercury sections. That
 * depends on the instructions: those for doubles have a fixed latency on sm_100, but not on sm_103. `attributes` holds
 * the cubin's .nv.compat section. */
bool compat_runs_unchanged(struct cursor attributes, unsigned built_for, unsigned sm);
