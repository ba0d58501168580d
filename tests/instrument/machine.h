/* One thread that can run the instructions of the fast checks, with the meaning that their disassembly has. */
#pragma once

#include "gmemcheck/site.h"
#include "listing.h"

struct machine {
    uint32_t values[SASS_REGISTERS];
    uint8_t bank[1 << 16];
    uint32_t below_stack[GMC_STACK_RESERVE / 4];
    uint32_t special[256];
    /* All other global memory holds zeros. */
    uint64_t entry_address;
    struct gmc_cache_entry entry;
};

bool machine_holds(const struct machine *machine, unsigned predicate);

/* Whether a conditional branch is taken. */
bool machine_branches(const struct machine *machine, const struct sass_insn *insn);

/* Returns false for an instruction that it does not know. */
bool machine_run(struct machine *machine, const struct sass_insn *insn);

/* These take the values of all registers. */
uint64_t read_span(const uint32_t *values, struct sass_span span);
uint64_t effective_address(const struct sass_access *access, const uint32_t *values);

/* Cuts an address to the width of its space. */
uint64_t wrap_address(const struct sass_access *access, uint64_t address);
