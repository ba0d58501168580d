#include "cli/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "cli/clock.h"
#include "cli/witness.h"
#include "report/output_wait.h"

enum {
    TICK_MS = 100,
    /* A program that outlives a request to end by this long has declined it. */
    REQUEST_MS = 10000,
};

/* Every other signal is read from a descriptor. These may be our own faults, or the terminal stopping the whole job. */
static const int UNWATCHED[] = {SIGSEGV, SIGBUS,  SIGABRT, SIGFPE,  SIGILL, SIGTRAP,
                                SIGSYS,  SIGPIPE, SIGXFSZ, SIGTTIN, SIGTTOU};

static _Atomic pid_t program; /* 0 before it starts, and -1 once it has been reaped */
static int signals, events[2];
static struct witness witness;
static sigset_t early; /* those that may have come before the program was there to get them */

struct error *relay_prepare(sigset_t *ret_old_mask, int *ret_events)
{
    sigset_t watched;
    (void)sigfillset(&watched);
    for (size_t i = 0; i < COUNT_OF(UNWATCHED); i++)
        (void)sigdelset(&watched, UNWATCHED[i]);
    (void)sigprocmask(SIG_BLOCK, &watched, ret_old_mask);
    signals = signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK);
    if (signals < 0 || pipe2(events, O_CLOEXEC | O_NONBLOCK) != 0)
        return error_create("cannot watch for signals: %m");
    *ret_events = events[0];
    return witness_start(&witness);
}

void relay_obey(int number)
{
    sigset_t one;
    (void)sigemptyset(&one);
    (void)sigaddset(&one, number);
    (void)raise(number);
    (void)pthread_sigmask(SIG_UNBLOCK, &one, NULL);
    (void)pthread_sigmask(SIG_BLOCK, &one, NULL);
}

bool relay_asks_to_end(int number)
{
    struct sigaction action;
    bool ignored = sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
    return !ignored && (number == SIGHUP || number == SIGINT || number == SIGQUIT || number == SIGTERM);
}

/* Stopping and continuing cancel each other, in the witness too. */
static bool is_cancelled(int number)
{
    sigset_t pending;
    return (number == SIGTSTP || number == SIGCONT) && sigpending(&pending) == 0 &&
           sigismember(&pending, number == SIGTSTP ? SIGCONT : SIGTSTP);
}

/* The record goes first, so that the program's end is never seen before its cause. */
static void pass_on(const struct signalfd_siginfo *info)
{
    int number = (int)info->ssi_signo;
    const struct relayed record = {number, info->ssi_code == SI_KERNEL};
    (void)!write(events[1], &record, sizeof record);
    pid_t sender = (pid_t)info->ssi_pid;
    if (number == SIGCHLD)
        return;
    bool to_group = witness_got(&witness, number, sender) && !sigismember(&early, number);
    (void)sigdelset(&early, number);
    if (is_cancelled(number))
        return;
    pid_t pid = program;
    if (pid > 0 && sender != pid && !(to_group && getpgid(pid) == getpgrp()))
        (void)kill(pid, number);
    if (number == SIGTSTP)
        relay_obey(number);
}

static bool program_is_running(void)
{
    pid_t pid = program;
    siginfo_t ended = {0};
    return pid > 0 && waitid(P_PID, (id_t)pid, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && !ended.si_pid;
}

/* Once the program has obeyed a request to end, output that nobody reads must not keep us. */
__attribute__((noreturn)) static void *relay(void *unused)
{
    (void)unused;
    for (uint64_t asked_until = 0;;) {
        struct pollfd slots[] = {{signals, POLLIN, 0}, {witness.socket, POLLIN, 0}};
        (void)poll(slots, COUNT_OF(slots), clock_ms() < asked_until ? TICK_MS : -1);
        (void)witness_listen(&witness);
        for (struct signalfd_siginfo info; read(signals, &info, sizeof info) == sizeof info;) {
            pass_on(&info);
            if (relay_asks_to_end((int)info.ssi_signo))
                asked_until = clock_ms() + REQUEST_MS;
        }
        if (clock_ms() < asked_until && !program_is_running())
            output_wait_limit();
    }
}

struct error *relay_start(pid_t pid)
{
    program = pid;
    (void)sigpending(&early);
    pthread_t thread;
    int problem = pthread_create(&thread, NULL, relay, NULL) ?: pthread_detach(thread);
    return problem ? error_create("cannot watch for signals: %s", strerror(problem)) : NULL;
}

void relay_end(void)
{
    program = -1;
    witness_stop(&witness);
}

bool relay_unwatched(const siginfo_t *info)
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
