#include "cli/channel.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/memory.h"
#include "cli/descriptor.h"

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(GMC_MAX_DESCRIPTORS * sizeof(int))];
};

struct error *channel_listen(int *ret_socket, char **ret_name)
{
    uint64_t random = 0;
    if (getrandom(&random, sizeof random, 0) != sizeof random)
        return error_create("cannot name a socket: %m");
    AUTO_FREE char *name = xasprintf("@gmemcheck-%d-%016" PRIx64, getpid(), random);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    (void)snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s", name + 1);
    socklen_t length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(name));

    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, length) != 0 || listen(fd, SOMAXCONN) != 0)
        return error_create("cannot listen on a Unix socket: %m");
    *ret_socket = descriptor_take(&fd);
    *ret_name = TAKE(name);
    return NULL;
}

struct error *channel_accept(int listener, struct channel_peer *ret)
{
    *ret = (struct channel_peer){.socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)};
    if (ret->socket < 0)
        return errno == EAGAIN || errno == ECONNABORTED ? NULL : error_create("cannot accept a process: %m");
    struct ucred credentials = {0};
    socklen_t length = sizeof credentials;
    ret->same_user =
        getsockopt(ret->socket, SOL_SOCKET, SO_PEERCRED, &credentials, &length) == 0 && credentials.uid == geteuid();
    ret->pid = credentials.pid;
    return NULL;
}

/* No request carries more than one descriptor. */
static int take_first_descriptor(struct msghdr *packet)
{
    struct cmsghdr *header = CMSG_FIRSTHDR(packet);
    if (!header || header->cmsg_type != SCM_RIGHTS)
        return -1;
    int fds[GMC_MAX_DESCRIPTORS] = {-1, -1};
    memcpy(fds, CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0));
    descriptor_close(&fds[1]);
    return fds[0];
}

enum channel_status channel_receive(int socket, struct channel_message *ret)
{
    *ret = (struct channel_message){.fd = -1};
    union control control = {0};
    struct iovec data = {&ret->request, sizeof ret->request};
    struct msghdr packet = {
        .msg_iov = &data, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    ssize_t size = recvmsg(socket, &packet, MSG_CMSG_CLOEXEC);
    /* A peer that dies with a reply unread causes one ECONNRESET, ahead of the requests that are still queued. */
    if (size < 0)
        return errno == EAGAIN || errno == ECONNRESET ? CHANNEL_EMPTY : CHANNEL_CLOSED;
    ret->fd = take_first_descriptor(&packet);
    if (size == sizeof ret->request && !(packet.msg_flags & (MSG_TRUNC | MSG_CTRUNC)))
        return CHANNEL_MESSAGE;
    descriptor_close(&ret->fd);
    if (packet.msg_flags & MSG_CTRUNC)
        return CHANNEL_LOST_DESCRIPTOR;
    return size ? CHANNEL_MALFORMED : CHANNEL_CLOSED;
}

struct error *channel_reply(int socket, const struct gmc_reply *reply, int first_fd, int second_fd)
{
    const int fds[GMC_MAX_DESCRIPTORS] = {first_fd, second_fd};
    size_t fd_bytes = sizeof(int) * (size_t)((first_fd >= 0) + (second_fd >= 0));
    union control control = {0};
    struct iovec data = {(void *)reply, sizeof *reply};
    struct msghdr packet = {.msg_iov = &data, .msg_iovlen = 1};
    if (fd_bytes) {
        packet.msg_control = &control;
        packet.msg_controllen = CMSG_SPACE(fd_bytes);
        control.header.cmsg_len = CMSG_LEN(fd_bytes);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), fds, fd_bytes);
    }
    if (sendmsg(socket, &packet, MSG_NOSIGNAL) >= 0 || errno == EPIPE || errno == ECONNRESET)
        return NULL;
    return error_create("cannot reply: %m");
}
