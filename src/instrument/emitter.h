/* Pieces that direct and probing checks have in common. */
#pragma once

#include "instrument/check.h"
#include "sass/emit.h"

#define LAUNCH(f, field) sass_const((f)->launch + offsetof(struct gmc_launch, field))

enum { SIGN_BIT = (int)0x80000000U, BOX_ALIGNMENT = 128 };

struct emitter {
    const struct function *f;
    struct sass_assembler *as;
    unsigned work;    /* scratch registers */
    unsigned address; /* more of them, for an address that is not in a register of its own */
};

/* How many registers `address` must have for a check. */
unsigned address_registers(const struct check *check);

/* Returns the register, or pair, with the base and the uniform part of the address added up. */
unsigned emit_address(const struct emitter *e, const struct check *check);

/* Tests the alignment of one address, or of two that must both be multiples of it. Returns `missed`, or `also` if there
 * was nothing to test. */
unsigned emit_alignment(const struct emitter *e, const struct check *check, unsigned address, unsigned second,
                        unsigned missed, unsigned also);

/* Adds to `missed` if a bulk copy is longer than the second work register says. It changes the first. */
void emit_length_test(const struct emitter *e, const struct check *check, unsigned missed);

/* These leave two margins in the first two work registers: the accesses are inside if neither is negative. */
void emit_shared_margins(const struct emitter *e, const struct check *check, unsigned address);
void emit_local_margins(const struct emitter *e, const struct check *check, unsigned offset);
