#include "cli/patient_stream.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/memory.h"

static ssize_t write_all(void *cookie, const char *bytes, size_t size)
{
    (void)cookie;
    size_t done = 0;
    while (done < size) {
        ssize_t count = write(STDOUT_FILENO, bytes + done, size - done);
        if (count >= 0)
            done += (size_t)count;
        else if (errno == EAGAIN)
            (void)poll(&(struct pollfd){.fd = STDOUT_FILENO, .events = POLLOUT}, 1, -1);
        else
            break;
    }
    return (ssize_t)done;
}

FILE *patient_stream_open(void)
{
    return or_exit(fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_all}));
}
