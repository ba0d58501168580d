#include "cli/self_test/judge.h"

#include <inttypes.h>
#include <string.h>

#include "report/words.h"
#include "sass/arch.h"

enum {
    MOST_LINES = 12,
    LAYOUT_FRAME_BYTES = 2 * SELF_TEST_BYTES, /* more than the kernel `layout` can need */
    STACK_SLACK = 4096,                       /* how much more stack than the limit a driver may give */
};

struct judge {
    const struct trial *trial;
    const struct trial_record *record;
    const struct sass_arch *arch;
    FILE *out;
    size_t differences;
};

__attribute__((format(printf, 2, 3))) static void differ(struct judge *judge, const char *format, ...)
{
    if (judge->differences++ >= MOST_LINES)
        return;
    va_list args;
    va_start(args, format);
    AUTO_FREE char *line = xvasprintf(format, args);
    va_end(args);
    (void)fprintf(judge->out, "%s\n", line);
}

static uint64_t bank_pair(const struct self_test_layout *layout, unsigned offset)
{
    return layout->bank[offset / 4] | (uint64_t)layout->bank[offset / 4 + 1] << 32;
}

/* An offset of 0 is one that the architecture does not have. Saying where the value is instead gives the cure. */
static void confirm_pair(struct judge *judge, const char *what, unsigned offset, uint64_t wanted)
{
    const struct self_test_layout *layout = &judge->record->layout;
    if (!offset || bank_pair(layout, offset) == wanted)
        return;
    unsigned other = 0;
    while (other < judge->arch->param_base && bank_pair(layout, other) != wanted)
        other += sizeof wanted;
    AUTO_FREE char *where = other < judge->arch->param_base ? xasprintf("at %#x", other) : xstrdup("nowhere");
    differ(judge, "c[0][%#x] holds %#" PRIx64 ", not %s (%#" PRIx64 "), which is %s", offset, bank_pair(layout, offset),
           what, wanted, where);
}

static void confirm_stack(struct judge *judge)
{
    const struct self_test_layout *layout = &judge->record->layout;
    uint32_t top = layout->bank[judge->arch->stack_top / 4], limit = (uint32_t)judge->record->stack_limit;
    if (top - layout->local_offset - 1 >= LAYOUT_FRAME_BYTES)
        differ(judge, "c[0][%#x] holds %#" PRIx32 ", not the top of a stack that has a variable at %#" PRIx32,
               judge->arch->stack_top, top, layout->local_offset);
    else if (top - layout->stack_floor < limit / 2 || top - layout->stack_floor > limit + STACK_SLACK)
        differ(judge,
               "special register %#x holds %#" PRIx32 ", not the floor of a stack of %" PRIu32 " bytes below %#" PRIx32,
               SASS_SR_STACK_FLOOR, layout->stack_floor, limit, top);
}

static void confirm_layout(struct judge *judge)
{
    const struct self_test_layout *layout = &judge->record->layout;
    const struct sass_arch *arch = judge->arch;
    uint64_t shared_window = layout->shared_address - layout->shared_offset;
    confirm_stack(judge);
    confirm_pair(judge, "the local window", arch->local_window, layout->local_address - layout->local_offset);
    confirm_pair(judge, "the shared window", arch->shared_window, shared_window);
    confirm_pair(judge, "the parameters' address", arch->params_address, layout->params_address);
    confirm_pair(judge, "the bank's address", arch->bank_address, layout->params_address - arch->param_base);
    if (!arch->shared_window && layout->shared_window_register != shared_window >> 32)
        differ(judge, "special register %#x holds %#" PRIx32 ", not the top of the shared window (%#" PRIx64 ")",
               SASS_SR_SHARED_WINDOW, layout->shared_window_register, shared_window);
    if (layout->shared_offset != arch->reserved_shared)
        differ(judge, "shared memory starts at %#" PRIx32 ", not at %#x", layout->shared_offset, arch->reserved_shared);
}

static void check_results(struct judge *judge, const char *name, bool bad, const int *results)
{
    for (int thread = 0; thread < SELF_TEST_THREADS; thread++) {
        int wanted = bad && thread == SELF_TEST_THREADS - 1 ? 0 : SELF_TEST_FIRST + thread;
        if (results[thread] != wanted) {
            differ(judge, "%s: thread %d computed %d, not %d", name, thread, results[thread], wanted);
            return;
        }
    }
}

static bool is_expected(const struct trial_case *test, const struct trial_finding *finding)
{
    return finding->kind == test->kind && finding->access.space == test->space &&
           finding->access.direction == test->access && finding->access.size == test->size &&
           finding->count == test->count && finding->thread == test->thread &&
           (test->offset == SELF_TEST_ANYWHERE || finding->offset == test->offset);
}

static void reject_finding(struct judge *judge, const char *name, const struct trial_finding *finding)
{
    static const char *const SPACES[] = {"global", "shared", "local", "constant", "generic"};
    static const char *const ACCESSES[] = {"read", "write", "atomic"};
    differ(judge,
           "%s: unexpected %s %s %s of size %" PRIu64 " at %#" PRIx64 " (offset %" PRId64 ") by thread %" PRIu32 ", %s",
           name, finding_kind_name(finding->kind), SPACES[finding->access.space], ACCESSES[finding->access.direction],
           finding->access.size, finding->access.address, finding->offset, finding->thread,
           counted(finding->count, "time").text);
}

/* `planted` is the case whose finding is due, or NULL. */
static void check_findings(struct judge *judge, const char *name, uint64_t number, const struct trial_case *planted)
{
    size_t count = 0;
    ARRAY_EACH (finding, judge->trial->findings)
        if (finding->launch == number && (count++ || !planted || !is_expected(planted, finding)))
            reject_finding(judge, name, finding);
    if (planted && !count)
        differ(judge, "%s: the invalid access was not found", name);
}

/* Returns false if the launch never gave a result. */
static bool check_launch(struct judge *judge, const struct trial_launch *launch, size_t index)
{
    const int *results = judge->record->results[index];
    AUTO_FREE char *name = xasprintf("%s (%s, %s)", launch->test->kernel, trial_mode_name(launch->mode),
                                     launch->bad ? "faulty" : "correct");
    if (judge->record->stage != TRIAL_FINISHED && !results[0]) {
        differ(judge, "%s: it did not finish", name);
        return false;
    }
    check_findings(judge, name, TRIAL_FIRST_LAUNCH_NUMBER + index, launch->bad ? launch->test : NULL);
    check_results(judge, name, launch->bad, results);
    return true;
}

size_t judge_trial(const struct trial *trial, FILE *out)
{
    struct judge judge = {trial, trial->record, sass_arch_find(trial->record->sm), out, 0};
    if (trial->record->layout.params_address)
        confirm_layout(&judge);
    else
        differ(&judge, "layout: it gave no result");
    check_findings(&judge, "layout", TRIAL_FIRST_LAUNCH_NUMBER - 1, NULL);
    struct trial_launch launches[TRIAL_MOST_LAUNCHES];
    size_t count = trial_launches(trial->record->sm, launches);
    for (size_t i = 0; i < count && check_launch(&judge, &launches[i], i);)
        i++;
    if (judge.differences > MOST_LINES)
        (void)fprintf(out, "and %zu more\n", judge.differences - MOST_LINES);
    return judge.differences;
}
