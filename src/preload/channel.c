#include "preload/channel.h"

#include <errno.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "preload/locks.h"
#include "preload/memfd.h"

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(GMC_MAX_DESCRIPTORS * sizeof(int))];
};

static int channel = -1;
static ino_t channel_inode;
static struct sockaddr_un address = {.sun_family = AF_UNIX};
static socklen_t address_size;

/* The program may have closed our descriptor, and been given its number for a file of its own. */
static bool still_ours(void)
{
    struct stat status;
    return channel >= 0 && !fstat(channel, &status) && status.st_ino == channel_inode && S_ISSOCK(status.st_mode);
}

static bool peer_is_same_user(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    errno = EACCES;
    return !getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) && peer.uid == geteuid();
}

static bool connect_socket(void)
{
    struct stat status;
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (fd < 0 || TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, address_size)) ||
        !peer_is_same_user(fd) || fstat(fd, &status))
        return false;
    channel = fd;
    channel_inode = status.st_ino;
    fd = -1;
    return true;
}

void channel_close(void)
{
    if (still_ours())
        close(channel);
    channel = -1;
}

static bool transmit(const struct gmc_request *request, int fd)
{
    union control control = {.header = {CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS}};
    struct iovec data = {(void *)request, sizeof *request};
    struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1};
    if (fd >= 0) {
        memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(sizeof fd);
    }
    return TEMP_FAILURE_RETRY(sendmsg(channel, &message, MSG_NOSIGNAL)) == sizeof *request;
}

static bool receive(struct gmc_reply *ret, int *ret_fds)
{
    union control control = {0};
    struct iovec data = {ret, sizeof *ret};
    struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1};
    if (ret_fds) {
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    ssize_t size = TEMP_FAILURE_RETRY(recvmsg(channel, &message, MSG_CMSG_CLOEXEC));
    if (size > 0 && ret_fds && message.msg_controllen && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(ret_fds, CMSG_DATA(&control.header), control.header.cmsg_len - CMSG_LEN(0));
    return size == sizeof *ret;
}

static bool greet(int journal_fd, struct gmc_reply *ret)
{
    struct gmc_request request = {.kind = GMC_REQUEST_HELLO, .text = ""};
    request.hello.version = GMC_PROTOCOL_VERSION;
    request.hello.pid = getpid();
    request.hello.parent_pid = getppid();
    snprintf(request.hello.program, sizeof request.hello.program, "%s", program_invocation_short_name);
    if (!connect_socket())
        return false;
    errno = ECONNRESET;
    return transmit(&request, journal_fd) && receive(ret, NULL);
}

bool channel_open(const char *name, int journal_fd, struct gmc_settings *ret)
{
    size_t length = strlen(name);
    if (length >= sizeof address.sun_path) {
        errno = ENAMETOOLONG;
        return false;
    }
    memcpy(address.sun_path, name, length + 1);
    if (name[0] == '@')
        address.sun_path[0] = '\0';
    address_size = offsetof(struct sockaddr_un, sun_path) + length;

    struct gmc_reply reply;
    if (!greet(journal_fd, &reply))
        return false;
    *ret = reply.settings;
    return true;
}

static bool ready(void)
{
    struct gmc_reply reply;
    return channel >= 0 && (still_ours() || greet(-1, &reply));
}

void channel_send(const struct gmc_request *request, int fd)
{
    HOLD(LOCK_CHANNEL);
    if (!ready() || !transmit(request, fd))
        channel_close();
}

bool channel_ask(const struct gmc_request *request, int fd, struct gmc_reply *ret, int ret_fds[GMC_MAX_DESCRIPTORS])
{
    HOLD(LOCK_CHANNEL);
    for (int i = 0; ret_fds && i < GMC_MAX_DESCRIPTORS; i++)
        ret_fds[i] = -1;
    if (ready() && transmit(request, fd) && receive(ret, ret_fds) && ret->kind == request->kind)
        return true;
    channel_close();
    return false;
}

void channel_flush(void)
{
    struct gmc_reply reply;
    channel_ask(&(struct gmc_request){.kind = GMC_REQUEST_FLUSH}, -1, &reply, NULL);
}

__attribute__((format(printf, 2, 0))) static void send_text(uint32_t kind, const char *format, va_list args)
{
    struct gmc_request request = {.kind = kind, .text = ""};
    vsnprintf(request.text, sizeof request.text, format, args);
    channel_send(&request, -1);
}

void channel_notice(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    send_text(GMC_REQUEST_NOTICE, format, args);
    va_end(args);
}

void channel_failure(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    send_text(GMC_REQUEST_FAILURE, format, args);
    va_end(args);
    channel_flush();
}
