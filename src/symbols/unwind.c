/* Unwinding is a search, for two reasons. ptxas's frame descriptions leave out stack realignment, and misplace saved
 * registers in some frames with arrays, so a word counts as a return address only if it follows a call to the function
 * at hand. And the driver loads each function wherever it likes, so an absolute return address tells only the low bits
 * of its offset. Each call that fits is followed, and the result is what the best chains have in common. */
#include "symbols/unwind.h"

#include <sys/param.h>

#include "symbols/debug_section.h"

enum {
    STACK_POINTER = 1,
    REALIGNMENT_SLACK = 12,
    SECTION_ALIGNMENT = 128,
    LOAD_ALIGNMENT = 256, /* measured with driver 580 */
    MAX_STEPS = 4096,
};

struct word {
    uint32_t value;
    bool known;
};

struct machine {
    struct word registers[FRAME_REGISTERS];
    uint32_t callee_bottom; /* the stack pointer in the frame before */
};

/* A call that may have led to a frame. */
struct candidate {
    const struct call_site *site;
    struct word return_address;
};
typedef ARRAY(struct candidate) candidates;

struct unwinder {
    const struct cubin *cubin;
    const call_sites *calls;
    const struct frame_table *table;
    const struct gmc_fault *fault;
    const bool *reachable, *realigns;
    unsigned steps;
    struct unwound_stack chain, *best;
    unsigned best_score;
};

static const struct cubin_function *function_of(const struct unwinder *u, uint64_t address)
{
    return &u->cubin->functions.items[code_function(address)];
}

static uint64_t entry_of(const struct unwinder *u, uint64_t address)
{
    const struct cubin_clone *clone = calls_clone_at(function_of(u, address), code_offset(address));
    return code_address(code_function(address), clone ? clone->offset : 0);
}

static struct word stack_word(const struct unwinder *u, uint32_t address)
{
    uint32_t index = (address - u->fault->registers[STACK_POINTER]) / sizeof(uint32_t);
    bool known = u->fault->flags & GMC_FAULT_HAS_REGISTERS && index < MIN(u->fault->stack_words, GMC_FAULT_STACK_WORDS);
    return (struct word){known ? u->fault->stack[index] : 0, known};
}

/* Fills in the caller's registers, and returns the return address. */
static struct word leave_frame(const struct unwinder *u, uint64_t address, const struct machine *callee,
                               struct machine *caller)
{
    *caller = (struct machine){.callee_bottom = callee->registers[STACK_POINTER].value};
    struct frame_rules rules;
    if (!frame_table_find(u->table, address, &rules))
        return (struct word){0};
    struct word top = callee->registers[STACK_POINTER];
    top.value += rules.size;
    for (size_t i = 0; i < FRAME_REGISTERS; i++) {
        const struct frame_rule *rule = &rules.registers[i];
        caller->registers[i] = rule->kind == FRAME_ON_STACK
                                   ? stack_word(u, top.value + rule->value)
                                   : callee->registers[rule->kind == FRAME_IN_REGISTER ? rule->value : i];
    }
    caller->registers[STACK_POINTER] = top;
    return rules.return_register == FRAME_NO_RETURN ? (struct word){0} : caller->registers[rules.return_register];
}

static candidates find_callers(const struct unwinder *u, uint64_t entry)
{
    candidates callers = {0};
    ARRAY_EACH (site, *u->calls) {
        /* A clone is called only from its own section, and another function only with an absolute return address. */
        bool may_call =
            code_offset(entry) ? code_function(site->after) == code_function(entry) && !site->absolute : site->absolute;
        if (u->reachable[code_function(site->after)] &&
            (site->callee == entry || (site->callee == CALLEE_INDIRECT && may_call)))
            ARRAY_PUSH(callers, {.site = site});
    }
    return callers;
}

