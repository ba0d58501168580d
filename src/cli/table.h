/* uthash, running out of memory as the rest of the command does. */
#pragma once

#include "base/memory.h"

#define uthash_malloc(size) xcalloc(1, size)
#include <uthash.h>

/* Empties a table, and passes each item to `destroy`. */
#define TABLE_CLEAR(table, destroy)       \
    do {                                  \
        __typeof__(table) item = (table); \
        HASH_CLEAR(hh, table);            \
        while (item) {                    \
            __typeof__(item) done = item; \
            item = item->hh.next;         \
            destroy(done);                \
        }                                 \
    } while (0)
