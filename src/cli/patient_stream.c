#include "cli/patient_stream.h"

#include <unistd.h>

#include "base/memory.h"
#include "report/output_wait.h"

static ssize_t write_bytes(void *cookie, const char *bytes, size_t size)
{
    return (ssize_t)write_patiently(*(int *)cookie, bytes, size);
}

static int close_descriptor(void *cookie)
{
    AUTO_FREE int *fd = cookie;
    return close(*fd);
}

FILE *patient_stream_open(int fd)
{
    int *cookie = xcalloc(1, sizeof *cookie);
    *cookie = fd;
    return or_exit(fopencookie(cookie, "w", (cookie_io_functions_t){.write = write_bytes, .close = close_descriptor}));
}
