#include "preload/core_dump.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "preload/channel.h"

/* From the cuda.h of CUDA 12.5. */
enum { SETTING_ON_EXCEPTION = 1, SETTING_FILE = 5, SETTING_FLAGS = 7, SKIP_ALL_MEMORY_AND_ABORT = 0x3f };
enum { POLL_MICROSECONDS = 1000, POLL_SECONDS = 10 };

static int dump = -1;
static ino_t dump_inode;

static CUresult direct_to(int fd)
{
    char path[32];
    size_t path_size = snprintf(path, sizeof path, "/proc/self/fd/%d", fd) + 1;
    int flags = SKIP_ALL_MEMORY_AND_ABORT;
    bool on = true;
    return driver.cuCoredumpSetAttributeGlobal(SETTING_FLAGS, &flags, &(size_t){sizeof flags})
               ?: driver.cuCoredumpSetAttributeGlobal(SETTING_FILE, path, &path_size)
                      ?: driver.cuCoredumpSetAttributeGlobal(SETTING_ON_EXCEPTION, &on, &(size_t){sizeof on});
}

static bool user_wants_dumps(void)
{
    for (char **entry = environ; entry && *entry; entry++) {
        if (!strncmp(*entry, "CUDA_", strlen("CUDA_")) && memmem(*entry, strcspn(*entry, "="), "COREDUMP", 8))
            return true;
    }
    return false;
}

void core_dump_enable(void)
{
    if (user_wants_dumps()) {
        channel_notice("exceptions are not located, since the environment has its own settings for CUDA core dumps");
        return;
    }
    struct stat status;
    int fd = memfd_create("gmemcheck-core", MFD_CLOEXEC);
    CUresult result = fd < 0 || fstat(fd, &status) ? CUDA_ERROR_OPERATING_SYSTEM : direct_to(fd);
    if (result) {
        channel_notice("exceptions are not located, which needs a driver for CUDA 12.5 or later: %s",
                       driver_error_name(result));
        close(fd);
        return;
    }
    dump_inode = status.st_ino;
    dump = fd;
}

/* The program may have closed it, and been given its number for a file of its own. */
int core_dump_file(void)
{
    struct stat status;
    return dump >= 0 && !fstat(dump, &status) && status.st_ino == dump_inode && status.st_size ? dump : -1;
}

void core_dump_discard(void)
{
    if (core_dump_file() >= 0 && ftruncate(dump, 0))
        dump = -1;
}

CUresult core_dump_restore(CUresult result)
{
    if (result || core_dump_file() < 0)
        return result;
    DRIVER_SCOPE(NULL);
    for (int i = 0; !result && i < POLL_SECONDS * 1000000 / POLL_MICROSECONDS; i++) {
        usleep(POLL_MICROSECONDS);
        result = driver.cuCtxSynchronize();
    }
    return result && result != CUDA_ERROR_INVALID_CONTEXT ? result : CUDA_ERROR_LAUNCH_FAILED;
}
