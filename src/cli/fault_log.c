#include "cli/fault_log.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "cli/clock.h"
#include "cli/describe.h"
#include "cli/procfs.h"
#include "cli/self_test/trial.h"

/* A fault waits for its count to stand still, though not for long: its kernel may never end. */
enum { STILL_MS = 100, LONGEST_WAIT_MS = 1000 };

struct watch {
    enum { WATCH_UNSEEN, WATCH_WAITING, WATCH_REPORTED, WATCH_DROPPED } state;
    enum { VERDICT_NONE, VERDICT_VALID, VERDICT_INVALID } verdict;
    uint64_t seen_at, changed_at;
    uint64_t count; /* while waiting, that of the first launch; once reported, the total that the report knows */
    size_t group;
    uint64_t address; /* from an invalid verdict, as are the next two */
    struct gmc_block nearest;
    bool host_memory;
};

struct fault_log {
    struct process *process;
    uint32_t id;
    const struct gmc_fault_log *shared;
    bool explains_failure;
    struct watch watches[GMC_MAX_FAULTS];
};

#define LOAD(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)

struct error *fault_log_open(struct process *process, uint32_t id, int fd)
{
    /* Unless it is sealed, the program could shrink the file and kill us with SIGBUS. */
    (void)fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK);
    int seals = fcntl(fd, F_GET_SEALS);
    struct stat info;
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &info) != 0 ||
        (size_t)info.st_size < sizeof(struct gmc_fault_log))
        return error_create("a fault log is not a sealed memory file of the right size");
    if (fault_log_find(process, id))
        return error_create("two fault logs have the same number");
    const void *shared = mmap(NULL, sizeof(struct gmc_fault_log), PROT_READ, MAP_SHARED, fd, 0);
    if (shared == MAP_FAILED)
        return error_create("cannot map a fault log: %m");
    struct fault_log *log = xcalloc(1, sizeof *log);
    log->process = process;
    log->id = id;
    log->shared = shared;
    ARRAY_PUSH(process->logs, log);
    return NULL;
}

struct fault_log *fault_log_find(const struct process *process, uint32_t id)
{
    ARRAY_EACH (log, process->logs)
        if ((*log)->id == id)
            return *log;
    return NULL;
}

void fault_log_close(struct fault_log *log)
{
    struct process *process = log->process;
    fault_log_scan(log, FAULTS_FINAL);
    ARRAY_EACH (slot, process->logs)
        if (*slot == log)
            *slot = process->logs.items[--process->logs.count];
    (void)munmap((void *)log->shared, sizeof *log->shared);
    free(log);
}

static bool is_sound(const struct gmc_fault *fault)
{
    return fault->kind != GMC_FAULT_NONE && fault->kind < GMC_FAULT_KINDS && fault->space <= GMC_SPACE_GENERIC &&
           fault->access <= GMC_ACCESS_ATOMIC && fault->stack_words <= GMC_FAULT_STACK_WORDS;
}

static bool is_fatal(const struct gmc_fault *fault)
{
    return fault->launch_flags & GMC_LAUNCH_STOP_ON_FAULT || fault->kind == GMC_FAULT_TRAP ||
           fault->kind == GMC_FAULT_ASSERT || fault->kind == GMC_FAULT_STACK_OVERFLOW ||
           fault->kind == GMC_FAULT_UNKNOWN_ADDRESS;
}

static bool concerns_heap(const struct gmc_fault *fault)
{
    return fault->block.kind == GMC_BLOCK_HEAP || fault->kind == GMC_FAULT_INVALID_FREE ||
           fault->kind == GMC_FAULT_DOUBLE_FREE;
}

/* A block further away than any 32-bit index reaches has nothing to do with the access. */
static bool is_near(const struct gmc_block *block, uint64_t address)
{
    const uint64_t reach = (uint64_t)sizeof(double) << 32;
    return block->kind != GMC_BLOCK_NONE && address + reach - block->start < block->size + 2 * reach;
}

