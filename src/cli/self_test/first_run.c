#include "cli/self_test/first_run.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/descriptor.h"
#include "cli/procfs.h"
#include "cli/self_test/memory.h"
#include "cli/self_test/self_test.h"
#include "cli/self_test/trial.h"

enum { LONGEST_OUTPUT = 16 << 10 };

/* A process of its own keeps the self-test's socket, child and signals apart from the program's. The target is its
 * standard input. Returns its exit status, or -1. */
static int spawn_and_wait(int target, int output)
{
    ARRAY(char *) variables = {0};
    ARRAY_PUSH(variables, SELF_TEST_TARGET_VARIABLE "=1");
    for (char **variable = environ; *variable; variable++)
        ARRAY_PUSH(variables, *variable);
    ARRAY_PUSH(variables, NULL);

    posix_spawn_file_actions_t actions;
    (void)posix_spawn_file_actions_init(&actions);
    (void)posix_spawn_file_actions_adddup2(&actions, target, STDIN_FILENO);
    (void)posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    (void)posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    char *command[] = {"gmemcheck", "--self-test", NULL};
    pid_t pid = 0;
    int status = 0;
    bool ended = posix_spawn(&pid, "/proc/self/exe", &actions, NULL, command, variables.items) == 0 &&
                 TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid;
    (void)posix_spawn_file_actions_destroy(&actions);
    free((void *)variables.items);
    return ended && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static void test_now(struct session *session, const struct gmc_gpu *gpu, const char *driver)
{
    struct trial_target target = {0};
    memcpy(target.uuid, gpu->uuid, sizeof target.uuid);
    (void)snprintf(target.driver, sizeof target.driver, "%s", driver);
    AUTO_CLOSE int input = -1;
    error_destroy(descriptor_holding(&target, sizeof target, &input));
    AUTO_CLOSE int output = memfd_create("gmemcheck-self-test", MFD_CLOEXEC);
    int status = input < 0 || output < 0 ? -1 : spawn_and_wait(input, output);
    AUTO_FREE char *text = xcalloc(LONGEST_OUTPUT + 1, 1);
    (void)!pread(output, text, LONGEST_OUTPUT, 0);

    if (status == SELF_TEST_FAILED) {
        session->stopped = true;
        for (char *rest = text, *line = NULL; (line = strsep(&rest, "\n"));)
            if (*line)
                report_note(session->report, REPORT_FAILURE, "%s", line);
    } else if (status) {
        report_note(session->report, REPORT_NOTE, "the self-test could not run on %s, and waits for another run: %.*s",
                    gpu->name, (int)strcspn(text, "\n") ?: INT_MAX, *text ? text : "its process was lost");
    }
}

static bool meets_first(struct session *session, const char *model, const char *driver)
{
    AUTO_FREE char *combination = xasprintf("%s\n%s", model, driver);
    ARRAY_EACH (known, session->gpus_met)
        if (!strcmp(*known, combination))
            return false;
    ARRAY_PUSH(session->gpus_met, TAKE(combination));
    return true;
}

static void ensure_tested(struct session *session, pid_t pid, const struct gmc_gpu *gpu)
{
    AUTO_FREE char *driver = procfs_mapped_path(pid, "libcuda.so") ?: xstrdup("");
    if (!meets_first(session, gpu->name, driver))
        return;
    AUTO_CLOSE int memory = memory_open(gpu->name, driver);
    if (!memory_has_passed(memory))
        memory_lock(memory);
    if (!memory_has_passed(memory))
        test_now(session, gpu, driver);
}

/* Parents go first, so that none sees a child die and starts another. */
static void stop_program(pid_t asking)
{
    pid_list family = procfs_descendants();
    ARRAY_EACH (pid, family)
        (void)kill(*pid, SIGKILL);
    free(family.items);
    if (asking > 0)
        (void)kill(asking, SIGKILL);
}

void first_run_ensure(struct session *session, pid_t pid, const struct gmc_gpu *gpu)
{
    /* A GPU that is not supported is refused when the program uses it, which it may never do. */
    if (session->options->auto_self_test && !session->trial && !session->stopped && instrument_supports(gpu->sm))
        ensure_tested(session, pid, gpu);
    if (session->stopped)
        stop_program(pid);
}
