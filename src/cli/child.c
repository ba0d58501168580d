#include "cli/child.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/descriptor.h"
#include "cli/relay.h"
#include "cli/status.h"

/* What we change for ourselves and the program must not inherit. */
struct inheritance {
    sigset_t mask;
    sighandler_t on_child;
};

__attribute__((noreturn)) static void become_program(const char *path, char **argv, const struct inheritance *saved,
                                                     pid_t parent, int failure_pipe)
{
    /* Whoever kills us with SIGKILL means to kill the program. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() != parent)
        _exit(STATUS_NOT_CHECKED);
    (void)signal(SIGCHLD, saved->on_child);
    (void)sigprocmask(SIG_SETMASK, &saved->mask, NULL);
    (void)execv(path, argv);
    int problem = errno;
    _exit(write(failure_pipe, &problem, sizeof problem) < 0 ? STATUS_NOT_CHECKED : STATUS_CANNOT_RUN);
}

/* Each process of the program costs us a few descriptors. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static struct error *explain_exec(const char *name, int problem, int *ret_status)
{
    *ret_status = problem == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
    const char *cause = strerror(problem);
    if (problem == ENOENT)
        cause = "its interpreter or dynamic loader was not found";
    if (problem == ENOEXEC)
        cause = "it is neither an executable for this machine nor a script that starts with #!";
    return error_create("cannot run '%s': %s", name, cause);
}

static struct error *fork_program(const char *path, char **argv, const struct inheritance *saved, pid_t *ret,
                                  int *ret_status)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_create("cannot start the program: %m");
    AUTO_CLOSE int reader = ends[0];
    AUTO_CLOSE int writer = ends[1];

    (void)prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t parent = getpid();
    *ret = fork();
    if (*ret < 0)
        return error_create("cannot start the program: %m");
    if (*ret == 0)
        become_program(path, argv, saved, parent, writer);
    descriptor_close(&writer);
    TRY(relay_start(*ret));
    raise_descriptor_limit();

    int problem = 0;
    if (read(reader, &problem, sizeof problem) != sizeof problem)
        return NULL;
    (void)waitpid(*ret, NULL, 0);
    return explain_exec(argv[0], problem, ret_status);
}

struct error *child_start(const char *path, char **argv, struct child *ret, int *ret_status)
{
    struct inheritance saved = {.on_child = signal(SIGCHLD, SIG_DFL)};
    *ret = (struct child){0};
    *ret_status = STATUS_NOT_CHECKED;
    TRY(relay_prepare(&saved.mask, &ret->signals));
    struct error *err = fork_program(path, argv, &saved, &ret->pid, ret_status);
    if (err)
        relay_end();
    return err;
}

static void note_signals(struct child *child)
{
    for (struct relayed got; read(child->signals, &got, sizeof got) == sizeof got;) {
        (void)sigaddset(&child->received, got.number);
        if (got.typed)
            (void)sigaddset(&child->typed, got.number);
        if (child->ended && relay_asks_to_end(got.number))
            child->interruption = got.number;
    }
}

static void reap(struct child *child)
{
    int status = 0;
    pid_t pid = 0;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
        if (pid != child->pid || child->ended)
            continue;
        relay_end();
        note_signals(child);
        child->ended = true;
        child->exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
        child->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
        if (child->signal && sigismember(&child->received, child->signal))
            child->interruption = child->signal;
    }
    child->has_orphans = child->ended && pid == 0;
}

void child_handle_signals(struct child *child)
{
    note_signals(child);
    reap(child);
}

void child_share_interrupt(const struct child *child)
{
    if (child->interruption == SIGINT && sigismember(&child->typed, SIGINT))
        relay_obey(SIGINT);
}
