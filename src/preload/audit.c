#include "preload/audit.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "preload/call.h"
#include "preload/channel.h"
#include "preload/journal.h"
#include "preload/map.h"
#include "preload/session.h"

/* From cupti_callbacks.h, which not every toolkit installs. */
enum { DOMAIN_DRIVER_API = 1, DOMAIN_RESOURCE = 3, SITE_EXIT = 1, RESOURCE_MODULE_LOADED = 6 };

struct call_data {
    int site;
    const char *function;
    const void *params;
    const CUresult *result;
};

struct resource_data {
    void *context, *stream;
    const struct module_data {
        uint32_t id;
        size_t size;
        const void *cubin;
    } * module;
};

enum tally { MODULES, ALLOCATIONS, LAUNCH_CALLS, UNCOUNTED, NOT_WATCHED };

static _Atomic uint64_t tallies[NOT_WATCHED];
static struct map expected_cubins; /* by a hash */
static uint64_t expected_originals;
static atomic_bool watching, escaped;

static enum tally tally_of(const char *function)
{
    static const struct {
        const char *prefix;
        enum tally tally;
    } functions[] = {
        {"cuLaunchHostFunc", NOT_WATCHED},  {"cuMemMapArray", NOT_WATCHED},  {"cuLaunch", LAUNCH_CALLS},
        {"cuGraphLaunch", LAUNCH_CALLS},    {"cuMemAlloc", ALLOCATIONS},     {"cuMemHostAlloc", ALLOCATIONS},
        {"cuMemHostRegister", ALLOCATIONS}, {"cuMemMap", ALLOCATIONS},       {"cuIpcOpenMem", ALLOCATIONS},
        {"cuModuleLoad", UNCOUNTED},        {"cuLibraryLoad", UNCOUNTED},    {"cuMemFree", UNCOUNTED},
        {"cuMemUnmap", UNCOUNTED},          {"cuGraphAddKernel", UNCOUNTED}, {"cuGraphAddNode", UNCOUNTED},
    };
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        if (!strncmp(function, functions[i].prefix, strlen(functions[i].prefix)))
            return functions[i].tally;
    }
    return NOT_WATCHED;
}

static void witness_call(uint32_t id, const struct call_data *data)
{
    static struct map reported;
    enum tally tally = data->site == SITE_EXIT && !*data->result ? tally_of(data->function) : NOT_WATCHED;
    if (tally == NOT_WATCHED)
        return;
    tallies[tally]++;
    if (call_in_progress())
        return;
    CALL_SCOPE();
    HOLD(LOCK_STATE);
    escaped = true;
    if (!map_put(&reported, (void *)(uintptr_t)id, &reported))
        channel_failure("the audit found a call of %s that escaped the hooks", data->function);
}

/* The ELF header, which says where the sections end, and the first section names. */
static const void *key_of(const void *cubin, size_t size)
{
    return (void *)journal_hash(GMC_ENTRY_OBJECT, cubin, MIN(size, 256));
}

/* The driver may load a module long after it was given it, in any call, so modules are known by their bytes. Those of
 * an image that was not rewritten are not known, but each such image explains one cubin. */
static void witness_module(const struct module_data *module)
{
    CALL_SCOPE();
    HOLD(LOCK_JOURNAL); /* the driver also loads modules in calls that are made under LOCK_STATE */
    tallies[MODULES]++;
    if (map_put(&expected_cubins, key_of(module->cubin, module->size), &expected_cubins))
        return;
    if (expected_originals)
        expected_originals--;
    else if (!atomic_exchange(&escaped, true))
        channel_failure("the audit found a module of %zu bytes that escaped the hooks", module->size);
}

/* CUPTI calls this on the thread that called the driver. */
static void witness(void *user, int domain, uint32_t id, const void *data)
{
    (void)user;
    if (session_checking() && domain == DOMAIN_DRIVER_API)
        witness_call(id, data);
    else if (session_checking() && domain == DOMAIN_RESOURCE && id == RESOURCE_MODULE_LOADED)
        witness_module(((const struct resource_data *)data)->module);
}

void audit_expect_module(struct mapped cubin)
{
    if (!session_wants(GMC_SETTING_AUDIT))
        return;
    HOLD(LOCK_JOURNAL);
    if (cubin.bytes)
        map_put(&expected_cubins, key_of(cubin.bytes, cubin.size), &expected_cubins);
    else
        expected_originals++;
}

void audit_finish(void)
{
    if (watching && !escaped)
        channel_notice("nothing escaped the hooks; CUPTI counted modules: %" PRIu64 ", allocations: %" PRIu64
                       " (gmemcheck's own included), launches of kernels and graphs: %" PRIu64,
                       tallies[MODULES], tallies[ALLOCATIONS], tallies[LAUNCH_CALLS]);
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
    int status = subscribe(&subscriber, witness, NULL) ?: enable(1, subscriber, DOMAIN_DRIVER_API) ?: enable(1, subscriber, DOMAIN_RESOURCE);
    watching = !status;
    if (status)
        channel_failure("cannot audit: CUPTI refused with error %d; a profiler may be using it", status);
}
