/* Traces registers back to where their values came from. For a 64-bit address it follows the high word, which an index
 * only adds to. Most answers only choose how an access is checked, so a wrong one costs time and not a wrong verdict.
 */
#pragma once

#include "instrument/function.h"

enum origin_kind {
    ORIGIN_UNSET,
    ORIGIN_NUMBER,
    ORIGIN_LOCAL_START, /* what turns a local address into a generic one */
    ORIGIN_LOADED_LOW,  /* the low word, as it was loaded, of the root `value` */
    ORIGIN_IMMEDIATE,   /* exactly `value` */
    ORIGIN_DIFFERENCE,  /* computed from the difference of two things that may be pointers */
    ORIGIN_UNKNOWN,
    ORIGIN_ROOTS,    /* the sum of some roots and of numbers; `value` names the set */
    ORIGIN_VARIABLE, /* the high word of the address of the cubin's variable `value` */
    ORIGIN_SLOT,     /* the low word of bank 4's address slot at `value` */

    ORIGIN_SHARED_WINDOW,
    ORIGIN_LOCAL_WINDOW,
    ORIGIN_PARAM_WINDOW,
    ORIGIN_CONSTANT_WINDOW,
    /* These are low words. They decide what is an error, so they hold on every path. */
    ORIGIN_STACK,          /* R1 as it is now, plus at least `value`, plus an index */
    ORIGIN_SHARED_START,   /* what turns a shared offset into an address */
    ORIGIN_CONSTANT_START, /* and an offset in the program's constants */
    ORIGIN_SHARED_OBJECT,  /* the address of offset `value` in that space, plus an index */
    ORIGIN_CONSTANT_OBJECT,
};

struct origin {
    uint8_t kind;
    bool doubtful; /* the roots are alternatives, or something was subtracted */
    uint16_t value;
    uint16_t object; /* on the stack: 1 + the `value` that the first addition to FRAME_BASE gave, or 0 */
};

/* As an `object`: the address was just made generic. Debug builds then add each variable's offset, and then an index.
 */
enum { FRAME_BASE = UINT16_MAX };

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

/* A register pair that holds the single root of an origin just as it was loaded, or SASS_RZ. */
unsigned origins_find_loaded(const struct origins *origins, const struct sass_insn *reader, struct origin origin);

const struct root_set *origins_roots(const struct origins *origins, struct origin origin);
