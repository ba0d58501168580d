#include "cli/child.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "cli/descriptor.h"
#include "cli/status.h"

/* Every other signal is read from a descriptor. These may be our own faults, or the terminal stopping the whole job. */
static const int UNWATCHED[] = {SIGSEGV, SIGBUS,  SIGABRT, SIGFPE,  SIGILL, SIGTRAP,
                                SIGSYS,  SIGPIPE, SIGXFSZ, SIGTTIN, SIGTTOU};

/* For signal handlers: the program's process, 0 before it starts, and -1 once it has ended. */
static volatile sig_atomic_t program;

/* What we change for ourselves and the program must not inherit. */
struct inheritance {
    sigset_t mask;
    sighandler_t on_child;
};

static int watch_signals(struct inheritance *saved)
{
    sigset_t watched;
    (void)sigfillset(&watched);
    for (size_t i = 0; i < COUNT_OF(UNWATCHED); i++)
        (void)sigdelset(&watched, UNWATCHED[i]);
    (void)sigprocmask(SIG_BLOCK, &watched, &saved->mask);
    saved->on_child = signal(SIGCHLD, SIG_DFL);
    return signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK);
}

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

struct error *child_start(const char *path, char **argv, struct child *ret, int *ret_status)
{
    struct inheritance saved;
    *ret = (struct child){.signals = watch_signals(&saved)};
    *ret_status = STATUS_NOT_CHECKED;
    int ends[2];
    if (ret->signals < 0 || pipe2(ends, O_CLOEXEC) != 0)
        return error_create("cannot start the program: %m");
    AUTO_CLOSE int reader = ends[0];
    AUTO_CLOSE int writer = ends[1];

    (void)prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t parent = getpid();
    ret->pid = fork();
    if (ret->pid < 0)
        return error_create("cannot start the program: %m");
    if (ret->pid == 0)
        become_program(path, argv, &saved, parent, writer);
    program = ret->pid;
    descriptor_close(&writer);
    raise_descriptor_limit();

    int problem = 0;
    if (read(reader, &problem, sizeof problem) != sizeof problem)
        return NULL;
    program = -1;
    (void)waitpid(ret->pid, NULL, 0);
    return explain_exec(argv[0], problem, ret_status);
}

static void reap(struct child *child)
{
    int status = 0;
    pid_t pid = 0;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
        if (pid != child->pid || child->ended)
            continue;
        program = -1;
        child->ended = true;
        child->exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
        child->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
        if (child->signal && sigismember(&child->received, child->signal))
            child->interruption = child->signal;
    }
    child->has_orphans = child->ended && pid == 0;
}

static void take_default_action(int number)
{
    sigset_t one;
    (void)sigemptyset(&one);
    (void)sigaddset(&one, number);
    (void)raise(number);
    (void)pthread_sigmask(SIG_UNBLOCK, &one, NULL);
    (void)pthread_sigmask(SIG_BLOCK, &one, NULL);
}

static bool asks_to_end(int number)
{
    struct sigaction action;
    bool ignored = sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
    return !ignored && (number == SIGHUP || number == SIGINT || number == SIGQUIT || number == SIGTERM);
}

/* The terminal signals the whole process group, but for a hangup, which goes to the session leader alone. */
static bool is_typed(const struct signalfd_siginfo *info)
{
    return info->ssi_code == SI_KERNEL && info->ssi_signo != SIGHUP && info->ssi_signo != SIGALRM;
}

static void pass_on(struct child *child, const struct signalfd_siginfo *info)
{
    int number = (int)info->ssi_signo;
    (void)sigaddset(&child->received, number);
    if (is_typed(info))
        (void)sigaddset(&child->typed, number);
    bool has_it = (pid_t)info->ssi_pid == child->pid || (is_typed(info) && getpgid(child->pid) == getpgrp());
    if (!child->ended && !has_it)
        (void)kill(child->pid, number);
    if (child->ended && asks_to_end(number))
        child->interruption = number;
    if (number == SIGTSTP)
        take_default_action(number);
}

void child_handle_signals(struct child *child)
{
    struct signalfd_siginfo info;
    while (read(child->signals, &info, sizeof info) == sizeof info) {
        if (info.ssi_signo == SIGCHLD)
            reap(child);
        else
            pass_on(child, &info);
    }
}

bool child_pass_on_unwatched(const siginfo_t *info)
{
    pid_t pid = program;
    if (info->si_code > 0 || info->si_pid == getpid() || !pid)
        return false;
    int saved = errno;
    if (pid > 0 && info->si_pid != pid)
        (void)kill(pid, info->si_signo);
    errno = saved;
    return true;
}

void child_share_interrupt(const struct child *child)
{
    if (child->interruption == SIGINT && sigismember(&child->typed, SIGINT))
        take_default_action(SIGINT);
}
