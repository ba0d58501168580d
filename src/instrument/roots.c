#include "instrument/roots.h"

#include <string.h>

static struct origin intern(struct root_table *table, const struct root_set *set)
{
    uint32_t hash = 0;
    for (unsigned i = 0; i < set->count; i++)
        hash = (hash + set->roots[i]) * 0x9e3779b1U;
    uint32_t at = (hash >> 16) % ROOT_TABLE_BUCKETS;
    while (table->buckets[at] && memcmp(&table->sets.items[table->buckets[at] - 1], set, sizeof *set) != 0)
        at = (at + 1) % ROOT_TABLE_BUCKETS;
    if (!table->buckets[at]) {
        if (table->sets.count == ROOT_TABLE_BUCKETS / 2)
            return UNKNOWN;
        ARRAY_PUSH(table->sets, *set);
        table->buckets[at] = table->sets.count;
    }
    return (struct origin){.kind = ORIGIN_ROOTS, .value = table->buckets[at] - 1};
}

struct origin origin_of_root(struct root_table *table, uint16_t root)
{
    return intern(table, &(struct root_set){1, {root}});
}

static struct origin unite(struct root_table *table, struct origin a, struct origin b)
{
    const struct root_set *x = &table->sets.items[a.value], *y = &table->sets.items[b.value];
    struct root_set both = {0};
    for (unsigned i = 0, k = 0; i < x->count || k < y->count;) {
        if (both.count == MAX_ROOTS)
            return UNKNOWN;
        uint16_t next = k == y->count || (i < x->count && x->roots[i] < y->roots[k]) ? x->roots[i] : y->roots[k];
        both.roots[both.count++] = next;
        i += i < x->count && x->roots[i] == next;
        k += k < y->count && y->roots[k] == next;
    }
    struct origin united = intern(table, &both);
    united.doubtful = united.kind == ORIGIN_ROOTS && (a.doubtful || b.doubtful);
    return united;
}

struct origin origin_doubted(struct origin origin)
{
    if (origin.kind == ORIGIN_ROOTS)
        origin.doubtful = true;
    else if (origin.kind != ORIGIN_UNSET && origin.kind != ORIGIN_DIFFERENCE)
        origin = origin_is_number(origin) ? NUMBER : UNKNOWN;
    return origin;
}

/* What a sum and a choice have in common: numbers vanish, and a difference casts doubt. */
static bool combine_simply(struct origin a, struct origin b, struct origin *ret)
{
    struct origin low = a.kind < b.kind ? a : b, high = a.kind < b.kind ? b : a;
    if (origin_is_number(low))
        *ret = origin_is_number(high) ? NUMBER : high;
    else if (low.kind == ORIGIN_DIFFERENCE && high.kind <= ORIGIN_ROOTS)
        *ret = origin_doubted(high);
    else
        return false;
    return true;
}

struct origin origin_either(struct root_table *table, struct origin a, struct origin b)
{
    struct origin result;
    if (origin_same(a, b) || b.kind == ORIGIN_UNSET)
        return a;
    if (a.kind == ORIGIN_UNSET)
        return b;
    if (a.kind == ORIGIN_STACK && b.kind == ORIGIN_STACK)
        return (struct origin){ORIGIN_STACK, false, a.value < b.value ? a.value : b.value,
                               a.object == b.object && a.object != FRAME_BASE ? a.object : 0};
    if (a.kind >= ORIGIN_STACK || b.kind >= ORIGIN_STACK)
        return UNKNOWN;
    if (combine_simply(a, b, &result))
        return result;
    if (a.kind != ORIGIN_ROOTS || b.kind != ORIGIN_ROOTS)
        return UNKNOWN;
    /* A loop that adds a stride lists more than it began with; two different pointers do not list each other. */
    result = unite(table, a, b);
    bool nested = result.kind == ORIGIN_ROOTS && (result.value == a.value || result.value == b.value);
    return nested ? result : origin_doubted(result);
}

/* `a` is of the higher kind. */
static struct origin add_to_low_word(struct origin a, struct origin b)
{
    uint32_t value = a.value + (b.kind == ORIGIN_IMMEDIATE ? b.value : 0);
    if (!origin_is_number(b) || value >= FRAME_BASE - 1)
        return a.kind == ORIGIN_IMMEDIATE ? NUMBER : UNKNOWN;
    if (a.kind == ORIGIN_SHARED_START || a.kind == ORIGIN_CONSTANT_START) {
        uint8_t kind = a.kind == ORIGIN_SHARED_START ? ORIGIN_SHARED_OBJECT : ORIGIN_CONSTANT_OBJECT;
        return b.kind == ORIGIN_IMMEDIATE ? (struct origin){.kind = kind, .value = value} : NUMBER;
    }
    if (a.kind == ORIGIN_STACK && b.kind == ORIGIN_LOCAL_START)
        a.object = FRAME_BASE;
    else if (a.object == FRAME_BASE && !origin_same(b, (struct origin){.kind = ORIGIN_IMMEDIATE}))
        a.object = 1 + value;
    if (a.kind <= ORIGIN_STACK)
        a.value = value;
    return a;
}

struct origin origin_sum(struct root_table *table, struct origin a, struct origin b)
{
    if (a.kind >= ORIGIN_STACK || b.kind >= ORIGIN_STACK || (a.kind == ORIGIN_IMMEDIATE && b.kind == ORIGIN_IMMEDIATE))
        return a.kind > b.kind ? add_to_low_word(a, b) : add_to_low_word(b, a);
    struct origin result;
    if (combine_simply(a, b, &result))
        return result;
    if (a.kind == ORIGIN_ROOTS && b.kind == ORIGIN_ROOTS)
        return unite(table, a, b);
    /* These are pointers for certain, so whatever is added to them is not. */
    if (a.kind >= ORIGIN_VARIABLE || b.kind >= ORIGIN_VARIABLE)
        return a.kind == ORIGIN_DIFFERENCE || b.kind == ORIGIN_DIFFERENCE ? UNKNOWN : a.kind > b.kind ? a : b;
    return UNKNOWN;
}
