#include "preload/map.h"

#include <stdint.h>

#include "base/memory.h"

#define uthash_malloc(size) xcalloc(1, size)
#define HASH_FUNCTION(key, length, hash) ((hash) = *(const uintptr_t *)(key)*0x9e3779b97f4a7c15 >> 32)
#include <uthash.h>

struct map_entry {
    uintptr_t key;
    void *value;
    UT_hash_handle hh;
};

static struct map_entry *find(const struct map *map, const void *key)
{
    uintptr_t word = (uintptr_t)key;
    struct map_entry *entry = NULL;
    HASH_FIND(hh, map->entries, &word, sizeof word, entry);
    return entry;
}

static void *drop(struct map *map, struct map_entry *entry)
{
    void *value = entry->value;
    HASH_DEL(map->entries, entry);
    free(entry);
    return value;
}

void *map_get(const struct map *map, const void *key)
{
    struct map_entry *entry = find(map, key);
    return entry ? entry->value : NULL;
}

void *map_put(struct map *map, const void *key, void *value)
{
    struct map_entry *entry = find(map, key);
    if (!entry) {
        entry = xcalloc(1, sizeof *entry);
        entry->key = (uintptr_t)key;
        HASH_ADD(hh, map->entries, key, sizeof entry->key, entry);
    }
    void *old = entry->value;
    entry->value = value;
    return old;
}

void *map_remove(struct map *map, const void *key)
{
    struct map_entry *entry = find(map, key);
    return entry ? drop(map, entry) : NULL;
}

void map_clear(struct map *map)
{
    while (map->entries)
        drop(map, map->entries);
}

void map_sweep(struct map *map, bool (*visit)(void *value, void *argument), void *argument)
{
    struct map_entry *entry = NULL, *next = NULL;
    HASH_ITER (hh, map->entries, entry, next) {
        if (visit(entry->value, argument))
            drop(map, entry);
    }
}
