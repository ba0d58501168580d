/* The memory that an instruction touches. */
#pragma once

#include "gmemcheck/faults.h"
#include "sass/insn.h"

enum sass_access_shape {
    SASS_SHAPE_PLAIN,
    SASS_SHAPE_ZERO_FILL, /* the address's low bits count the bytes at the end that are not read */
    SASS_SHAPE_MATRIX,    /* the whole warp takes part, and the first `lanes` lanes each give a row */
    SASS_SHAPE_BARRIER,   /* others wait for it, so it cannot be dropped */
    SASS_SHAPE_BULK,      /* `operand` is a uniform register with the length, in units of 16 bytes */
    SASS_SHAPE_TENSOR,    /* the address is a tensor map's; `operand` is the first of the copy's uniform registers */
};

/* The address is base + uniform + offset. A register that is absent has a span of 0; the others have 1, or 2 for a
 * 64-bit pair. */
struct sass_access {
    struct sass_span base, uniform;
    int32_t offset;
    uint8_t space;  /* enum gmc_space */
    uint8_t access; /* enum gmc_access */
    uint8_t shape;  /* enum sass_access_shape */
    uint8_t size;
    uint8_t condition; /* a predicate that must hold besides the guard, or SASS_PT */
    uint8_t bank, lanes, operand;
};

struct sass_accesses {
    unsigned count;
    bool unsupported; /* an address form that compilers do not use */
    struct sass_access items[3];
    struct sass_span result, data[2];
};

/* For an instruction with `memory` set. A load from a constant bank at a fixed offset has a result and no access. */
void sass_decode_accesses(sass_word word, struct sass_accesses *ret);
