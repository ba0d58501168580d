#include "cli/environment.h"

#include <assert.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <unistd.h>

#include "gmemcheck/protocol.h"

struct error *environment_own_file(const char *name, char **ret)
{
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    if (!self)
        return error_create("cannot find gmemcheck's own executable in /proc: %m");
    AUTO_FREE char *path = xasprintf("%s/../lib/gmemcheck/%s", dirname(self), name);
    if (access(path, R_OK) != 0 || !(*ret = realpath(path, NULL)))
        return error_create("cannot read gmemcheck's file %s: %m", path);
    return NULL;
}

/* LD_PRELOAD cannot quote a space, colon or dollar sign, so such a path is reached through a descriptor that we keep
 * open for as long as we run. */
static struct error *loadable_name(const char *path, char **ret)
{
    if (!strpbrk(path, " :$")) {
        *ret = xstrdup(path);
        return NULL;
    }
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    AUTO_FREE char *self = fd < 0 ? NULL : realpath("/proc/self", NULL);
    if (!self)
        return error_create("cannot preload %s: %m", path);
    *ret = xasprintf("%s/fd/%d", self, fd);
    return NULL;
}

static void append(char **list, const char *more)
{
    if (!more || !*more)
        return;
    AUTO_FREE char *old = *list;
    *list = old ? xasprintf("%s:%s", old, more) : xstrdup(more);
}

static struct error *append_library(char **list, const char *path)
{
    AUTO_FREE char *name = NULL;
    if (strchr(path, '/') && access(path, R_OK) != 0)
        return error_create("cannot preload %s: %m", path);
    TRY(loadable_name(path, &name));
    append(list, name);
    return NULL;
}

/* The user's libraries come first, so that one which wraps CUDA calls passes them on to us. A preloaded driver has to
 * come after us, or its functions would hide ours. */
static struct error *preload_list(const struct options *options, const char *library, char **list)
{
    ARRAY_EACH (value, options->preload_library) {
        AUTO_FREE char *paths = xstrdup(*value);
        for (char *rest = paths, *path = NULL; (path = strsep(&rest, ","));)
            TRY(append_library(list, path));
    }
    const char *inherited = getenv("LD_PRELOAD");
    AUTO_FREE char *paths = xstrdup(inherited ? inherited : "");
    AUTO_FREE char *drivers = NULL;
    for (char *rest = paths, *path = NULL; (path = strsep(&rest, " :"));)
        if (!strstr(path, ENVIRONMENT_LIBRARY)) /* an outer gmemcheck's */
            append(strstr(path, "libcuda.so") ? &drivers : list, path);
    TRY(append_library(list, library));
    append(list, drivers);
    return NULL;
}

struct error *environment_prepare(const struct options *options, const char *socket_name)
{
    AUTO_FREE char *library = NULL;
    AUTO_FREE char *preload = NULL;
    TRY(environment_own_file(ENVIRONMENT_LIBRARY, &library));
    assert(library);
    TRY(preload_list(options, library, &preload));
    assert(preload);

    /* AddressSanitizer otherwise refuses to start behind a preloaded library. */
    AUTO_FREE char *asan = xstrdup("verify_asan_link_order=0");
    append(&asan, getenv("ASAN_OPTIONS"));

    if (setenv("LD_PRELOAD", preload, 1) != 0 || setenv(GMC_SOCKET_VARIABLE, socket_name, 1) != 0 ||
        setenv("ASAN_OPTIONS", asan, 1) != 0 || (options->nvtx && setenv(GMC_NVTX_VARIABLE, library, 0) != 0))
        return error_create("cannot set the program's environment: %m");
    return NULL;
}
