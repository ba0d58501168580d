/* Gives an access one address after another, and runs the checks on a path to it. The original instructions there are
 * not run: each register that they write gets a value that is a valid address in every space, high word included. */
#include <string.h>

#include "judges.h"
#include "machine.h"

enum { MOST_TRIED = 24, FILLER = 0x40000, BULK_UNITS = 5, STACK_POINTER = 0x1000, EPOCH = 7, LONGEST_DETOUR = 4096 };

static const uint64_t STATE = 0x7100000000, SHARED_WINDOW = 0x7200000000, LOCAL_WINDOW = 0x7305000000;

struct range {
    uint64_t start, end;
};

struct trial {
    struct listing *listing;
    const struct instrumented_kernel *kernel;
    bool optimized;
    struct machine machine;
    struct range valid[GMC_SPACE_GENERIC];
    uint64_t windows[GMC_SPACE_GENERIC]; /* the generic address of each space */
    uint32_t *before;                    /* the previous line on a shortest path with no miss */
    ARRAY(uint32_t) path;                /* backwards, from the access to where its address was computed */
    uint32_t program[SASS_REGISTERS];    /* what original instructions write */
    struct sass_regset memos;            /* uniform registers that the checks keep for themselves */
};

static void put(struct trial *trial, uint32_t offset, const void *bytes, size_t size)
{
    memcpy(trial->machine.bank + offset, bytes, size);
}

/* With `knows_arguments`, all arguments point into the one allocation. Else only the cache has it. */
static void fill_bank(struct trial *trial, bool knows_arguments)
{
    const struct sass_arch *arch = sass_arch_find(trial->listing->cubin->sm);
    const struct gmc_kernel_plan *plan = &trial->kernel->plan;
    struct range global = trial->valid[GMC_SPACE_GLOBAL], shared = trial->valid[GMC_SPACE_SHARED];
    struct gmc_launch launch = {.state = STATE,
                                .epoch = EPOCH,
                                .salt = gmc_epoch_salt(EPOCH),
                                .shared_start = shared.start,
                                .shared_size = shared.end - shared.start,
                                .shared_mask = UINT32_MAX};
    uint32_t at = arch->param_base + plan->launch_offset;
    put(trial, at, &launch, sizeof launch);
    put(trial, arch->stack_top, &trial->valid[GMC_SPACE_LOCAL].end, 4);
    put(trial, arch->local_window, &LOCAL_WINDOW, 8);
    put(trial, arch->shared_window, &SHARED_WINDOW, 8);
    trial->machine.special[SASS_SR_SHARED_WINDOW] = SHARED_WINDOW >> 32;
    at += plan->launch_size - plan->bound_count * sizeof(struct gmc_bound);
    for (unsigned i = 0; i < plan->bound_count; i++) {
        struct gmc_bound_rule rule = trial->kernel->bounds[i];
        struct gmc_bound bound = rule.pointer == GMC_BOUND_SHARED
                                     ? gmc_bound_shared(shared.start, launch.shared_size, rule.first, rule.length)
                                     : gmc_bound_within(global.start, knows_arguments ? global.end - global.start : 0,
                                                        rule.first, rule.length);
        put(trial, at + i * sizeof bound, &bound, sizeof bound);
    }
}

static void fill_cache(struct trial *trial, unsigned level, uint64_t base)
{
    struct range global = trial->valid[GMC_SPACE_GLOBAL];
    struct gmc_table table = gmc_cache_level(level);
    size_t index = table.first + ((base >> table.shift) + gmc_epoch_salt(EPOCH)) % table.count * table.stride;
    trial->machine.entry_address = STATE + offsetof(struct gmc_state, ranges) + index * sizeof(struct gmc_cache_entry);
    trial->machine.entry = (struct gmc_cache_entry){global.start, global.end, global.start >> 32, EPOCH};
}

static void find_paths(struct trial *trial)
{
    const struct listing *listing = trial->listing;
    AUTO_FREE uint32_t *queue = xcalloc(listing->count, sizeof *queue);
    memset(trial->before, 0xff, listing->count * sizeof *trial->before);
    for (uint32_t head = 0, tail = 1; head < tail; head++) {
        const struct line *line = &listing->lines[queue[head]];
        uint32_t edges = is_inserted(line) && line->falls_through ? 0 : line->edge_count;
        for (uint32_t i = 0; i < edges + line->falls_through && line->thunk == NO_LINE; i++) {
            uint32_t next = i < edges ? listing->edges.items[line->first_edge + i] : queue[head] + 1;
            if (next && trial->before[next] == NO_LINE)
                trial->before[queue[tail++] = next] = queue[head];
        }
    }
}

