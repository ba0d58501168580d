/* Traces registers back to where their values came from. For a 64-bit address it follows the high word, which an index
 * only adds to. The answers choose how an access is checked, so a wrong one costs time and never a wrong verdict. */
#pragma once

#include "instrument/function.h"

enum origin_kind {
    ORIGIN_UNSET,
    ORIGIN_NUMBER,
    ORIGIN_IMMEDIATE,  /* exactly `values[0]` */
    ORIGIN_DIFFERENCE, /* computed from the difference of two parameters */
    ORIGIN_UNKNOWN,
    ORIGIN_PARAMS,   /* the sum of the 64-bit parameters at `values`, and of numbers */
    ORIGIN_VARIABLE, /* the high word of bank 4's address slot at `values[0]` */
    ORIGIN_SLOT,     /* its low word */
    ORIGIN_STACK,    /* computed from R1 */
    ORIGIN_SHARED_WINDOW,
    ORIGIN_LOCAL_WINDOW,
};

struct origin {
    uint8_t kind, count;
    uint16_t values[GMC_POINTER_SOURCES - 1];
};

struct origins;

struct origins *origins_create(const struct function *f);
void origins_destroy(struct origins *origins);

/* Walks a block: enter it, then ask about each instruction before stepping over it. */
void origins_enter(struct origins *origins, uint32_t block);
struct origin origins_of(const struct origins *origins, const struct sass_insn *reader, unsigned reg);
void origins_step(struct origins *origins, const struct sass_insn *insn);
