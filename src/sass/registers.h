/* One numbering for all four register files, and sets over it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    SASS_FIRST_UNIFORM = 256,
    SASS_URZ = 87, /* whatever number the architecture gives it */
    SASS_FIRST_PREDICATE = 344,
    SASS_FIRST_UNIFORM_PREDICATE = 352,
    SASS_REGISTERS = 360,
    SASS_PREDICATES = 7,
};

#define SASS_UR(n) (SASS_FIRST_UNIFORM + (n))
#define SASS_P(n) (SASS_FIRST_PREDICATE + ((n)&7))
#define SASS_UP(n) (SASS_FIRST_UNIFORM_PREDICATE + ((n)&7))

/* Consecutive registers. */
struct sass_span {
    uint16_t first, count;
};

struct sass_regset {
    uint64_t bits[(SASS_REGISTERS + 63) / 64];
};

static inline bool sass_span_has(struct sass_span span, unsigned reg)
{
    return reg - span.first < span.count;
}

static inline bool sass_spans_overlap(struct sass_span a, struct sass_span b)
{
    return a.first < b.first + b.count && b.first < a.first + a.count;
}

static inline bool sass_regset_has(const struct sass_regset *set, unsigned reg)
{
    return set->bits[reg / 64] >> (reg % 64) & 1;
}

static inline void sass_regset_add(struct sass_regset *set, struct sass_span span)
{
    for (unsigned reg = span.first; reg < span.first + span.count; reg++)
        set->bits[reg / 64] |= 1ULL << (reg % 64);
}

static inline void sass_regset_remove(struct sass_regset *set, struct sass_span span)
{
    for (unsigned reg = span.first; reg < span.first + span.count; reg++)
        set->bits[reg / 64] &= ~(1ULL << (reg % 64));
}

/* Adds `from` to `set`, and says whether that changed it. */
static inline bool sass_regset_merge(struct sass_regset *set, const struct sass_regset *from)
{
    uint64_t added = 0;
    for (unsigned i = 0; i < sizeof set->bits / sizeof *set->bits; i++) {
        added |= from->bits[i] & ~set->bits[i];
        set->bits[i] |= from->bits[i];
    }
    return added != 0;
}