static void trace_path(struct trial *trial, uint32_t at, const struct sass_access *access)
{
    trial->path.count = 0;
    do {
        ARRAY_PUSH(trial->path, at);
        at = trial->before[at];
    } while (at != NO_LINE && (is_inserted(&trial->listing->lines[at]) ||
                               !(sass_writes(&trial->listing->lines[at].insn, access->base) ||
                                 sass_writes(&trial->listing->lines[at].insn, access->uniform))));
}

/* Runs inserted instructions. Returns the original one that they lead to; NO_LINE if it is the slow path. */
static uint32_t run_inserted(struct trial *trial, uint32_t at)
{
    struct listing *listing = trial->listing;
    for (int steps = 0; steps < LONGEST_DETOUR && is_inserted(&listing->lines[at]); steps++) {
        const struct line *line = &listing->lines[at];
        if (line->thunk != NO_LINE)
            return NO_LINE;
        if (line->insn.opcode == SASS_BRA) {
            at = machine_branches(&trial->machine, &line->insn) ? listing_target(listing, at) : at + 1;
            continue;
        }
        if (!machine_run(&trial->machine, &line->insn))
            complain(listing, at, "the judge cannot run it");
        SASS_EACH_WRITE (span, &line->insn)
            if (span->first >= SASS_UR(0) && span->first < SASS_P(0))
                sass_regset_add(&trial->memos, *span);
        at++;
    }
    return at;
}

static bool reaches_access(struct trial *trial)
{
    for (unsigned reg = 0; reg < SASS_REGISTERS; reg++)
        if (!sass_regset_has(&trial->memos, reg))
            trial->machine.values[reg] = trial->program[reg];
    const uint32_t *path = trial->path.items;
    for (size_t i = trial->path.count; i-- > 0;) {
        uint32_t reached = run_inserted(trial, path[i]);
        while (is_inserted(&trial->listing->lines[path[i]]))
            i--;
        if (reached != path[i])
            return false;
        SASS_EACH_WRITE (span, &trial->listing->lines[reached].insn)
            EACH_REGISTER(reg, *span)
        trial->machine.values[reg] = trial->program[reg];
    }
    return true;
}

/* Sets the registers to come as near to an address as they can. Returns the address that they give. */
static uint64_t aim(struct trial *trial, const struct sass_access *access, uint64_t address)
{
    bool by_base = access->base.count >= access->uniform.count;
    struct sass_span varied = by_base ? access->base : access->uniform;
    uint64_t value = address - access->offset - read_span(trial->program, by_base ? access->uniform : access->base);
    value = by_base && access->scale ? (uint32_t)value >> access->scale : value;
    if (varied.first != SASS_SP)
        memcpy(&trial->program[varied.first], &value, (size_t)4 * varied.count);
    return effective_address(access, trial->program);
}

static uint64_t length_of(const struct sass_access *access)
{
    return (uint64_t)access->size * (access->shape == GMC_SHAPE_BULK ? BULK_UNITS : 1) - access->trail;
}

static bool is_valid(const struct trial *trial, const struct sass_access *access, uint64_t address)
{
    if (address % access->size && access->shape != GMC_SHAPE_ZERO_FILL)
        return false;
    for (unsigned space = 0; space < GMC_SPACE_GENERIC; space++) {
        bool generic = access->space == GMC_SPACE_GENERIC && space != GMC_SPACE_CONSTANT;
        uint64_t offset = address - (generic ? trial->windows[space] : 0);
        if ((generic || access->space == space) && offset + access->lead >= trial->valid[space].start &&
            offset + length_of(access) <= trial->valid[space].end && (int64_t)offset >= -access->lead)
            return true;
    }
    return false;
}

static bool passes(struct trial *trial, const struct sass_access *access, uint64_t *address, unsigned level)
{
    *address = aim(trial, access, *address);
    fill_cache(trial, level, *address - access->offset);
    return reaches_access(trial);
}

static void try_address(struct trial *trial, const struct sass_access *access, uint64_t address, unsigned level)
{
    bool passed = passes(trial, access, &address, level), valid = is_valid(trial, access, address);
    if (passed && !valid)
        complain(trial->listing, trial->path.items[0], "its checks let %#llx pass", (unsigned long long)address);
    trial->listing->valid_tried += valid;
    trial->listing->valid_passed += valid && passed;
}

