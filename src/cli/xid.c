#include "cli/xid.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <time.h>

#include "base/memory.h"

/* From nvml.h, which not every toolkit installs. */
enum { EVENT_XID = 8 };

struct event {
    void *gpu;
    unsigned long long type, xid;
    unsigned gpu_instance, compute_instance;
};

enum { LISTENER_SECONDS = 2, FIRST_EVENT_MS = 100, MAX_EVENTS = 1024, MAX_NAMED = 4 };

static enum { IDLE, STARTING, LISTENING } state;
static pthread_t listener;
static void *nvml, *events;

#define NVML(name, ...)                                \
    ({                                                 \
        int (*function)() = dlsym(nvml, "nvml" #name); \
        function ? function(__VA_ARGS__) : -1;         \
    })

static void *subscribe(void *unused)
{
    unsigned count = 0;
    nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    if (!nvml || NVML(Init_v2) || NVML(DeviceGetCount_v2, &count) || NVML(EventSetCreate, &events))
        return unused;
    for (unsigned i = 0; i < count; i++) {
        void *gpu = NULL;
        if (!NVML(DeviceGetHandleByIndex_v2, i, &gpu))
            (void)NVML(DeviceRegisterEvents, gpu, (unsigned long long)EVENT_XID, events);
    }
    return unused;
}

void xid_listen(void)
{
    if (state == IDLE && pthread_create(&listener, NULL, subscribe, NULL) == 0)
        state = STARTING;
}

bool xid_is_starting(void)
{
    if (state == STARTING && pthread_tryjoin_np(listener, NULL) == 0)
        state = LISTENING;
    return state == STARTING;
}

/* NVML may hang on a GPU that has failed. */
static bool is_listening(void)
{
    struct timespec deadline = {.tv_sec = time(NULL) + LISTENER_SECONDS};
    if (state == STARTING && pthread_timedjoin_np(listener, NULL, &deadline) == 0)
        state = LISTENING;
    return state == LISTENING && events;
}

char *xid_describe(const char *bus)
{
    void *gpu = NULL;
    if (!bus || !is_listening() || NVML(DeviceGetHandleByPciBusId_v2, bus, &gpu))
        return NULL;
    AUTO_FREE char *text = NULL;
    unsigned long long last = 0;
    struct event event = {0};
    for (unsigned i = 0, named = 0; i < MAX_EVENTS && !NVML(EventSetWait_v2, events, &event, i ? 0 : FIRST_EVENT_MS);
         i++) {
        if (event.gpu != gpu || event.xid == last || named++ >= MAX_NAMED)
            continue;
        AUTO_FREE char *before = text;
        text = before ? xasprintf("%s, %llu", before, event.xid) : xasprintf("Xid %llu", event.xid);
        last = event.xid;
    }
    return text ? xasprintf("%s on this GPU during the run", text) : NULL;
}
