/* The socket between us and the program's processes. Nothing here blocks. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "gmemcheck/protocol.h"

struct channel_peer {
    int socket;
    pid_t pid;
    bool same_user;
};

struct channel_message {
    struct gmc_request request;
    int fd; /* what it carries, or -1. The receiver closes it */
};

enum channel_status { CHANNEL_MESSAGE, CHANNEL_EMPTY, CHANNEL_CLOSED, CHANNEL_MALFORMED, CHANNEL_LOST_DESCRIPTOR };

/* Listens under a random abstract name, which leaves nothing behind however we end. The caller frees the name, which
 * is the value for GMC_SOCKET_VARIABLE. */
struct error *channel_listen(int *ret_socket, char **ret_name);

/* ret->socket is -1 if nobody is waiting. */
struct error *channel_accept(int listener, struct channel_peer *ret);

enum channel_status channel_receive(int socket, struct channel_message *ret);

/* Descriptors of -1 are left out. Fails only if a peer that is still there did not get the reply. */
struct error *channel_reply(int socket, const struct gmc_reply *reply, int first_fd, int second_fd);
