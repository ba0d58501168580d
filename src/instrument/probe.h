/* Checks that read memory or a special register first. Each has a branch of its own. */
#pragma once

#include "instrument/emitter.h"
#include "instrument/slow.h"

/* Takes what it needs from `scratch`, and ends with a branch that the whole warp takes if any thread misses. Returns
 * the registers that it worked in. */
struct emitter probe_emit(struct function *f, struct sass_assembler *as, const struct moment *now,
                          const struct check *check, struct scratch *scratch, sass_label missed);

/* After a lookup has missed: tries the other places where its address may be valid. */
void probe_emit_retries(const struct emitter *e, struct slow_calls *calls, const struct check *check, unsigned missed,
                        sass_label passed, sass_label failed);

/* After a lookup has passed: keeps the bounds that it found in the check's memo. */
void probe_emit_remember(const struct emitter *e, const struct check *check, unsigned missed);