/* Whether a function can be at `base`, given where those in the chain are. */
static bool base_fits(const struct unwinder *u, uint64_t address, uint32_t base)
{
    const struct cubin_function *function = function_of(u, address);
    for (size_t i = 0; i < u->chain.count; i++) {
        const struct unwound_frame *frame = &u->chain.frames[i];
        const struct cubin_function *other = function_of(u, frame->address);
        if (!frame->has_base)
            continue;
        if (other == function)
            return base == frame->base;
        if (base - frame->base < other->code_size || frame->base - base < function->code_size)
            return false;
    }
    return base % (u->fault->code_address % LOAD_ALIGNMENT ? SECTION_ALIGNMENT : LOAD_ALIGNMENT) == 0;
}

static bool returns_to(const struct unwinder *u, struct word word, const struct call_site *site)
{
    uint32_t base = word.value - code_offset(site->after);
    return word.known && word.value && (site->absolute ? base_fits(u, site->after, base) : base == 0);
}

/* Gives the word to the callers that it returns to, and tells whether there are any. */
static bool offer(const struct unwinder *u, struct word word, bool direct_only, candidates *callers)
{
    bool taken = false;
    ARRAY_EACH (caller, *callers) {
        if ((!direct_only || caller->site->callee != CALLEE_INDIRECT) && returns_to(u, word, caller->site)) {
            caller->return_address = word;
            taken = true;
        }
    }
    return taken;
}

/* Looks through a frame and its callee's, which may have saved the register that held the return address. An absolute
 * one is told from data by its high word. */
static bool offer_stack(const struct unwinder *u, uint32_t bottom, struct word top, candidates *callers)
{
    bool taken = false, relative = code_offset(entry_of(u, u->chain.frames[u->chain.count - 1].address));
    for (uint32_t at = bottom; top.known && at < top.value + REALIGNMENT_SLACK && stack_word(u, at).known; at += 4) {
        if (relative || stack_word(u, at + 4).value == u->fault->code_address >> 32)
            taken |= offer(u, stack_word(u, at), true, callers);
    }
    return taken;
}

static void add_rival(struct unwound_frame *frame, uint64_t address)
{
    for (size_t i = 0; i < MIN(frame->rival_count, UNWIND_MAX_RIVALS); i++)
        if (frame->rivals[i] == address)
            return;
    if (frame->rival_count < UNWIND_MAX_RIVALS)
        frame->rivals[frame->rival_count] = address;
    frame->rival_count++;
}

/* Cuts the best chain down to what it has in common with the current one. */
static void merge_chain(struct unwinder *u)
{
    struct unwound_stack *best = u->best;
    size_t common = 0;
    for (; common < MIN(best->count, u->chain.count); common++) {
        struct unwound_frame *frame = &best->frames[common];
        uint64_t address = u->chain.frames[common].address;
        if (entry_of(u, address) != entry_of(u, frame->address))
            break;
        if (address != frame->address)
            add_rival(frame, address);
    }
    best->complete &= common == best->count;
    best->count = common;
}

/* No frame reaches past the top of the stack, and a kernel's ends there, as far as realignment lets that be known. */
static bool fits_stack(const struct unwinder *u)
{
    const struct unwound_frame *last = &u->chain.frames[u->chain.count - 1];
    if (!last->has_top || !(u->fault->flags & GMC_FAULT_HAS_REGISTERS))
        return true;
    uint64_t depth = last->top - u->fault->registers[STACK_POINTER], recorded = u->fault->stack_words * 4ULL;
    if (depth > recorded && u->fault->stack_words < GMC_FAULT_STACK_WORDS)
        return false;
    for (size_t i = 0; i < u->chain.count; i++)
        depth += u->realigns[code_function(u->chain.frames[i].address)] ? REALIGNMENT_SLACK : 0;
    return !u->chain.complete || depth >= recorded;
}

