/* Each judge reports through complain(). */
#pragma once

#include "instrument/instrument.h"
#include "listing.h"

/* Follows both versions' control flow side by side, and so tells original from inserted instructions. Without the
 * latter, every path must run the same instructions as before. The other judges of rewritten code need this first. */
void undo_rewrite(struct listing *listing, const struct cubin_edit *edit);

/* No result is used before its fixed latency has passed. */
void judge_timing(struct listing *listing);

/* No register is touched while an instruction of variable latency may still read or write it. */
void judge_scoreboards(struct listing *listing);

/* Every original instruction finds in its operands what it would have found without the inserted ones. */
void judge_values(struct listing *listing);

/* On every path to an access, its address has decided a branch, or the slow path has just been called. */
void judge_coverage(struct listing *listing);

/* The compiler's own tables and spills, and fixed places in the frame, need no check. */
bool is_exempt(const struct listing *listing, uint32_t original, const struct sass_access *access);

/* The fast checks pass no address that is outside its space or misaligned. It counts the valid ones that they pass. */
void judge_bounds(struct listing *listing, const struct instrumented_kernel *kernel, bool optimized);

/* The slow path is told the address, size and guard that the access has. */
void judge_calls(struct listing *listing);

/* Builds the listing of one of a cubin's functions, and runs all the judges that apply. */
void judge_original(struct listing *ret, const struct cubin *cubin, size_t index, const char *version);
void judge_rewritten(struct listing *ret, const struct listing *source, const struct instrumented *result,
                     const struct instrument_options *options, const char *version);
