#include "preload/audit.h"

#include <dlfcn.h>
#include <string.h>

#include "base/memory.h"
#include "preload/call.h"
#include "preload/channel.h"
#include "preload/map.h"
#include "preload/session.h"

/* From cupti_callbacks.h, which not every toolkit installs. */
enum { DOMAIN_DRIVER_API = 1, SITE_EXIT = 1 };

struct callback_data {
    int site;
    const char *function;
    const void *params;
    const CUresult *result;
};

static bool must_be_seen(const char *function)
{
    static const char *const prefixes[] = {"cuModuleLoad",      "cuLibraryLoad", "cuMemAlloc",       "cuMemHostAlloc",
                                           "cuMemHostRegister", "cuMemFree",     "cuMemUnmap",       "cuIpcOpenMem",
                                           "cuLaunch",          "cuGraphLaunch", "cuGraphAddKernel", "cuGraphAddNode"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (!strncmp(function, prefixes[i], strlen(prefixes[i])))
            return !strstr(function, "HostFunc");
    }
    return !strcmp(function, "cuMemMap");
}

/* CUPTI calls this on the thread that called the driver. */
static void witness(void *user, int domain, uint32_t id, const struct callback_data *data)
{
    (void)user;
    static struct map reported;
    if (call_in_progress() || domain != DOMAIN_DRIVER_API || data->site != SITE_EXIT || *data->result ||
        !session_checking() || !must_be_seen(data->function))
        return;
    CALL_SCOPE();
    HOLD(LOCK_STATE);
    if (!map_put(&reported, (void *)(uintptr_t)id, &reported))
        channel_failure("the audit found a call of %s that escaped the hooks", data->function);
}

static void *open_cupti(void)
{
    static const char *const names[] = {"libcupti.so.13", "libcupti.so.12", "libcupti.so",
                                        "/usr/local/cuda/extras/CUPTI/lib64/libcupti.so",
                                        "/usr/local/cuda/lib64/libcupti.so"};
    void *library = NULL;
    for (size_t i = 0; i < COUNT_OF(names) && !library; i++)
        library = dlopen(names[i], RTLD_NOW | RTLD_LOCAL);
    return library;
}

void audit_start(void)
{
    void *library = open_cupti(), *subscriber = NULL;
    int (*subscribe)(void **, void *, void *) = library ? driver_dlsym()(library, "cuptiSubscribe") : NULL;
    int (*enable)(uint32_t, void *, int) = library ? driver_dlsym()(library, "cuptiEnableDomain") : NULL;
    (void)dlerror();
    if (!subscribe || !enable) {
        channel_failure("cannot audit: libcupti.so was not found; add its folder to LD_LIBRARY_PATH");
        return;
    }
    int status = subscribe(&subscriber, witness, NULL) ?: enable(1, subscriber, DOMAIN_DRIVER_API);
    if (status)
        channel_failure("cannot audit: CUPTI refused with error %d; a profiler may be using it", status);
}
