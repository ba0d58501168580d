/* One run of the self-test. The command starts a copy of itself, the runner, as it would start any program. The runner
 * launches the kernels and leaves their results in a record that the two share; the command collects the findings. */
#pragma once

#include <limits.h>

#include "base/memory.h"
#include "kernels/self_test.h"
#include "report/finding.h"

/* Makes a gmemcheck process the runner. Its value is the descriptor of the record. */
#define TRIAL_RECORD_VARIABLE "GMEMCHECK_SELF_TEST_RECORD"

enum { TRIAL_MODES = 3, TRIAL_UUID_BYTES = 16, TRIAL_TEXT_BYTES = 256, TRIAL_SECONDS = 60 };

enum {
#define CASE(kernel, ...) TRIAL_CASE_##kernel,
#include "kernels/self_test.def"
    TRIAL_CASES
};

/* After `layout`, each case is launched in each mode, first to go right and then to go wrong. */
enum { TRIAL_MOST_LAUNCHES = TRIAL_CASES * TRIAL_MODES * 2, TRIAL_FIRST_LAUNCH_NUMBER = 2 };

struct trial_case {
    const char *kernel;
    unsigned least_sm;
    enum finding_kind kind;
    enum gmc_space space;
    enum gmc_access access;
    uint32_t size;
    int32_t offset;
    uint32_t count, thread;
};

struct trial_launch {
    const struct trial_case *test;
    unsigned mode; /* the runner loads its cubin once for each, in order */
    bool bad;
};

enum trial_stage {
    TRIAL_STARTING, /* none of our code has come near the GPU, so a failure is not ours */
    TRIAL_LOADING,
    TRIAL_RUNNING,
    TRIAL_FINISHED,
};

/* Which GPU to test, and through which driver. Zeros choose the first visible one, and the usual library. */
struct trial_target {
    uint8_t uuid[TRIAL_UUID_BYTES];
    char driver[PATH_MAX];
};

struct trial_record {
    struct trial_target target; /* the runner fills in the driver's real path */
    char model[TRIAL_TEXT_BYTES];
    unsigned sm;
    uint64_t stack_limit;
    enum trial_stage stage;
    bool excused;                    /* the obstacle is the state of the machine, such as a full GPU */
    char obstacle[TRIAL_TEXT_BYTES]; /* why the runner stopped early */
    struct self_test_layout layout;
    int results[TRIAL_MOST_LAUNCHES][SELF_TEST_THREADS];
};

struct trial_finding {
    enum finding_kind kind;
    uint64_t launch, count;
    uint32_t thread;
    struct finding_access access;
    int64_t offset;
};

struct trial {
    struct trial_record *record;
    unsigned sabotage; /* enum rewrite_flag */
    unsigned images;
    ARRAY(struct trial_finding) findings;
};

/* Lists the launches for a GPU in order, and returns their number. */
size_t trial_launches(unsigned sm, struct trial_launch ret[TRIAL_MOST_LAUNCHES]);

const char *trial_mode_name(unsigned mode);

/* How to rewrite the image that the runner loads now. */
unsigned trial_next_flags(struct trial *trial);

void trial_add_finding(struct trial *trial, const struct finding *finding);
