#include "judges.h"

/* From the programming guide: an SM has four quarters, each with 512 registers for a lane, handed out in eights. */
static unsigned resident_warps(unsigned sm, unsigned registers)
{
    unsigned most = sm == 75 ? 8 : sm == 80 || sm == 90 || sm == 100 || sm == 103 ? 16 : 12;
    unsigned fit = 512 / ROUND_UP(registers ? registers : 1, 8);
    return fit < most ? fit : most;
}

static void judge_registers(struct listing *listing)
{
    unsigned sm = listing->cubin->sm, before = listing->function->registers, after = listing->registers;
    bool resizes = false;
    for (uint32_t at = 0; at < listing->count; at++)
        resizes |= listing->lines[at].insn.opcode == SASS_USETMAXREG;
    if (after < before || after > SASS_RZ || resident_warps(sm, after) < resident_warps(sm, before) ||
        (resizes && after != before))
        complain(listing, 0, "the register count has gone from %u to %u", before, after);
}

static void mark_visited(struct listing *listing, uint32_t at, void *state)
{
    (void)listing;
    (*(bool **)state)[at] = true;
}

static bool never_changes(void *into, const void *from)
{
    (void)into, (void)from;
    return false;
}

/* The other judges see only what they can reach, so they would pass code that is entered in a way that they miss. */
static void judge_reach(struct listing *listing)
{
    AUTO_FREE bool *visited = xcalloc(listing->count, sizeof *visited);
    listing_solve(listing, &(struct analysis){sizeof visited, .step = mark_visited, .merge = never_changes}, &visited);
    for (uint32_t at = 0; at < listing->count; at++)
        if (!visited[at] && listing->lines[at].insn.memory && visited[start_of_clone(listing->function, at)])
            complain(listing, at, "nothing leads to it");
}

void judge_original(struct listing *ret, const struct cubin *cubin, size_t index, const char *version)
{
    const struct cubin_function *function = &cubin->functions.items[index];
    listing_init(ret, cubin, function, NULL, function->code, function->code_size);
    ret->version = version;
    if (!ret->count)
        return;
    judge_reach(ret);
    judge_timing(ret);
    judge_scoreboards(ret);
}

/* A function in a section of its own finds the launch where every rewritten kernel has it. */
static const struct instrumented_kernel *kernel_for(const struct instrumented *result, const struct listing *listing)
{
    ARRAY_EACH (kernel, result->kernels)
        if (listing->function->is_kernel ? &listing->cubin->functions.items[kernel->plan.function] == listing->function
                                         : kernel->plan.launch_size != 0)
            return kernel;
    return NULL;
}

void judge_rewritten(struct listing *ret, const struct listing *source, const struct instrumented *result,
                     const struct instrument_options *options, const char *version)
{
    const struct cubin_function *function = source->function;
    const struct cubin_edit *edit = &result->edits[function - source->cubin->functions.items];
    listing_init(ret, source->cubin, function, edit->code ? source : NULL, edit->code ? edit->code : function->code,
                 edit->code ? edit->code_size : function->code_size);
    ret->version = version;
    if (edit->code) {
        ret->registers = edit->registers;
        undo_rewrite(ret, edit);
    }
    if (ret->problems || !ret->count)
        return;
    judge_coverage(ret);
    if (!edit->code)
        return;
    judge_registers(ret);
    judge_values(ret);
    judge_timing(ret);
    judge_scoreboards(ret);
    const struct instrumented_kernel *kernel = kernel_for(result, ret);
    if (ret->problems)
        return;
    judge_calls(ret);
    if (kernel)
        judge_bounds(ret, kernel, !options->no_optimize);
}
