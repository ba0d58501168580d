#include "report/files.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "report/output_wait.h"
#include "report/words.h"

static struct error *error_from_errno(void)
{
    return error_create("%s", strerror(errno));
}

size_t byte_order_mark(const char *text)
{
    return strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

static struct error *copy_text(FILE *from, FILE *to, size_t limit)
{
    char chunk[1 << 16];
    size_t total = 0;
    for (size_t size = 0; (size = fread(chunk, 1, sizeof chunk, from)) > 0; total += size) {
        if (total + size > limit)
            return error_create("it is larger than the limit of %zu MiB", limit >> 20);
        if (memchr(chunk, 0, size))
            return error_create("it is not UTF-8 text");
        size_t mark = total == 0 && size >= 3 ? byte_order_mark(chunk) : 0;
        if (fwrite(chunk + mark, 1, size - mark, to) != size - mark) /* ferror() does not show this in memory */
            return error_create("there is not enough memory");
    }
    return ferror(from) ? error_from_errno() : NULL;
}

struct error *read_text_file(const char *path, size_t limit, char **ret)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return error_from_errno();
    struct buffer buffer;
    struct error *err = copy_text(file, buffer_open(&buffer), limit);
    AUTO_FREE char *text = buffer_close(&buffer);
    fclose(file);
    if (!err)
        *ret = TAKE(text);
    return err;
}

/* The descriptor that a path such as /dev/stdout stands for, or -1. */
static int named_descriptor(const char *path)
{
    if (strcmp(path, "/dev/stdout") == 0)
        return STDOUT_FILENO;
    if (strcmp(path, "/dev/stderr") == 0)
        return STDERR_FILENO;
    if (!matches_any(path, (const char *[]){"/dev/fd/[0-9]*", "/proc/self/fd/[0-9]*", NULL}))
        return -1;
    char *end = NULL;
    long number = strtol(strstr(path, "fd/") + strlen("fd/"), &end, 10);
    return *end || number > INT_MAX ? -1 : (int)number;
}

/* A descriptor may lead to a regular file, which others are writing too. */
static bool is_stream(const char *path)
{
    struct stat status;
    return named_descriptor(path) >= 0 || matches_any(path, (const char *[]){"/proc/*/fd/*", NULL}) ||
           (stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode));
}

/* Opening the name again would lose the position in a file, and fails for a socket. */
static int share_descriptor(int fd)
{
    bool inherited = fcntl(fd, F_GETFD) == 0; /* our own are close-on-exec */
    if (inherited && (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY)
        return fcntl(fd, F_DUPFD_CLOEXEC, 0);
    errno = EBADF;
    return -1;
}

/* Each writer holds a shared lock. A file system that has no locks leaves each to empty the file. */
static void empty_unless_in_use(int fd)
{
    enum { TRIES = 100, PAUSE_MICROSECONDS = 1000 };
    if (flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
        (void)!ftruncate(fd, 0);
    for (int i = 0; i < TRIES && flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK; i++)
        usleep(PAUSE_MICROSECONDS);
}

int open_to_append(const char *path)
{
    if (named_descriptor(path) >= 0)
        return share_descriptor(named_descriptor(path));
    if (is_stream(path))
        return open_patiently(path);
    int mode = access(path, R_OK) == 0 || errno == ENOENT ? O_RDWR : O_WRONLY; /* NFS shares locks among readers */
    int fd = open(path, mode | O_APPEND | O_CLOEXEC | O_CREAT, 0666);
    if (fd >= 0)
        empty_unless_in_use(fd);
    return fd;
}

/* The file that a write should replace: a link is followed, not overwritten, even if it leads to nothing yet. */
static char *resolve(const char *path)
{
    char *real = realpath(path, NULL);
    if (real)
        return real;
    char target[PATH_MAX] = "";
    if (errno == ENOENT && readlink(path, target, sizeof target - 1) > 0) {
        AUTO_FREE char *next = xasprintf("%.*s%s", *target == '/' ? 0 : (int)(base_name(path) - path), path, target);
        return resolve(next);
    }
    AUTO_FREE char *copy = xstrdup(path);
    AUTO_FREE char *folder = realpath(dirname(copy), NULL);
    return folder ? xasprintf("%s/%s", folder, base_name(path)) : xstrdup(path);
}

bool same_file(const char *path, const char *other)
{
    AUTO_FREE char *first = resolve(path);
    AUTO_FREE char *second = resolve(other);
    return !is_stream(path) && strcmp(first, second) == 0;
}

static mode_t mode_for(const char *target)
{
    struct stat status;
    if (stat(target, &status) == 0)
        return status.st_mode & 0777;
    mode_t mask = umask(077);
    umask(mask);
    return 0666 & ~mask;
}

/* Closes `fd`. */
static struct error *write_text(int fd, const char *text, bool sync)
{
    size_t size = strlen(text);
    bool written = write_patiently(fd, text, size) == size && (!sync || fsync(fd) == 0);
    struct error *err = written ? NULL : error_from_errno();
    if (close(fd) != 0 && !err)
        err = error_from_errno();
    return err;
}

/* Why a file that can be written cannot be renamed over, or NULL. */
static const char *obstacle_to_replacing(const char *target)
{
    AUTO_FREE char *copy = xstrdup(target);
    struct statx file, folder;
    if (statx(AT_FDCWD, target, 0, STATX_UID, &file) ||
        statx(AT_FDCWD, dirname(copy), 0, STATX_UID | STATX_MODE, &folder))
        return NULL;
    if (file.stx_attributes & STATX_ATTR_MOUNT_ROOT)
        return "it is a mount point, which cannot be replaced in one step; mount its folder instead";
    uid_t user = geteuid();
    bool guarded = folder.stx_mode & S_ISVTX && user && file.stx_uid != user && folder.stx_uid != user;
    return guarded ? "it is another user's, in a folder where only they may replace it" : NULL;
}

/* With NULL for `text`, it does all but the last step. */
static struct error *replace_file(const char *path, const char *text)
{
    if (!*base_name(path))
        return error_create("it names no file");
    AUTO_FREE char *target = resolve(path);
    struct stat status;
    if (stat(target, &status) == 0 && S_ISDIR(status.st_mode))
        return error_create("%s", strerror(EISDIR));
    if (access(target, W_OK) != 0 && errno != ENOENT)
        return error_from_errno();
    const char *obstacle = obstacle_to_replacing(target);
    if (obstacle)
        return error_create("%s", obstacle);

    AUTO_FREE char *temporary = xasprintf("%.*s.gmemcheck-XXXXXX", (int)(base_name(target) - target), target);
    int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return error_from_errno();
    fchmod(fd, mode_for(target)); /* some file systems have no modes */
    struct error *err = write_text(fd, text ? text : "", text != NULL);
    if (text && !err && rename(temporary, target) != 0)
        err = error_from_errno();
    if (!text || err)
        unlink(temporary);
    return err;
}

static struct error *append_to_stream(const char *path, const char *text)
{
    int fd = open_to_append(path);
    return fd < 0 ? error_from_errno() : write_text(fd, text, false);
}

struct error *check_writable(const char *path)
{
    if (named_descriptor(path) >= 0)
        return append_to_stream(path, "");
    if (is_stream(path)) /* closing a named pipe would end it for its reader */
        return access(path, W_OK) == 0 ? NULL : error_from_errno();
    return replace_file(path, NULL);
}

struct error *write_whole_file(const char *path, const char *text)
{
    return is_stream(path) ? append_to_stream(path, text) : replace_file(path, text);
}
