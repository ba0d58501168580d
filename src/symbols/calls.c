#include "symbols/calls.h"

#include "image/cuda_elf.h"
#include "sass/word.h"
#include "symbols/debug_section.h"
#include "symbols/search.h"

enum { CALL_ABSOLUTE = 0x143, CALL_RELATIVE = 0x144, FORM_IMMEDIATE = 4, SM_WITH_SPLIT_OFFSETS = 90 };

static uint32_t relative_target(sass_word word, unsigned sm, uint32_t after)
{
    uint64_t words = sass_get(word, SASS_BRANCH_HIGH);
    if (sm >= SM_WITH_SPLIT_OFFSETS)
        words = words << SASS_BRANCH_LOW.width | sass_get(word, SASS_BRANCH_LOW);
    return after + (uint32_t)words * 4;
}

static void find_in_code(const struct cubin *cubin, uint32_t index, call_sites *calls)
{
    const struct cubin_function *function = &cubin->functions.items[index];
    for (uint32_t after = CUBIN_INSN_BYTES; after <= function->code_size; after += CUBIN_INSN_BYTES) {
        sass_word word;
        memcpy(&word, function->code + after - sizeof word, sizeof word);
        unsigned opcode = sass_get(word, SASS_OPCODE);
        if (opcode != CALL_ABSOLUTE && opcode != CALL_RELATIVE)
            continue;
        struct call_site site = {code_address(index, after), CALLEE_INDIRECT, opcode == CALL_ABSOLUTE};
        if (opcode == CALL_RELATIVE && sass_get(word, SASS_FORM) == FORM_IMMEDIATE)
            site.callee = code_address(index, relative_target(word, cubin->sm, after));
        ARRAY_PUSH(*calls, site);
    }
}

static struct call_site *site_returning_to(const call_sites *calls, uint64_t address)
{
    struct call_site *site = LAST_AT_OR_BELOW(*calls, address);
    return site && site->after == address ? site : NULL;
}

static void apply_relocations(const struct cubin *cubin, uint32_t index, call_sites *calls)
{
    ARRAY_EACH (reloc, cubin->functions.items[index].relocs) {
        struct call_site *site = site_returning_to(calls, code_address(index, reloc->offset + CUBIN_INSN_BYTES));
        if (site && reloc->function >= 0)
            site->callee = code_address(reloc->function, reloc->addend);
        else if (site && strncmp(reloc->symbol, "__UFT", strlen("__UFT")) != 0) /* the table of function pointers */
            site->callee = CALLEE_EXTERNAL;
        if (reloc->type == R_CUDA_ABS32_LO_32 && reloc->function == (int)index &&
            (site = site_returning_to(calls, code_address(index, reloc->addend))))
            site->absolute = true;
    }
}

call_sites calls_find(const struct cubin *cubin)
{
    call_sites calls = {0};
    for (uint32_t i = 0; i < cubin->functions.count; i++) {
        find_in_code(cubin, i, &calls);
        apply_relocations(cubin, i, &calls);
    }
    return calls;
}

bool *calls_reachable(const struct cubin *cubin, const call_sites *calls, uint32_t kernel)
{
    size_t count = cubin->functions.count, waiting = 0;
    bool *reached = xcalloc(count, sizeof *reached), anywhere = kernel >= count;
    AUTO_FREE uint32_t *queue = xcalloc(count, sizeof *queue);
    if (kernel < count) {
        reached[kernel] = true;
        queue[waiting++] = kernel;
    }
    while (waiting) {
        uint32_t caller = queue[--waiting];
        const struct call_site *last = LAST_AT_OR_BELOW(*calls, code_address(caller, UINT32_MAX));
        for (size_t i = last ? last - calls->items + 1 : 0; i-- && code_function(calls->items[i].after) == caller;) {
            uint32_t callee = code_function(calls->items[i].callee);
            anywhere |= calls->items[i].callee == CALLEE_INDIRECT && calls->items[i].absolute;
            if (callee < count && !reached[callee]) {
                reached[callee] = true;
                queue[waiting++] = callee;
            }
        }
    }
    for (size_t i = 0; anywhere && i < count; i++)
        reached[i] |= !cubin->functions.items[i].is_kernel || kernel >= count;
    return reached;
}

bool calls_realign_stack(const struct cubin_function *function)
{
    enum { LOGIC = 0x012, STACK_POINTER = 1 };
    for (uint32_t at = 0; at < function->code_size; at += CUBIN_INSN_BYTES) {
        sass_word word;
        memcpy(&word, function->code + at, sizeof word);
        if (sass_get(word, SASS_OPCODE) == LOGIC && sass_get(word, SASS_DST) == STACK_POINTER)
            return true;
    }
    return false;
}

const struct cubin_clone *calls_clone_at(const struct cubin_function *function, uint32_t offset)
{
    const struct cubin_clone *found = NULL;
    ARRAY_EACH (clone, function->clones)
        if (clone->offset <= offset)
            found = clone;
    return found;
}