/* `misfits` counts the chain's return addresses that fit no call. Fewer is better, and then a fit to the stack. */
static void end_chain(struct unwinder *u, bool in_kernel, unsigned misfits)
{
    u->chain.complete = in_kernel;
    unsigned score = 2 * (UNWIND_MAX_FRAMES + 1 - misfits) + fits_stack(u);
    if (score > u->best_score)
        *u->best = u->chain;
    else if (score == u->best_score)
        merge_chain(u);
    u->best_score = MAX(score, u->best_score);
}

static void search(struct unwinder *u, const struct machine *machine, unsigned misfits);

static void follow(struct unwinder *u, const struct candidate *call, const struct machine *machine, unsigned misfits)
{
    u->chain.frames[u->chain.count++] = (struct unwound_frame){
        .address = call->site->after - CUBIN_INSN_BYTES,
        .has_base = call->site->absolute && call->return_address.known,
        .base = call->return_address.value - code_offset(call->site->after),
    };
    search(u, machine, misfits);
    u->chain.count--;
}

/* Goes on from the newest frame in the chain, whose registers are in `machine`. */
static void search(struct unwinder *u, const struct machine *machine, unsigned misfits)
{
    struct unwound_frame *frame = &u->chain.frames[u->chain.count - 1];
    struct machine caller;
    struct word return_address = leave_frame(u, frame->address, machine, &caller);
    frame->top = caller.registers[STACK_POINTER].value;
    frame->has_top = caller.registers[STACK_POINTER].known;

    uint64_t entry = entry_of(u, frame->address);
    bool in_kernel = !code_offset(entry) && function_of(u, entry)->is_kernel;
    if (in_kernel || u->chain.count == UNWIND_MAX_FRAMES) {
        end_chain(u, in_kernel, misfits);
        return;
    }
    candidates callers = find_callers(u, entry);
    bool supported = offer(u, return_address, false, &callers) ||
                     offer_stack(u, machine->callee_bottom, caller.registers[STACK_POINTER], &callers);
    /* A return address that fits no call counts against the chain. One that is past the record's end does not. */
    misfits += !supported && return_address.known;
    /* With no evidence, a function's only caller is still certain. */
    if (!supported && (callers.count != 1 || entry_of(u, callers.items[0].site->after - CUBIN_INSN_BYTES) == entry))
        callers.count = 0;
    if (!callers.count)
        end_chain(u, false, misfits);
    ARRAY_EACH (call, callers) {
        if (supported && !call->return_address.known)
            continue;
        if (u->steps++ < MAX_STEPS)
            follow(u, call, &caller, misfits);
    }
    free(callers.items);
}

void unwind(const struct cubin *cubin, const call_sites *calls, const struct frame_table *table,
            const struct gmc_fault *fault, struct unwound_stack *ret)
{
    AUTO_FREE bool *reachable = calls_reachable(cubin, calls, fault->kernel);
    AUTO_FREE bool *realigns = xcalloc(cubin->functions.count, sizeof *realigns);
    for (size_t i = 0; i < cubin->functions.count; i++)
        realigns[i] = (reachable[i] || i == fault->function) && calls_realign_stack(&cubin->functions.items[i]);
    struct unwinder u = {cubin, calls, table, fault, reachable, realigns, .best = ret};
    struct machine machine = {.callee_bottom = fault->registers[STACK_POINTER]};
    for (size_t i = 0; i < FRAME_REGISTERS; i++)
        machine.registers[i] = (struct word){fault->registers[i], fault->flags & GMC_FAULT_HAS_REGISTERS};
    machine.registers[STACK_POINTER].known |= machine.callee_bottom != 0;
    u.chain.count = 1;
    u.chain.frames[0] = (struct unwound_frame){.address = code_address(fault->function, fault->offset),
                                               .has_base = fault->code_address != 0,
                                               .base = fault->code_address};
    search(&u, &machine, 0);
    if (u.steps > MAX_STEPS) { /* some chains were not tried */
        *ret = u.chain;
        ret->complete = false;
    }
}