static void try_space(struct trial *trial, const struct sass_access *access, unsigned space, unsigned level)
{
    struct range valid = trial->valid[space];
    uint64_t window = access->space == space ? 0 : trial->windows[space], size = access->size;
    uint64_t last = (valid.end - length_of(access)) / size * size;
    uint64_t middle = (valid.start + (valid.end - valid.start) / 2) / size * size, odd = window + middle + 1;
    /* The valid ones come first, so that the checks have something to remember. */
    const uint64_t offsets[] = {middle, valid.start, last, valid.start - size, last + size};
    for (size_t i = 0; i < COUNT_OF(offsets); i++)
        try_address(trial, access, window + offsets[i], level);
    if (access->space == GMC_SPACE_GLOBAL)
        try_address(trial, access, middle + (1ULL << 32), level);
    /* The rewriter may know from the program's arithmetic that an address is aligned, and then tests no bit of it. */
    if (!trial->optimized || (!access->scale && !passes(trial, access, &odd, level)))
        for (uint64_t bit = 1; bit < size; bit *= 2)
            try_address(trial, access, window + middle + bit, level);
}

static void make_true(struct trial *trial, unsigned predicate)
{
    trial->program[SASS_P(predicate)] = predicate < SASS_NOT;
}

static void try_access(struct trial *trial, uint32_t at, struct sass_access access, unsigned turn)
{
    const struct line *line = &trial->listing->lines[at];
    ARRAY_EACH (mark, trial->listing->function->marks)
        if (mark->kind == CUBIN_MARK_USED_BYTES && mark->offset == line->original * SASS_WORD_BYTES && mark->value) {
            access.lead = __builtin_ctz(mark->value);
            access.trail = access.size - (32 - __builtin_clz(mark->value));
        }
    for (unsigned reg = 0; reg < SASS_REGISTERS; reg++)
        trial->machine.values[reg] = trial->program[reg] = reg < SASS_P(0) ? FILLER : turn * 37 >> reg % 8 & 1;
    trial->program[SASS_SP] = STACK_POINTER;
    if (access.shape == GMC_SHAPE_BULK)
        trial->program[SASS_UR(access.operand)] = BULK_UNITS;
    make_true(trial, access.condition);
    make_true(trial, line->insn.uniform_guard ? SASS_PT : sass_get(line->insn.word, SASS_GUARD));
    if (access.condition != SASS_PT && trial->program[SASS_P(access.condition)] != (access.condition < SASS_NOT))
        return;
    const struct cubin *cubin = trial->listing->cubin;
    trial->valid[GMC_SPACE_CONSTANT].end =
        access.bank ? cubin->constant_size
                    : sass_arch_find(cubin->sm)->param_base + trial->listing->function->param_size;
    fill_bank(trial, turn % 3 != 2);
    run_inserted(trial, 0);
    trace_path(trial, at, &access);
    for (unsigned space = 0; space < GMC_SPACE_GENERIC; space++)
        if (access.space == space || (access.space == GMC_SPACE_GENERIC && space != GMC_SPACE_CONSTANT))
            try_space(trial, &access, space, turn % GMC_CACHE_LEVELS);
}

void judge_bounds(struct listing *listing, const struct instrumented_kernel *kernel, bool optimized)
{
    AUTO_FREE struct trial *trial = xcalloc(1, sizeof *trial);
    AUTO_FREE uint32_t *before = xcalloc(listing->count, sizeof *before);
    uint64_t allocation = (uint64_t)FILLER << 32 | FILLER / 2;
    *trial = (struct trial){.listing = listing, .kernel = kernel, .optimized = optimized, .before = before};
    trial->valid[GMC_SPACE_GLOBAL] = (struct range){allocation, allocation + 0x1000005};
    trial->valid[GMC_SPACE_SHARED] = (struct range){kernel->plan.shared_start, 0x7f0006};
    trial->valid[GMC_SPACE_LOCAL] = (struct range){STACK_POINTER, 0x800008};
    trial->windows[GMC_SPACE_SHARED] = SHARED_WINDOW;
    trial->windows[GMC_SPACE_LOCAL] = LOCAL_WINDOW;
    find_paths(trial);

    unsigned accesses = 0, turn = 0;
    for (uint32_t at = 0; at < listing->count; at++)
        accesses += before[at] != NO_LINE && !is_inserted(&listing->lines[at]) && listing->lines[at].insn.memory;
    for (uint32_t at = 0, seen = 0; at < listing->count; at++) {
        const struct line *line = &listing->lines[at];
        if (before[at] == NO_LINE || is_inserted(line) || sass_never_runs(&line->insn))
            continue;
        struct sass_accesses all = accesses_of(&line->insn);
        if (!all.count || seen++ % (1 + accesses / MOST_TRIED))
            continue;
        for (const struct sass_access *access = all.items; access < all.items + all.count; access++)
            if (access->shape <= GMC_SHAPE_BULK && !is_exempt(listing, line->original, access))
                try_access(trial, at, *access, turn++);
    }
    free(trial->path.items);
}
