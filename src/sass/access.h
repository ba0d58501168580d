/* The memory that an instruction touches. */
#pragma once

#include "gmemcheck/site.h"
#include "sass/insn.h"

/* The address is scaled base + uniform + offset. A register that is absent has a span of 0; the others have 1, or 2 for
 * a 64-bit pair. */
struct sass_access {
    struct sass_span base, uniform;
    int32_t offset;
    uint8_t space;  /* enum gmc_space */
    uint8_t access; /* enum gmc_access */
    uint8_t shape;  /* enum gmc_shape */
    uint8_t size;
    uint8_t lead, trail; /* bytes at its ends that it leaves out */
    uint8_t scale;       /* the base is shifted left by this */
    uint8_t condition;   /* a predicate that must hold besides the guard, or SASS_PT */
    uint8_t bank;
    uint8_t detail;  /* as in gmc_site_where */
    uint8_t operand; /* the number of the uniform register with a bulk copy's length, or of a tensor copy's first */
};

struct sass_accesses {
    unsigned count;
    bool unsupported; /* an address form that compilers do not use */
    struct sass_access items[3];
    struct sass_span result, second_result, data[2], descriptor;
};

/* For an instruction with `memory` set. A load from a constant bank at a fixed offset has a result and no access. */
void sass_decode_accesses(const struct sass_insn *insn, struct sass_accesses *ret);
