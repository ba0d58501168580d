#include "report/baseline.h"

enum { PLACE_NEW, PLACE_KNOWN, PLACE_COVERED };

static size_t *allowance(struct baseline *baseline, const struct group *group)
{
    return key_map_at(&baseline->allowance, key_of(&group->fingerprint, 1, 0));
}

static size_t *place(struct baseline *baseline, const struct group *group)
{
    return key_map_at(&baseline->places, place_key(&group->finding, group->fingerprint));
}

void baseline_init(struct baseline *baseline, const struct results *earlier)
{
    ARRAY_EACH (group, earlier->groups) {
        if (!group_is_reported(group) && group->status != STATUS_BASELINE)
            continue;
        size_t *state = place(baseline, group);
        *allowance(baseline, group) += *state == PLACE_NEW;
        *state = PLACE_KNOWN;
    }
}

void baseline_deinit(struct baseline *baseline)
{
    key_map_destroy(baseline->allowance);
    key_map_destroy(baseline->places);
}

static bool cover(struct baseline *baseline, const struct group *group, size_t *state)
{
    size_t *left = allowance(baseline, group);
    if (*state != PLACE_COVERED && *left) {
        --*left;
        *state = PLACE_COVERED;
    }
    return *state == PLACE_COVERED;
}

bool baseline_covers_in_place(struct baseline *baseline, const struct group *group)
{
    size_t *state = baseline->places ? place(baseline, group) : NULL;
    return state && *state != PLACE_NEW && cover(baseline, group, state);
}

bool baseline_may_cover(struct baseline *baseline, const struct group *group)
{
    return baseline->places && *allowance(baseline, group);
}

bool baseline_covers(struct baseline *baseline, const struct group *group)
{
    return baseline->places && cover(baseline, group, place(baseline, group));
}
