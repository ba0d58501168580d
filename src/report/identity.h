/* When two findings are the same one: within a run, and from one build to the next. */
#pragma once

#include "report/finding.h"

struct key {
    uint64_t low, high;
};

/* A hash of strings, any of which may be NULL, and a number. */
struct key key_of(const char *const texts[], size_t count, uint64_t number);

/* Equal for findings that repeat each other in one run. */
struct key group_key(const struct finding *finding);

/* Sixteen hex digits that stay the same when the program is rebuilt, moved, or edited elsewhere. Saved runs and
 * suppressions hold fingerprints, so what goes into one must not change. */
char *fingerprint(const struct finding *finding);

/* Tells apart, within one build, the places that share a fingerprint, such as two lines with the same text. Without
 * lines, it goes by the offsets in the blamed frame's module. */
struct key place_key(const struct finding *finding, const char *fingerprint);

/* A map from keys to numbers; NULL is an empty one. */
struct key_map;

/* Returns the key's value, which starts as 0. */
size_t *key_map_at(struct key_map **map, struct key key);
/* The same, without adding the key. */
size_t key_map_get(struct key_map *map, struct key key);
void key_map_destroy(struct key_map *map);
