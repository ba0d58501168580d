#include "cli/witness.h"

#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/descriptor.h"
#include "cli/environment.h"

enum { PATIENCE_MS = 100 };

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

bool witness_got(const struct witness *witness, int number, pid_t sender)
{
    if (send(witness->socket, &number, sizeof number, MSG_NOSIGNAL) < 0)
        return false;
    while (poll(&(struct pollfd){.fd = witness->socket, .events = POLLIN}, 1, PATIENCE_MS) == 0)
        (void)kill(witness->pid, SIGCONT); /* it may have been stopped with the group, and we alone continued */
    pid_t seen = -1;
    return recv(witness->socket, &seen, sizeof seen, 0) == sizeof seen && seen == sender;
}
