#include "report/baseline.h"

static size_t *allowance(struct baseline *baseline, const struct group *group)
{
    return key_map_at(&baseline->allowance, key_of(&group->fingerprint, 1, 0));
}

void baseline_init(struct baseline *baseline, const struct results *earlier)
{
    struct key_map *seen = NULL;
    ARRAY_EACH (group, earlier->groups) {
        if (!group_is_reported(group) && group->status != STATUS_BASELINE)
            continue;
        if ((*key_map_at(&seen, place_key(&group->finding, group->fingerprint)))++ == 0)
            ++*allowance(baseline, group);
    }
    key_map_destroy(seen);
}

void baseline_deinit(struct baseline *baseline)
{
    key_map_destroy(baseline->allowance);
    key_map_destroy(baseline->covered);
}

bool baseline_covers(struct baseline *baseline, const struct group *group)
{
    size_t *covered = key_map_at(&baseline->covered, place_key(&group->finding, group->fingerprint));
    size_t *left = allowance(baseline, group);
    if (!*covered && *left) {
        --*left;
        *covered = true;
    }
    return *covered;
}
