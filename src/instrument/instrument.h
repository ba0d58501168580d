/* Puts checks into every function of a cubin. */
#pragma once

#include "gmemcheck/launch.h"
#include "image/cubin.h"

struct instrument_options {
    bool force_spill; /* for tests: borrow every scratch register and predicate, as if none were free */
    bool no_optimize; /* for tests: one check for each access, with no traced bounds and nothing merged or hoisted */
    unsigned threads; /* 0 for one on each core */
};

struct instrumented_kernel {
    struct gmc_kernel_plan plan;
    struct gmc_pointer_rule *pointers;
    struct gmc_bound_rule *bounds;
};

/* Accesses in one function that run unchecked for one reason. */
struct unchecked_accesses {
    uint32_t function, first_offset, count;
    const char *reason; /* static text */
};

struct instrumented {
    struct cubin_edit *edits; /* one for each function, for cubin_write */
    size_t edit_count;
    ARRAY(struct instrumented_kernel) kernels; /* every kernel, in the order of the cubin's functions */
    ARRAY(struct unchecked_accesses) unchecked;
    uint64_t accesses;     /* all in scope, the unchecked ones included */
    uint64_t out_of_scope; /* see docs/limits.md */
};

bool instrument_supports(unsigned sm);

/* Fails only for an unsupported architecture. Code that cannot be rewritten is listed as unchecked. */
struct error *instrument_cubin(const struct cubin *cubin, const struct instrument_options *options,
                               struct instrumented *ret);
void instrumented_deinit(struct instrumented *result);
