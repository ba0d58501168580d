#include "cli/self_test/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "cli/descriptor.h"
#include "cli/environment.h"
#include "cli/self_test/self_test.h"

enum { PRIVATE = 0700, LOCK_TRIES = 2000, LOCK_PAUSE_US = 10000 };

static const char PASSED[] = "passed\n";

/* `parent` and `name` may be missing, and are then made. Nobody else may be able to plant a pass in the folder. */
static int open_folder(const char *root, const char *parent, const char *name)
{
    if (!root || *root != '/')
        return -1;
    AUTO_FREE char *above = xasprintf("%s%s", root, parent);
    AUTO_FREE char *path = xasprintf("%s/%s", above, name);
    (void)mkdir(above, PRIVATE);
    (void)mkdir(path, PRIVATE);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) != 0 || info.st_uid != geteuid() || info.st_mode & (S_IWGRP | S_IWOTH))
        return -1;
    return descriptor_take(&fd);
}

static int open_in(const char *root, const char *parent, const char *folder_name, const char *name)
{
    AUTO_CLOSE int folder = open_folder(root, parent, folder_name);
    return openat(folder, name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
}

static uint64_t add_text(uint64_t hash, const char *text)
{
    return XXH3_64bits_withSeed(text, text ? strlen(text) : 0, hash);
}

static uint64_t add_contents(uint64_t hash, const char *path)
{
    char bytes[1 << 16];
    AUTO_CLOSE int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    for (ssize_t size = 0; (size = read(fd, bytes, sizeof bytes)) > 0;)
        hash = XXH3_64bits_withSeed(bytes, (size_t)size, hash);
    return hash;
}

/* Where the library's name has no version, as under WSL, its size tells drivers apart. */
static uint64_t combination(const char *model, const char *driver)
{
    AUTO_FREE char *library = NULL;
    error_destroy(environment_own_file(ENVIRONMENT_LIBRARY, &library));
    struct stat info = {0};
    (void)stat(driver, &info);
    uint64_t hash = add_text(add_text((uint64_t)info.st_size, basename(driver)), model);
    return add_contents(add_contents(add_text(hash, getenv(SELF_TEST_SABOTAGE_VARIABLE)), library), "/proc/self/exe");
}

int memory_open(const char *model, const char *driver)
{
    AUTO_FREE char *name = xasprintf("self-test-%016" PRIx64, combination(model, driver));
    AUTO_FREE char *temporary = xasprintf("gmemcheck-%u", geteuid());
    const char *cache = getenv("XDG_CACHE_HOME");
    int fd =
        cache && *cache ? open_in(cache, "", "gmemcheck", name) : open_in(getenv("HOME"), "/.cache", "gmemcheck", name);
    return fd >= 0 ? fd : open_in(getenv("TMPDIR") ?: "/tmp", "", temporary, name);
}

void memory_lock(int fd)
{
    for (int i = 0; i < LOCK_TRIES && flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; i++)
        (void)usleep(LOCK_PAUSE_US);
}

bool memory_has_passed(int fd)
{
    char text[sizeof PASSED] = "";
    return descriptor_read(fd, 0, text, strlen(PASSED)) && !strcmp(text, PASSED);
}

void memory_set(int fd, bool passed)
{
    (void)!(passed ? pwrite(fd, PASSED, strlen(PASSED), 0) : ftruncate(fd, 0));
}
