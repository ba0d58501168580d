#include "cli/witness.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/clock.h"
#include "cli/descriptor.h"
#include "cli/environment.h"

enum { GRACE_MS = 20, MEMORY_MS = 100 };

static int spawn(const char *path, int socket, pid_t *ret)
{
    sigset_t all;
    (void)sigfillset(&all);
    posix_spawnattr_t attributes;
    (void)posix_spawnattr_init(&attributes);
    (void)posix_spawnattr_setsigmask(&attributes, &all);
    (void)posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_t actions;
    (void)posix_spawn_file_actions_init(&actions);
    (void)posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
    int problem = posix_spawn(ret, path, &actions, &attributes, (char *[]){WITNESS_PROGRAM, NULL}, (char *[]){NULL});
    (void)posix_spawn_file_actions_destroy(&actions);
    (void)posix_spawnattr_destroy(&attributes);
    return problem;
}

struct error *witness_start(struct witness *ret)
{
    AUTO_FREE char *path = NULL;
    TRY(environment_own_file(WITNESS_PROGRAM, &path));
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return error_create("cannot start %s: %m", path);
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    int problem = spawn(path, theirs, &ret->pid);
    if (problem)
        return error_create("cannot start %s: %s", path, strerror(problem));
    ret->socket = descriptor_take(&ours);
    return NULL;
}

void witness_stop(const struct witness *witness)
{
    if (waitpid(witness->pid, NULL, WNOHANG) == 0 && kill(witness->pid, SIGKILL) == 0)
        (void)waitpid(witness->pid, NULL, 0);
}

static bool remembers(const struct witness *witness, int number, pid_t sender)
{
    const __auto_type seen = &witness->seen[number];
    return seen->count && seen->sender == sender && (number >= SIGRTMIN || clock_ms() - seen->heard_at <= MEMORY_MS);
}

bool witness_listen(struct witness *witness)
{
    struct witness_record got;
    ssize_t size = 0;
    while ((size = recv(witness->socket, &got, sizeof got, MSG_DONTWAIT)) == sizeof got) {
        if (got.number <= 0 || got.number >= NSIG)
            return true;
        unsigned before = remembers(witness, got.number, got.sender) ? witness->seen[got.number].count : 0;
        witness->seen[got.number] = (__typeof__(*witness->seen)){got.sender, before + 1, clock_ms()};
    }
    if (size >= 0 || errno != EAGAIN)
        descriptor_close(&witness->socket);
    return witness->socket < 0;
}

static void catch_up(struct witness *witness)
{
    (void)send(witness->socket, "", 1, MSG_NOSIGNAL);
    while (!witness_listen(witness)) {
        if (poll(&(struct pollfd){.fd = witness->socket, .events = POLLIN}, 1, MEMORY_MS) == 0)
            (void)kill(witness->pid, SIGCONT); /* it may have been stopped with the group, and we alone continued */
    }
}

static bool has_seen(struct witness *witness, int number, pid_t sender)
{
    if (!remembers(witness, number, sender))
        catch_up(witness);
    return remembers(witness, number, sender);
}

/* Real-time signals queue, so they are counted. Others that come close together may merge, as they do in the kernel. */
bool witness_got(struct witness *witness, int number, pid_t sender)
{
    bool got = has_seen(witness, number, sender);
    if (number >= SIGRTMIN) {
        witness->seen[number].count -= got;
    } else if (!got) {
        (void)poll(NULL, 0, GRACE_MS);
        got = has_seen(witness, number, sender);
    }
    return got;
}
