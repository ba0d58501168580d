#include "report/output_wait.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TICK_MS = 20, MOST_TICKS = 2000 / TICK_MS };

static atomic_bool limited;
static struct stat abandoned; /* the last file that was given up on, which gets no second wait */

void output_wait_limit(void)
{
    limited = true;
}

static bool gives_up(unsigned *ticks)
{
    errno = ETIMEDOUT;
    return limited && ++*ticks > MOST_TICKS;
}

int open_patiently(const char *path)
{
    struct stat status;
    bool is_pipe = stat(path, &status) == 0 && S_ISFIFO(status.st_mode);
    for (unsigned ticks = 0;; (void)poll(NULL, 0, TICK_MS)) {
        int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
        if (fd >= 0 || errno != ENXIO || !is_pipe || gives_up(&ticks))
            return fd;
    }
}

static bool await_room(int fd, const struct stat *file)
{
    unsigned ticks = file->st_ino == abandoned.st_ino && file->st_dev == abandoned.st_dev ? MOST_TICKS : 0;
    while (poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, ticks < MOST_TICKS ? TICK_MS : 0) == 0) {
        if (gives_up(&ticks)) {
            abandoned = *file;
            return false;
        }
    }
    return true;
}

/* A pipe that has room takes PIPE_BUF bytes without blocking. */
size_t write_patiently(int fd, const char *bytes, size_t size)
{
    struct stat file;
    bool waits = fstat(fd, &file) == 0 && !S_ISREG(file.st_mode);
    size_t done = 0;
    while (done < size && (!waits || await_room(fd, &file))) {
        ssize_t count = write(fd, bytes + done, waits ? MIN(size - done, PIPE_BUF) : size - done);
        if (count >= 0)
            done += (size_t)count;
        else if (errno != EAGAIN)
            break;
    }
    return done;
}
