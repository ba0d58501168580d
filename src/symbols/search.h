/* Sorted arrays of records whose first member is a 64-bit address. */
#pragma once

#include <stdint.h>
#include <stdlib.h>

static inline int compare_addresses(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* NULL if every record lies above `address`. */
static inline void *last_at_or_below(const void *records, size_t count, size_t size, uint64_t address)
{
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (*(const uint64_t *)((const char *)records + middle * size) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? (char *)records + (low - 1) * size : NULL;
}

#define SORT_BY_ADDRESS(array) \
    ((array).count ? qsort((array).items, (array).count, sizeof *(array).items, compare_addresses) : (void)0)

#define LAST_AT_OR_BELOW(array, address) last_at_or_below((array).items, (array).count, sizeof *(array).items, address)
