/* A fast check: one test that covers the accesses which share a base register. */
#pragma once

#include "instrument/function.h"

struct check {
    const struct site *site;         /* the first of them, for its address registers */
    uint8_t method;                  /* enum method */
    int32_t first, end;              /* the bytes that they touch, from the base; a bulk copy has more after them */
    uint8_t alignment, residue;      /* the base must leave this residue */
    uint8_t word_mask, word_residue; /* or the launch sees to that: see gmc_bound_rule */
    uint8_t guard, condition;        /* predicates without which none of them runs */
    uint8_t root_register;           /* its site's, if that holds the pointer where the check stands */
    bool remembers;                  /* it is a lookup that updates its site's memo */
    bool masks;                      /* it takes the block's rank off a shared address, if the launch says so */
    uint16_t bound;    /* for a lookup that is a second chance: the offset of the gmc_bound that was tried first */
    uint32_t version;  /* where the address registers got their values */
    uint32_t earliest; /* the first instruction that the check may stand before */
    uint32_t deadline; /* and the last */
    uint32_t last_use;
};

typedef ARRAY(struct check) check_list;

struct check check_of(const struct function *f, const struct site *site);

/* Widens `into` to cover `other`, if they share their address and it costs no needless misses. */
bool check_merge(struct check *into, const struct check *other);

enum { CHECK_MAX_INPUTS = 6 };

/* Lists the registers that a check reads: those of its address, and then, with `guards`, its predicates and its root.
 */
unsigned check_inputs(const struct check *check, bool guards, struct sass_span inputs[CHECK_MAX_INPUTS]);

static inline bool check_is_bulk(const struct check *check)
{
    return check->site->access.shape == GMC_SHAPE_BULK;
}

/* Whether it shares its branch with others. */
static inline bool check_is_direct(const struct check *check)
{
    return check->method < METHOD_LOOKUP;
}
