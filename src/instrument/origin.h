/* Traces registers back to where their values came from. For a 64-bit address it follows the high word, which an index
 * only adds to. The answers choose how an access is checked, so a wrong one costs time and never a wrong verdict. */
#pragma once

#include "instrument/function.h"

enum origin_kind {
    ORIGIN_UNSET,
    ORIGIN_NUMBER,
    ORIGIN_IMMEDIATE,  /* exactly `value` */
    ORIGIN_DIFFERENCE, /* computed from the difference of two things that may be pointers */
    ORIGIN_UNKNOWN,
    ORIGIN_ROOTS,    /* the sum of some roots and of numbers; `value` names the set */
    ORIGIN_VARIABLE, /* the high word of bank 4's address slot at `value` */
    ORIGIN_SLOT,     /* its low word */
    ORIGIN_STACK,    /* computed from R1 */
    ORIGIN_SHARED_WINDOW,
    ORIGIN_LOCAL_WINDOW,
    ORIGIN_PARAM_WINDOW,
};

struct origin {
    uint8_t kind;
    bool doubtful; /* the roots are alternatives, or something was subtracted */
    uint16_t value;
};

static inline uint16_t root_of_load(uint32_t index)
{
    return ROOT_LOADED | (index % ROOT_LOADED);
}

struct origins;

struct origins *origins_create(const struct function *f);
void origins_destroy(struct origins *origins);

/* Walks a block: enter it, then ask about each instruction before stepping over it. */
void origins_enter(struct origins *origins, uint32_t block);
struct origin origins_of(const struct origins *origins, const struct sass_insn *reader, unsigned reg);
struct origin origins_of_address(const struct origins *origins, const struct sass_insn *reader,
                                 const struct sass_access *access);
void origins_step(struct origins *origins, const struct sass_insn *insn);

const struct root_set *origins_roots(const struct origins *origins, struct origin origin);
