/* The findings of an earlier run, which are no longer news. */
#pragma once

#include "report/identity.h"
#include "report/results.h"

/* All zeros is an empty one. */
struct baseline {
    struct key_map *allowance; /* for each fingerprint, how many more places may have it */
    struct key_map *covered;   /* the places in this run that took one of those */
};

void baseline_init(struct baseline *baseline, const struct results *earlier);
void baseline_deinit(struct baseline *baseline);

/* A fingerprint covers only as many places as it had before, so that a copy of a known bug is still new. */
bool baseline_covers(struct baseline *baseline, const struct group *group);
