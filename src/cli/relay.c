#include "cli/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/clock.h"
#include "cli/witness.h"
#include "report/files.h"

enum {
    TICK_MS = 100,
    /* A program that outlives a request to end by this long has declined it. */
    REQUEST_MS = 10000,
    /* Once it has obeyed, output that nobody reads holds us back for this long. */
    STUCK_MS = 2000,
};

/* Every other signal is read from a descriptor. These may be our own faults, or the terminal stopping the whole job. */
static const int UNWATCHED[] = {SIGSEGV, SIGBUS,  SIGABRT, SIGFPE,  SIGILL, SIGTRAP,
                                SIGSYS,  SIGPIPE, SIGXFSZ, SIGTTIN, SIGTTOU};

static _Atomic pid_t program; /* 0 before it starts, and -1 once it has been reaped */
static int signals, events[2];
static struct witness witness;

/* A signal that asks the job to end. */
struct request {
    int number;                /* 0 for none */
    uint64_t made_at, free_at; /* the second is when we were last not held back by our output alone */
};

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

/* The record goes first, so that the program's end is never seen before its cause. */
static void pass_on(const struct signalfd_siginfo *info)
{
    int number = (int)info->ssi_signo;
    const struct relayed record = {number, info->ssi_code == SI_KERNEL};
    (void)!write(events[1], &record, sizeof record);
    pid_t pid = program, sender = (pid_t)info->ssi_pid;
    if (number != SIGCHLD && pid > 0) {
        bool has_it = witness_got(&witness, number, sender) && getpgid(pid) == getpgrp();
        if (!has_it && sender != pid)
            (void)kill(pid, number);
    }
    if (number == SIGTSTP)
        relay_obey(number);
}

static bool program_is_running(void)
{
    pid_t pid = program;
    siginfo_t ended = {0};
    return pid > 0 && waitid(P_PID, (id_t)pid, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && !ended.si_pid;
}

static void follow_up(struct request *request, uint64_t now)
{
    bool running = program_is_running();
    if (running || !files_are_being_written())
        request->free_at = now;
    if (running && now - request->made_at > REQUEST_MS)
        request->number = 0;
    else if (now - request->free_at > STUCK_MS)
        relay_obey(request->number);
}

__attribute__((noreturn)) static void *relay(void *unused)
{
    (void)unused;
    for (struct request request = {0};;) {
        (void)poll(&(struct pollfd){.fd = signals, .events = POLLIN}, 1, request.number ? TICK_MS : -1);
        struct signalfd_siginfo info;
        while (read(signals, &info, sizeof info) == sizeof info) {
            pass_on(&info);
            if (relay_asks_to_end((int)info.ssi_signo))
                request =
                    (struct request){(int)info.ssi_signo, clock_ms(), request.number ? request.free_at : clock_ms()};
        }
        if (request.number)
            follow_up(&request, clock_ms());
    }
}

struct error *relay_start(pid_t pid)
{
    program = pid;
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
