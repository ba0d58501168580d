#include "preload/memfd.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static int sealed(int fd)
{
    (void)fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW);
    return fd;
}

static int abandoned(int fd)
{
    int cause = errno;
    close_indirect(&fd);
    errno = cause;
    return -1;
}

/* Passing the limit on the size of files would kill the program with SIGXFSZ. */
static int create(const char *name, size_t size)
{
    struct rlimit limit;
    errno = EFBIG;
    return !getrlimit(RLIMIT_FSIZE, &limit) && size > limit.rlim_cur
               ? -1
               : memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
}

int memfd_sized(const char *name, size_t size)
{
    int fd = create(name, size);
    return fd < 0 || ftruncate(fd, size) ? abandoned(fd) : sealed(fd);
}

int memfd_holding(const void *bytes, size_t size)
{
    int fd = create("gmemcheck-image", size);
    for (size_t done = 0; fd >= 0 && done < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(pwrite(fd, (const char *)bytes + done, size - done, done));
        if (count <= 0)
            return abandoned(fd);
        done += count;
    }
    return fd < 0 ? -1 : sealed(fd);
}

void *memfd_view(int fd, size_t size)
{
    void *view = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd, 0);
    if (view == MAP_FAILED)
        return NULL;
    (void)madvise(view, size, MADV_DONTFORK);
    (void)madvise(view, size, MADV_DONTDUMP);
    return view;
}

/* The file is laid over zeros one byte longer, which supply the NUL when it ends at a page boundary. */
struct mapped mapped_open(int fd)
{
    const int access = PROT_READ | PROT_WRITE;
    struct stat status;
    if (fstat(fd, &status) || !S_ISREG(status.st_mode))
        return (struct mapped){0};
    struct mapped mapped = {mmap(NULL, status.st_size + 1, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), status.st_size};
    if (mapped.bytes == MAP_FAILED)
        return (struct mapped){0};
    if (mmap(mapped.bytes, mapped.size, access, MAP_PRIVATE | MAP_FIXED, fd, 0) == MAP_FAILED)
        mapped_close(&mapped);
    return mapped;
}

void mapped_close(struct mapped *mapped)
{
    if (mapped->bytes)
        munmap(mapped->bytes, mapped->size + 1);
    *mapped = (struct mapped){0};
}

void close_indirect(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}