static void apply_verdict(const struct watch *watch, struct gmc_fault *fault)
{
    if (fault->kind == GMC_FAULT_UNKNOWN_ADDRESS) {
        fault->kind = GMC_FAULT_OUT_OF_BOUNDS;
        fault->block = (struct gmc_block){0};
    }
    if (watch->verdict != VERDICT_INVALID)
        return;
    const struct gmc_block *nearest = &watch->nearest;
    fault->address = watch->address;
    if (!watch->host_memory && is_near(nearest, watch->address))
        fault->block = *nearest;
    if (fault->kind == GMC_FAULT_OUT_OF_BOUNDS && nearest->died <= fault->clock &&
        fault->address - nearest->start < nearest->size)
        fault->kind = GMC_FAULT_USE_AFTER_FREE;
}

static void report_fault(struct fault_log *log, struct watch *watch, const struct gmc_fault *shared)
{
    struct process *process = log->process;
    struct session *session = process->session;
    struct gmc_fault fault = *shared;
    watch->state = WATCH_DROPPED;
    if (!is_sound(&fault)) {
        session_fail(session, error_create("process %d overwrote its record of a fault", process->pid));
        return;
    }
    log->explains_failure |= is_fatal(&fault);
    process->has_faulted |= fault.kind != GMC_FAULT_CROSS_ALLOCATION;
    if (concerns_heap(&fault) && !session->options->check_device_heap)
        return;

    bool unjudged = fault.kind == GMC_FAULT_UNKNOWN_ADDRESS && watch->verdict == VERDICT_NONE;
    apply_verdict(watch, &fault);
    AUTO_POOL struct pool pool = {0};
    struct finding finding = describe_fault(process, &fault, &pool);
    finding.access.host_memory = watch->host_memory;
    if (unjudged)
        finding.detail =
            "The address is in no known allocation, and the process ended before the driver could be asked";
    if (session->trial) {
        trial_add_finding(session->trial, &finding);
        return;
    }
    watch->state = WATCH_REPORTED;
    watch->group = report_add(session->report, &finding);
    watch->count = MAX(finding.counts.total, 1);
}

static void report_repeats(struct fault_log *log, struct watch *watch, const struct gmc_fault *shared)
{
    uint64_t total = LOAD(shared->total);
    if (total <= watch->count)
        return;
    report_add_repeats(log->process->session->report, watch->group, total - watch->count, LOAD(shared->last_launch));
    watch->count = total;
}

static bool is_due(const struct watch *watch, const struct gmc_fault *shared, enum fault_urgency urgency, uint64_t now)
{
    if (LOAD(shared->kind) == GMC_FAULT_UNKNOWN_ADDRESS && watch->verdict != VERDICT_INVALID)
        return watch->verdict == VERDICT_NONE && urgency == FAULTS_FINAL;
    if (urgency != FAULTS_RUNNING || now - watch->seen_at >= LONGEST_WAIT_MS)
        return true;
    bool awaits_nearest = LOAD(shared->block.kind) == GMC_BLOCK_POOL && watch->verdict == VERDICT_NONE;
    return !awaits_nearest && now - watch->changed_at >= STILL_MS;
}

static void scan_record(struct fault_log *log, size_t index, enum fault_urgency urgency, uint64_t now)
{
    const struct gmc_fault *shared = &log->shared->faults[index];
    struct watch *watch = &log->watches[index];
    if (watch->state == WATCH_REPORTED)
        report_repeats(log, watch, shared);
    log->explains_failure |= (LOAD(shared->flags) & GMC_FAULT_ENDED_KERNEL) != 0; /* perhaps long after its report */
    if (watch->state == WATCH_UNSEEN) {
        watch->state = WATCH_WAITING;
        watch->seen_at = watch->changed_at = now;
    }
    if (watch->state != WATCH_WAITING)
        return;
    uint64_t count = LOAD(shared->count);
    if (count != watch->count)
        watch->changed_at = now;
    watch->count = count;
    if (is_due(watch, shared, urgency, now))
        report_fault(log, watch, shared);
}

