#include "cli/self_test/self_test.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/descriptor.h"
#include "cli/output.h"
#include "cli/rewrite.h"
#include "cli/run.h"
#include "cli/self_test/judge.h"
#include "cli/self_test/memory.h"
#include "cli/status.h"
#include "report/words.h"

struct self_test {
    struct trial trial;
    bool automatic;
    struct report_ending ending;
    struct report_verdict verdict;
    char *notes; /* what the report would have told a user, but for the kernels' findings */
};

static struct error *share_record(struct self_test *test)
{
    struct trial_record *record = NULL;
    int fd = memfd_create("gmemcheck-self-test", 0); /* the runner inherits it */
    AUTO_FREE char *number = xasprintf("%d", fd);
    if (fd < 0 || ftruncate(fd, sizeof *record) != 0 || setenv(TRIAL_RECORD_VARIABLE, number, 1) != 0 ||
        (record = mmap(NULL, sizeof *record, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) == MAP_FAILED)
        return error_create("cannot share memory with its process: %m");
    test->trial.record = record;
    if (test->automatic && !descriptor_read(STDIN_FILENO, 0, &record->target, sizeof record->target))
        return error_create("cannot read which GPU to test");
    return NULL;
}

/* Settings for the user's program that would get in the way of ours. */
static void clear_environment(void)
{
    static const char *const NAMES[] = {"CUDA_FORCE_PTX_JIT", "CUDA_ENABLE_COREDUMP_ON_EXCEPTION",
                                        "CUDA_DEVICE_WAITS_ON_EXCEPTION", "CUDA_MODULE_LOADING"};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        (void)unsetenv(NAMES[i]);
}

static unsigned sabotage_from_environment(void)
{
    const char *kind = getenv(SELF_TEST_SABOTAGE_VARIABLE) ?: "";
    return !strcmp(kind, "checks") ? REWRITE_DROP_CHECKS : !strcmp(kind, "encoding") ? REWRITE_BREAK_ENCODING : 0;
}

static struct error *run_reported(struct self_test *test, FILE *stream)
{
    const struct report_options settings = {
        .text = {.stream = stream, .prefix = "", .quiet = true, .backtrace = REPORT_BACKTRACE_NO}};
    struct report *report = NULL;
    TRY(report_create(&settings, &report));
    struct error *err = run_trial(&test->trial, report, &test->ending);
    if (!err)
        err = report_finish(report, &test->ending, &test->verdict);
    report_destroy(report);
    return err;
}

static struct error *run(struct self_test *test)
{
    TRY(share_record(test));
    clear_environment();
    test->trial.sabotage = sabotage_from_environment();
    size_t size = 0;
    FILE *stream = or_exit(open_memstream(&test->notes, &size));
    struct error *err = run_reported(test, stream);
    (void)fclose(stream);
    return err;
}

static char *describe_obstacle(const struct self_test *test)
{
    if (test->ending.signal == SIGALRM)
        return xasprintf("it was not done after %d seconds", TRIAL_SECONDS);
    if (test->ending.signal)
        return xasprintf("signal %u (%s) ended it", test->ending.signal, strsignal((int)test->ending.signal));
    return printable(*test->trial.record->obstacle ? test->trial.record->obstacle : "its process crashed");
}

/* Whether it stopped for a reason that says nothing about gmemcheck. */
static bool is_excused(const struct self_test *test)
{
    const struct trial_record *record = test->trial.record;
    unsigned signal = test->ending.signal;
    return record->stage == TRIAL_STARTING || record->excused || strstr(test->notes, "CUDA_ERROR_OUT_OF_MEMORY") ||
           signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGKILL || signal == SIGTERM;
}

static int could_not_run(const struct self_test *test, struct error *err)
{
    if (!test->automatic)
        return output_failure(error_context(err, "the self-test could not run"), STATUS_NOT_CHECKED);
    (void)puts(err->message);
    error_destroy(err);
    return SELF_TEST_COULD_NOT_RUN;
}

static void put_first_lines(const char *text, FILE *out)
{
    enum { MOST_LINES = 4 };
    const char *end = text;
    for (int line = 0; line < MOST_LINES && strchr(end, '\n'); line++)
        end = strchr(end, '\n') + 1;
    (void)fwrite(text, 1, (size_t)(end - text), out);
}

/* Returns NULL if there are none. */
static char *list_problems(const struct self_test *test)
{
    const struct trial_record *record = test->trial.record;
    AUTO_FREE char *text = NULL;
    size_t size = 0;
    FILE *out = or_exit(open_memstream(&text, &size));
    if (record->stage >= TRIAL_RUNNING)
        (void)judge_trial(&test->trial, out);
    if (record->stage != TRIAL_FINISHED) {
        AUTO_FREE char *obstacle = describe_obstacle(test);
        (void)fprintf(out, "%s\n", obstacle);
    }
    if (test->verdict.incomplete || (test->verdict.errors && record->stage == TRIAL_FINISHED))
        put_first_lines(test->notes, out);
    (void)fclose(out);
    return size ? TAKE(text) : NULL;
}

static void print_verdict(const struct self_test *test, const char *problems)
{
    const struct trial_record *record = test->trial.record;
    printf("SELF-TEST %s: gmemcheck %s on %s (sm_%u) with %s", problems ? "FAILED" : "PASSED", GMEMCHECK_VERSION,
           record->model, record->sm, basename(record->target.driver));
    if (!problems) {
        printf(": %s, %s found\n", counted(test->ending.launches, "launch").text,
               counted(test->trial.findings.count, "planted error").text);
        return;
    }
    printf("\n%s", problems);
    (void)puts("gmemcheck cannot be trusted on this GPU. Please send its maintainers the output of "
               "'gmemcheck --self-test' and of 'nvidia-smi -q'.");
}

static int conclude(const struct self_test *test)
{
    const struct trial_record *record = test->trial.record;
    AUTO_FREE char *problems = list_problems(test);
    if (problems && is_excused(test)) {
        AUTO_FREE char *obstacle =
            record->stage == TRIAL_FINISHED ? xstrdup("the GPU is full") : describe_obstacle(test);
        return could_not_run(test, error_create("%s", obstacle));
    }
    AUTO_CLOSE int memory = memory_open(record->model, record->target.driver);
    memory_set(memory, !problems);
    print_verdict(test, problems);
    return !problems ? 0 : test->automatic ? SELF_TEST_FAILED : STATUS_NOT_CHECKED;
}

int self_test_run(void)
{
    struct self_test test = {.automatic = getenv(SELF_TEST_TARGET_VARIABLE)};
    struct error *err = run(&test);
    int status = err ? could_not_run(&test, err) : conclude(&test);
    free(test.trial.findings.items);
    free(test.notes);
    return status;
}
