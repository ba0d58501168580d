/* A hash map from handles to pointers, over uthash. All zeros is an empty one. */
#pragma once

#include <stdbool.h>

struct map {
    struct map_entry *entries;
};

/* Each returns the value that the key had, or NULL. */
void *map_get(const struct map *map, const void *key);
void *map_put(struct map *map, const void *key, void *value);
void *map_remove(struct map *map, const void *key);

void map_clear(struct map *map);

/* Calls `visit` on every value, and removes those for which it returns true. */
void map_sweep(struct map *map, bool (*visit)(void *value, void *argument), void *argument);
