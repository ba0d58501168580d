/* Allocation that cannot fail, scoped ownership and growing arrays.
 * Running out of memory ends the process with status 125, so check a size that comes from input before using it. */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define ROUND_UP(value, step) (((value) + (step)-1) / (step) * (step))

__attribute__((returns_nonnull)) void *or_exit(void *memory); /* for what a library allocates */
__attribute__((returns_nonnull)) void *xcalloc(size_t count, size_t size);
__attribute__((returns_nonnull)) void *xreallocarray(void *memory, size_t count, size_t size);
__attribute__((returns_nonnull)) char *xstrdup(const char *text);
__attribute__((returns_nonnull, format(printf, 1, 2))) char *xasprintf(const char *format, ...);
__attribute__((returns_nonnull, format(printf, 1, 0))) char *xvasprintf(const char *format, va_list args);

static inline void free_indirect(void *variable)
{
    free(*(void **)variable);
}
#define AUTO_FREE __attribute__((cleanup(free_indirect)))

/* Moves a pointer out of a variable. */
#define TAKE(variable)                           \
    ({                                           \
        __typeof__(variable) taken = (variable); \
        (variable) = NULL;                       \
        taken;                                   \
    })

/* A growing array; all zeros is an empty one. Release it with free(array.items). */
#define ARRAY(type)             \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

/* Appends one element, given as a value or a braced initialiser, and yields its address. */
#define ARRAY_PUSH(array, ...)                                                                       \
    ({                                                                                               \
        __typeof__(&(array)) grown = &(array);                                                       \
        __typeof__(*grown->items) pushed = __VA_ARGS__;                                              \
        if (grown->count == grown->capacity) {                                                       \
            grown->capacity = grown->capacity ? 2 * grown->capacity : 8;                             \
            grown->items = xreallocarray(grown->items, grown->capacity, sizeof(__typeof__(pushed))); \
        }                                                                                            \
        grown->items[grown->count] = pushed;                                                         \
        &grown->items[grown->count++];                                                               \
    })

#define ARRAY_EACH(item, array) \
    for (__auto_type item = (array).items; (item) && (item) < (array).items + (array).count; (item)++)