/* It is reported only as the cause of a hardware exception. */
static bool is_quiet(const struct gmc_fault *shared)
{
    uint8_t kind = LOAD(shared->kind);
    return LOAD(shared->launch_flags) & GMC_LAUNCH_QUIET || kind == GMC_FAULT_INVALID_CALL ||
           kind == GMC_FAULT_NOT_IN_MASK;
}

void fault_log_scan(struct fault_log *log, enum fault_urgency urgency)
{
    uint64_t now = clock_ms();
    for (size_t i = 0; i < GMC_MAX_FAULTS; i++)
        if (LOAD(log->shared->faults[i].ready) && !is_quiet(&log->shared->faults[i]))
            scan_record(log, i, urgency, now);
    if (LOAD(log->shared->heap_overflowed) && log->process->session->options->check_device_heap)
        session_fail(log->process->session,
                     error_create("kernels hold more blocks from malloc than can be tracked, so the device heap was "
                                  "not checked; --check-device-heap no accepts that"));
    if (LOAD(log->shared->lost))
        session_fail(
            log->process->session,
            error_create("a context faulted in more than %d places, and the rest were not recorded", GMC_MAX_FAULTS));
}

bool fault_log_judge(struct fault_log *log, uint32_t index, bool valid, uint64_t address,
                     const struct gmc_block *nearest)
{
    if (index >= GMC_MAX_FAULTS)
        return false;
    struct watch *watch = &log->watches[index];
    if (watch->verdict == VERDICT_INVALID)
        return true;
    watch->verdict = valid ? VERDICT_VALID : VERDICT_INVALID;
    if (!valid) {
        watch->address = address;
        watch->nearest = *nearest;
        watch->host_memory = LOAD(log->shared->faults[index].kind) == GMC_FAULT_UNKNOWN_ADDRESS &&
                             procfs_is_host_memory(log->process->pid, address);
    }
    return true;
}

bool fault_log_explains_failure(const struct fault_log *log)
{
    return log->explains_failure;
}

/* Whether a fault that is not suppressed gives this error code. A wild call can end in any. */
static bool causes(const struct gmc_fault *fault, const struct watch *watch, uint32_t result)
{
    static const uint32_t RESULTS[GMC_FAULT_KINDS] = {
        [GMC_FAULT_OUT_OF_BOUNDS] = 700, [GMC_FAULT_STACK_OVERFLOW] = 700, [GMC_FAULT_UNKNOWN_ADDRESS] = 700,
        [GMC_FAULT_ASSERT] = 710,        [GMC_FAULT_MISALIGNED] = 716,     [GMC_FAULT_TRAP] = 719,
        [GMC_FAULT_NOT_IN_MASK] = 715,
    };
    return result && is_sound(fault) && watch->verdict != VERDICT_VALID &&
           (RESULTS[fault->kind] == result || fault->kind == GMC_FAULT_INVALID_CALL);
}

/* Nothing runs after the fatal one, so it is the newest that fits. */
bool fault_log_quiet_cause(const struct fault_log *log, uint32_t result, uint64_t idle_launch, struct gmc_fault *ret)
{
    for (size_t i = GMC_MAX_FAULTS; i-- > 0;) {
        const struct gmc_fault *shared = &log->shared->faults[i];
        if (!LOAD(shared->ready) || !is_quiet(shared))
            continue;
        *ret = *shared;
        ret->launch = MAX(ret->launch, ret->last_launch);
        if (causes(ret, &log->watches[i], result) &&
            (ret->launch > idle_launch || ret->launch_flags & GMC_LAUNCH_GRAPH))
            return true;
    }
    return false;
}
