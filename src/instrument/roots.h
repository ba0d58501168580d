/* The values of the origin analysis, and how they combine. */
#pragma once

#include "instrument/origin.h"

enum { ROOT_TABLE_BUCKETS = 1 << 13 };

/* Gives each set of roots a number. All zeros is an empty table. */
struct root_table {
    ARRAY(struct root_set) sets;
    uint16_t buckets[ROOT_TABLE_BUCKETS]; /* 1 + an index in `sets` */
};

static const struct origin NUMBER = {.kind = ORIGIN_NUMBER}, UNKNOWN = {.kind = ORIGIN_UNKNOWN};
static const struct origin DIFFERENCE = {.kind = ORIGIN_DIFFERENCE};

static inline bool origin_same(struct origin a, struct origin b)
{
    return a.kind == b.kind && a.doubtful == b.doubtful && a.value == b.value && a.object == b.object;
}

static inline bool origin_is_number(struct origin origin)
{
    return origin.kind <= ORIGIN_IMMEDIATE;
}

/* Without what is known only of an exact value or of a low word. */
static inline struct origin origin_as_high_word(struct origin origin)
{
    return origin_is_number(origin) ? NUMBER : origin.kind >= ORIGIN_STACK ? UNKNOWN : origin;
}

struct origin origin_of_root(struct root_table *table, uint16_t root);

/* The same value, or any other. */
struct origin origin_doubted(struct origin origin);

/* One value or the other. */
struct origin origin_either(struct root_table *table, struct origin a, struct origin b);
struct origin origin_sum(struct root_table *table, struct origin a, struct origin b);

/* What is left of two values that are scaled, and so can only be an index. */
static inline struct origin origin_as_index(struct origin a, struct origin b)
{
    return a.kind == ORIGIN_DIFFERENCE || b.kind == ORIGIN_DIFFERENCE ? DIFFERENCE : NUMBER;
}
