/* Stands in for libnvidia-ml.so.1: two GPUs, each of which has logged an Xid. */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

enum { TIMEOUT = 10, EVENT_XID = 8 };

struct event {
    uintptr_t gpu;
    unsigned long long type, xid;
};

static unsigned registered, delivered;
static atomic_bool starting;

__attribute__((destructor)) static void unload(void)
{
    if (starting)
        abort();
}

/* With NVML_DOUBLE_HANGS, it says through that named pipe that it has begun, and never ends. */
int nvmlInit_v2(void)
{
    const char *pipe = getenv("NVML_DOUBLE_HANGS");
    if (pipe) {
        starting = 1;
        close(open(pipe, O_WRONLY));
    }
    while (starting)
        pause();
    return 0;
}

int nvmlDeviceGetCount_v2(unsigned *ret)
{
    *ret = 2;
    return 0;
}

int nvmlEventSetCreate(void **ret)
{
    *ret = &registered;
    return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, uintptr_t *ret)
{
    *ret = index + 1;
    return 0;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *bus, uintptr_t *ret)
{
    return nvmlDeviceGetHandleByIndex_v2(bus[sizeof "0000:0" - 1] - '0', ret);
}

int nvmlDeviceRegisterEvents(uintptr_t gpu, unsigned long long types, unsigned *set)
{
    *set += gpu && types == EVENT_XID;
    return 0;
}

int nvmlEventSetWait_v2(const unsigned *set, struct event *ret, unsigned milliseconds)
{
    static const struct event events[] = {{2, EVENT_XID, 31}, {1, EVENT_XID, 79}};
    (void)milliseconds;
    if (delivered == *set)
        return TIMEOUT;
    *ret = events[delivered++];
    return 0;
}
