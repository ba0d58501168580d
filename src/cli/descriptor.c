#include "cli/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

void descriptor_close(int *fd)
{
    if (*fd >= 0)
        (void)close(descriptor_take(fd));
}

int descriptor_take(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

bool descriptor_read(int fd, uint64_t offset, void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(fd, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (count <= 0)
            return false;
        done += (size_t)count;
    }
    return true;
}

struct error *descriptor_holding(const void *bytes, size_t size, int *ret)
{
    AUTO_CLOSE int fd = memfd_create("gmemcheck", MFD_CLOEXEC);
    if (fd < 0)
        return error_create("cannot create a memory file: %m");
    for (size_t done = 0; done < size;) {
        ssize_t count = pwrite(fd, (const char *)bytes + done, size - done, (off_t)done);
        if (count < 0)
            return error_create("cannot fill a memory file: %m");
        done += (size_t)count;
    }
    *ret = descriptor_take(&fd);
    return NULL;
}

void descriptor_reserve_standard(void)
{
    /* Read-only, so that writing still fails; close-on-exec, so that the program still finds the stream closed. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && errno == EBADF)
            (void)open("/dev/null", O_RDONLY | O_CLOEXEC);
}
