/* The findings of an earlier run, which are no longer news. A fingerprint covers only as many places as it had then, so
 * that a copy of a known bug is still new. */
#pragma once

#include "report/identity.h"
#include "report/results.h"

/* All zeros is an empty one. */
struct baseline {
    struct key_map *allowance; /* for each fingerprint, how many more places may have it */
    struct key_map *places;    /* those of the earlier run, and those of this one that took an allowance */
};

void baseline_init(struct baseline *baseline, const struct results *earlier);
void baseline_deinit(struct baseline *baseline);

/* Covers a finding that is where it was. */
bool baseline_covers_in_place(struct baseline *baseline, const struct group *group);
/* Whether a finding may be one that has moved. That can be told only once all that are in place have been seen. */
bool baseline_may_cover(struct baseline *baseline, const struct group *group);
/* Covers one that may have moved, if its fingerprint has a place to spare. */
bool baseline_covers(struct baseline *baseline, const struct group *group);
