/* ptxas's frame descriptions are a guide and no more: they leave out stack realignment, and misplace saved registers in
 * some frames with arrays. So a word counts as a return address only if it follows a call to the function at hand. */
#include "symbols/unwind.h"

#include "symbols/debug_section.h"

enum { STACK_POINTER = 1, REALIGNMENT_SLACK = 12, CODE_ALIGNMENT = 128 };

struct word {
    uint32_t value;
    bool known;
};

struct unwinder {
    const struct cubin *cubin;
    const call_sites *calls;
    const struct gmc_fault *fault;
    struct unwound_stack *stack;
    bool *reachable;
    ARRAY(const struct call_site *) callers; /* that may have called the newest frame */
    struct word registers[FRAME_REGISTERS];
    uint32_t callee_bottom; /* the stack pointer in the frame before */
};

/* The calls that fit some evidence. */
struct match {
    const struct call_site *site;
    uint32_t return_address;
    bool several_sites, several_functions;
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

static uint64_t call_address(const struct call_site *site)
{
    return site->after - CUBIN_INSN_BYTES;
}

static struct word stack_word(const struct unwinder *u, uint32_t address)
{
    uint32_t index = (address - u->fault->registers[STACK_POINTER]) / sizeof(uint32_t);
    bool known =
        u->fault->flags & GMC_FAULT_HAS_REGISTERS && index < u->fault->stack_words && index < GMC_FAULT_STACK_WORDS;
    return (struct word){known ? u->fault->stack[index] : 0, known};
}

static void restore_registers(struct unwinder *u, const struct frame_rules *rules)
{
    struct word before[FRAME_REGISTERS];
    memcpy(before, u->registers, sizeof before);
    struct word top = {before[STACK_POINTER].value + rules->size, before[STACK_POINTER].known};
    for (size_t i = 0; i < FRAME_REGISTERS; i++) {
        const struct frame_rule *rule = &rules->registers[i];
        if (rule->kind == FRAME_ON_STACK)
            u->registers[i] = stack_word(u, top.value + rule->value);
        else if (rule->kind == FRAME_IN_REGISTER)
            u->registers[i] = before[rule->value];
    }
    u->registers[STACK_POINTER] = top;
}

static void find_callers(struct unwinder *u, uint64_t entry)
{
    u->callers.count = 0;
    ARRAY_EACH (site, *u->calls) {
        /* A clone is called only from its own section, and another function only with an absolute return address. */
        bool may_call =
            code_offset(entry) ? code_function(site->after) == code_function(entry) && !site->absolute : site->absolute;
        if (u->reachable[code_function(site->after)] &&
            (site->callee == entry || (site->callee == CALLEE_INDIRECT && may_call)))
            ARRAY_PUSH(u->callers, site);
    }
}

/* Whether a function can be at `base`, given where those in the frames so far are. */
static bool base_fits(const struct unwinder *u, uint64_t address, uint32_t base)
{
    const struct cubin_function *function = function_of(u, address);
    for (size_t i = 0; i < u->stack->count; i++) {
        const struct unwound_frame *frame = &u->stack->frames[i];
        const struct cubin_function *other = function_of(u, frame->address);
        if (!frame->has_base)
            continue;
        if (other == function)
            return base == frame->base;
        if (base - frame->base < other->code_size || frame->base - base < function->code_size)
            return false;
    }
    return base % CODE_ALIGNMENT == 0;
}

static void add_match(const struct unwinder *u, struct match *match, const struct call_site *site, uint32_t value)
{
    if (!match->site) {
        *match = (struct match){.site = site, .return_address = value};
    } else if (match->site != site) {
        match->several_sites = true;
        match->several_functions |= entry_of(u, call_address(site)) != entry_of(u, call_address(match->site));
    }
}

static void match_word(const struct unwinder *u, struct word word, bool indirect, struct match *match)
{
    ARRAY_EACH (caller, u->callers) {
        const struct call_site *site = *caller;
        uint32_t base = word.value - code_offset(site->after);
        if (word.known && word.value && (site->callee == CALLEE_INDIRECT) == indirect &&
            (site->absolute ? base_fits(u, site->after, base) : base == 0))
            add_match(u, match, site, word.value);
    }
}

static struct match match_register(const struct unwinder *u, struct word word)
{
    struct match match = {0};
    match_word(u, word, false, &match);
    if (!match.site)
        match_word(u, word, true, &match);
    return match;
}

/* Looks through this frame and its callee's, which may have saved the register that held the return address. */
static struct match match_stack(const struct unwinder *u)
{
    struct match match = {0};
    uint32_t end = u->registers[STACK_POINTER].value + REALIGNMENT_SLACK;
    for (uint32_t at = u->callee_bottom; at < end && stack_word(u, at).known; at += sizeof(uint32_t))
        match_word(u, stack_word(u, at), false, &match);
    return match;
}

static struct match match_any(const struct unwinder *u)
{
    struct match match = {0};
    ARRAY_EACH (caller, u->callers)
        add_match(u, &match, *caller, 0);
    return match;
}

/* Adds the caller of the newest frame, if that can be known. */
static bool step(struct unwinder *u, const struct frame_table *table)
{
    struct unwound_frame *frame = &u->stack->frames[u->stack->count - 1];
    uint32_t bottom = u->registers[STACK_POINTER].value;
    struct frame_rules rules;
    bool described = frame_table_find(table, frame->address, &rules);
    if (described)
        restore_registers(u, &rules);
    else
        memset(u->registers, 0, sizeof u->registers);
    frame->top = u->registers[STACK_POINTER].value;
    frame->has_top = u->registers[STACK_POINTER].known;

    uint64_t entry = entry_of(u, frame->address);
    u->stack->complete = !code_offset(entry) && function_of(u, entry)->is_kernel;
    if (u->stack->complete || u->stack->count == UNWIND_MAX_FRAMES)
        return false;
    find_callers(u, entry);
    struct match match = {0};
    if (described && rules.return_register != FRAME_NO_RETURN)
        match = match_register(u, u->registers[rules.return_register]);
    if (!match.site && frame->has_top)
        match = match_stack(u);
    if (!match.site)
        match = match_any(u);
    if (!match.site || match.several_functions)
        return false;
    u->callee_bottom = bottom;
    u->stack->frames[u->stack->count++] = (struct unwound_frame){
        .address = call_address(match.site),
        .exact = !match.several_sites,
        .has_base = match.site->absolute && match.return_address && !match.several_sites,
        .base = match.return_address - code_offset(match.site->after),
    };
    return true;
}

void unwind(const struct cubin *cubin, const call_sites *calls, const struct frame_table *table,
            const struct gmc_fault *fault, struct unwound_stack *ret)
{
    AUTO_FREE bool *reachable = calls_reachable(cubin, calls, fault->kernel);
    struct unwinder u = {.cubin = cubin, .calls = calls, .fault = fault, .stack = ret, .reachable = reachable};
    for (size_t i = 0; i < FRAME_REGISTERS; i++)
        u.registers[i] = (struct word){fault->registers[i], fault->flags & GMC_FAULT_HAS_REGISTERS};
    u.callee_bottom = fault->registers[STACK_POINTER];
    u.registers[STACK_POINTER].known |= u.callee_bottom != 0;
    ret->count = 1;
    ret->frames[0] = (struct unwound_frame){.address = code_address(fault->function, fault->offset),
                                            .exact = true,
                                            .has_base = fault->code_address != 0,
                                            .base = fault->code_address};
    while (step(&u, table))
        continue;
    free((void *)u.callers.items);
}
