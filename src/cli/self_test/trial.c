#include "cli/self_test/trial.h"

#include "cli/rewrite.h"

static const struct trial_case CASES[] = {
#define CASE(kernel, least_sm, kind, space, access, ...) \
    {#kernel, least_sm, FINDING_##kind, GMC_SPACE_##space, GMC_ACCESS_##access, __VA_ARGS__},
#include "kernels/self_test.def" // NOLINT(readability-duplicate-include)
};

static const struct {
    const char *name;
    unsigned flags;
} MODES[TRIAL_MODES] = {{"normal", 0}, {"spilling", REWRITE_FORCE_SPILL}, {"unoptimized", REWRITE_NO_OPTIMIZE}};

size_t trial_launches(unsigned sm, struct trial_launch ret[TRIAL_MOST_LAUNCHES])
{
    size_t count = 0;
    for (const struct trial_case *test = CASES; test < CASES + TRIAL_CASES; test++) {
        for (unsigned mode = 0; mode < TRIAL_MODES && sm >= test->least_sm; mode++) {
            ret[count++] = (struct trial_launch){test, mode, false};
            ret[count++] = (struct trial_launch){test, mode, true};
        }
    }
    return count;
}

const char *trial_mode_name(unsigned mode)
{
    return MODES[mode].name;
}

unsigned trial_next_flags(struct trial *trial)
{
    return MODES[trial->images++ % TRIAL_MODES].flags | trial->sabotage;
}

void trial_add_finding(struct trial *trial, const struct finding *finding)
{
    ARRAY_PUSH(trial->findings, {finding->kind, finding->launch, finding->counts.total, finding->thread[0],
                                 finding->access, (int64_t)(finding->access.address - finding->block.start)});
}
