/* Runs the instructions before each call of the slow path, and reads the frame as the slow path does. */
#include <string.h>

#include "judges.h"
#include "machine.h"

enum { R_WHAT = 4, R_OFFSET = 5, R_WHERE = 7 };

static void reset(struct machine *machine)
{
    for (unsigned reg = 0; reg < SASS_P(0); reg++)
        machine->values[reg] = (reg + 1) * 0x9e3779b1U;
}

static uint64_t address_in_frame(const struct machine *machine, union gmc_site_what what)
{
    struct gmc_frame frame;
    memcpy(&frame, (const char *)machine->below_stack + sizeof machine->below_stack - sizeof frame, sizeof frame);
    uint64_t base = what.base_words == 2 ? frame.base : what.base_words ? (uint32_t)frame.base : 0;
    return base + (what.has_uniform ? frame.uniform : 0) + (int32_t)machine->values[R_OFFSET];
}

static bool is_half_atomic(const struct listing *listing, uint32_t original)
{
    ARRAY_EACH (mark, listing->function->marks)
        if (mark->kind == CUBIN_MARK_ATOMIC16 && mark->offset == original * SASS_WORD_BYTES)
            return true;
    return false;
}

/* `nth` counts the calls for the upcoming instruction, which has one for each of its accesses. */
static void judge_call(struct listing *listing, uint32_t at, struct machine *machine, unsigned *nth)
{
    uint32_t original = listing->lines[at].upcoming;
    const union gmc_site_what what = {machine->values[R_WHAT]};
    const union gmc_site_where where = {machine->values[R_WHERE]};
    uint64_t told = address_in_frame(machine, what);
    if (what.shape >= GMC_SHAPE_GROW_STACK || is_half_atomic(listing, original))
        return;
    const struct sass_insn *insn = &listing->source->lines[original].insn;
    struct sass_accesses all = accesses_of(insn);
    *nth = what.continues ? *nth + 1 : 0;
    const struct sass_access *access = &all.items[*nth % COUNT_OF(all.items)];
    reset(machine);
    if (wrap_address(access, told) != effective_address(access, machine->values))
        complain(listing, at, "the slow path is told the wrong address");
    if (where.insn != original || 1U << what.size_log2 != access->size || what.condition != access->condition ||
        (!insn->uniform_guard && what.guard != sass_get(insn->word, SASS_GUARD)))
        complain(listing, at, "the slow path is told of another access");
}

void judge_calls(struct listing *listing)
{
    AUTO_FREE struct machine *machine = xcalloc(1, sizeof *machine);
    unsigned nth = 0;
    for (uint32_t call = 0; call < listing->count; call++) {
        if (listing->lines[call].thunk == NO_LINE)
            continue;
        uint32_t at = call;
        while (at && !listing->lines[at].targeted && is_inserted(&listing->lines[at - 1]) &&
               listing->lines[at - 1].insn.unit != SASS_UNIT_CONTROL)
            at--;
        /* What comes before the first store may put back what was borrowed. */
        while (at < call && listing->lines[at].insn.opcode != SASS_STL)
            at++;
        for (reset(machine); at < call; at++)
            if (!machine_run(machine, &listing->lines[at].insn))
                complain(listing, at, "the judge cannot run it");
        judge_call(listing, call, machine, &nth);
    }
}
