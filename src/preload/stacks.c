#include "preload/stacks.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "preload/driver.h"
#include "preload/journal.h"
#include "preload/locks.h"
#include "preload/python.h"
#include "preload/session.h"

/* Each frame costs a cache miss. Under Python the outer ones are the interpreter's, which reports leave out. */
enum { MAX_ADDRESSES = 64, ADDRESSES_UNDER_PYTHON = 40, FEW_ADDRESSES = 16, MAX_PYTHON_FRAMES = 32 };
enum { RECENT_STACKS = 1 << 13, ID_BITS = 27 };
_Static_assert(GMC_JOURNAL_BYTES / 8 <= 1 << ID_BITS, "an id must fit");

struct trace {
    void *addresses[MAX_ADDRESSES];
    struct python_position python[MAX_PYTHON_FRAMES];
    size_t address_count, python_count;
};

struct extent {
    uint64_t start, end;
};

/* The linker defines this at the start of the library's own image. */
extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));

static struct extent own_extent;
static int (*unwind)(void **addresses, int limit) = backtrace;

static struct extent extent_of(uint64_t bias, const ElfW(Phdr) * segments, size_t count)
{
    struct extent extent = {UINT64_MAX, 0};
    for (const ElfW(Phdr) *segment = segments; segment < segments + count; segment++) {
        if (segment->p_type != PT_LOAD)
            continue;
        extent.start = MIN(extent.start, bias + segment->p_vaddr);
        extent.end = MAX(extent.end, bias + segment->p_vaddr + segment->p_memsz);
    }
    return extent;
}

static bool extent_holds(struct extent extent, const void *address)
{
    return (uintptr_t)address >= extent.start && (uintptr_t)address < extent.end;
}

/* libunwind is ten times faster than the C library. Loaded locally, it cannot replace the program's own unwinder. */
void stacks_init(void)
{
    void *library = dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
    void *entry = library ? driver_dlsym()(library, "unw_backtrace") : NULL;
    if (entry)
        unwind = entry;
    uintptr_t base = (uintptr_t)&__ehdr_start;
    own_extent = extent_of(base, (void *)(base + __ehdr_start.e_phoff), __ehdr_start.e_phnum);
    python_init();
    (void)dlerror();
}

static int record_object(struct dl_phdr_info *info, size_t size, void *argument)
{
    (void)size;
    const struct trace *trace = argument;
    struct extent extent = extent_of(info->dlpi_addr, info->dlpi_phdr, info->dlpi_phnum);
    bool used = false;
    for (size_t i = 0; i < trace->address_count && !used; i++)
        used = extent_holds(extent, trace->addresses[i]);
    if (!used)
        return 0;

    HOLD(LOCK_JOURNAL);
    struct gmc_object_entry object = {{.kind = GMC_ENTRY_OBJECT}, extent.start, extent.end, info->dlpi_addr};
    uint64_t hash = journal_hash(GMC_ENTRY_OBJECT, info->dlpi_name, strlen(info->dlpi_name)) ^ object.start;
    if (journal_recall(hash))
        return 0;
    AUTO_FREE char *resolved = realpath(*info->dlpi_name ? info->dlpi_name : "/proc/self/exe", NULL);
    const char *path = resolved ?: info->dlpi_name;
    journal_remember(hash, journal_append(&object, sizeof object, path, strlen(path) + 1));
    return 0;
}

static uint32_t record_stack(const struct trace *trace)
{
    struct gmc_stack_entry head = {.entry.kind = GMC_ENTRY_STACK, .python_count = trace->python_count};
    uint64_t tail[MAX_ADDRESSES + 2 * MAX_PYTHON_FRAMES];
    for (size_t i = 0; i < trace->address_count; i++) {
        if (!extent_holds(own_extent, trace->addresses[i]))
            tail[head.address_count++] = (uintptr_t)trace->addresses[i];
    }
    char *end = (char *)&tail[head.address_count];
    for (size_t i = 0; i < trace->python_count; i++) {
        struct gmc_python_frame frame = python_describe(&trace->python[i]);
        end = mempcpy(end, &frame, sizeof frame);
    }
    return journal_append(&head, sizeof head, tail, end - (char *)tail);
}

static uint32_t recall(uint64_t hash)
{
    HOLD(LOCK_JOURNAL);
    return journal_recall(hash);
}

static uint32_t intern(struct trace *trace, uint64_t hash)
{
    uint32_t known = recall(hash);
    if (known)
        return known;
    dl_iterate_phdr(record_object, trace);
    HOLD(LOCK_JOURNAL);
    return journal_recall(hash) ?: journal_remember(hash, record_stack(trace));
}

static uint32_t capture(int limit_under_python)
{
    static _Atomic uint64_t recent[RECENT_STACKS]; /* the high bits of a hash, above an id */
    if (!session_wants(GMC_SETTING_HOST_STACKS))
        return 0;
    struct trace trace;
    trace.python_count = python_walk(trace.python, MAX_PYTHON_FRAMES);
    trace.address_count = unwind(trace.addresses, trace.python_count ? limit_under_python : MAX_ADDRESSES);
    uint64_t hash = journal_hash(GMC_ENTRY_STACK, trace.addresses, trace.address_count * sizeof *trace.addresses) ^
                    journal_hash(GMC_ENTRY_STACK, trace.python, trace.python_count * sizeof *trace.python);
    uint64_t entry = recent[hash % RECENT_STACKS];
    if (entry >> ID_BITS != hash >> ID_BITS)
        recent[hash % RECENT_STACKS] = entry = hash >> ID_BITS << ID_BITS | intern(&trace, hash);
    return entry % (1 << ID_BITS);
}

uint32_t stacks_capture(void)
{
    return capture(ADDRESSES_UNDER_PYTHON);
}

uint32_t stacks_capture_briefly(void)
{
    return capture(FEW_ADDRESSES);
}
