#include <inttypes.h>
#include <string.h>

#include "cli/describe.h"
#include "cli/exception.h"
#include "cli/fault_log.h"
#include "cli/stacks.h"
#include "cli/xid.h"

/* The driver's codes for an exception in a kernel. Their values are part of its ABI. */
static const struct exception {
    uint32_t result;
    bool checks_rule_out; /* code whose every access was checked and valid cannot have caused it */
    const char *words;
} EXCEPTIONS[] = {
    {700, true, "illegal address"},          {702, false, "the kernel ran past the display's time limit"},
    {714, false, "hardware stack error"},    {715, false, "illegal instruction"},
    {716, true, "misaligned address"},       {717, false, "invalid address space"},
    {718, false, "invalid program counter"}, {719, true, "unspecified launch failure"},
};
enum { RESULT_ASSERT = 710 };

static const struct exception *find_exception(uint32_t result)
{
    for (const struct exception *exception = EXCEPTIONS; exception < EXCEPTIONS + COUNT_OF(EXCEPTIONS); exception++)
        if (exception->result == result)
            return exception;
    return NULL;
}

/* Takes `line`, which may be NULL. */
static void add_detail(struct finding *finding, char *line, struct pool *pool)
{
    if (pool_keep(pool, line))
        finding->detail = finding->detail ? pool_keep(pool, xasprintf("%s; %s", finding->detail, line)) : line;
}

/* Not every wrong target of a call leaves a record. */
static bool may_call_wildly(const struct process *process, const struct gmc_host_finding *record)
{
    struct module *module = process_module(process, record->module);
    struct device_symbols *symbols = module ? module_symbols(module) : NULL;
    return symbols && device_symbols_calls_indirectly(symbols, record->kernel);
}

/* The GPU is blamed only when nothing that ran could have caused the failure. */
static void choose_kind(const struct process *process, const struct gmc_host_finding *record, bool located,
                        struct finding *finding)
{
    uint32_t result = record->result;
    const struct exception *exception = find_exception(result);
    struct gmc_counters counters = journal_header(&process->journal).counters;
    bool all_checked = !counters.unchecked_launches && !counters.filtered_launches;
    if (result == RESULT_ASSERT) {
        finding->kind = FINDING_ASSERT;
    } else if (located || !all_checked || process->has_faulted ||
               (exception && (!exception->checks_rule_out || may_call_wildly(process, record)))) {
        finding->kind = FINDING_EXCEPTION;
        finding->api.message = exception ? exception->words : finding->api.message;
    }
}

static void name_kernel(const struct process *process, const char *symbol, struct pool *pool, struct finding *finding)
{
    finding->kernel_symbol = symbol;
    finding->kernel = process_demangle(process, symbol, pool);
}

static void blame_thread(const struct gmc_fault *fault, struct finding *finding)
{
    finding->has_thread = true;
    memcpy(finding->thread, fault->thread, sizeof finding->thread);
    memcpy(finding->block_index, fault->block_index, sizeof finding->block_index);
}

static void blame_launch(struct process *process, const struct gmc_fault *fault, struct pool *pool,
                         struct finding *finding)
{
    describe_kernel(process, fault->module, fault->kernel, pool, finding);
    finding->launch = fault->launch;
    finding->graph = fault->launch_flags & GMC_LAUNCH_GRAPH;
    finding->host = stacks_host(process, fault->launch_stack);
    if (fault->function != UINT32_MAX)
        finding->device = stacks_device(process, process_module(process, fault->module), fault, pool);
}

static char *describe_quiet_fault(const struct gmc_fault *fault)
{
    switch (fault->kind) {
    case GMC_FAULT_TRAP:
    case GMC_FAULT_ASSERT:
    case GMC_FAULT_STACK_OVERFLOW:
        return NULL;
    case GMC_FAULT_INVALID_CALL:
        return xstrdup("This call went through a pointer that is null, or is not to a device function");
    case GMC_FAULT_NOT_IN_MASK:
        return xasprintf("This thread is not in the mask 0x%08" PRIx64 " that it gave to a warp function",
                         fault->address);
    default:
        return xasprintf("The access was to 0x%" PRIx64 ", in a launch that the filters left out", fault->address);
    }
}

/* Some things run although they may end the launch, and leave a record: all that a launch does if the filters left it
 * out, and control instructions. */
static bool blame_quiet_fault(struct process *process, const struct gmc_host_finding *record, struct pool *pool,
                              struct finding *finding)
{
    const struct fault_log *log = fault_log_find(process, record->log);
    struct gmc_fault fault;
    if (!log || !fault_log_quiet_cause(log, record->result, record->idle_launch, &fault))
        return false;
    blame_thread(&fault, finding);
    blame_launch(process, &fault, pool, finding);
    if (fault.kind == GMC_FAULT_TRAP)
        finding->kind = FINDING_TRAP;
    add_detail(finding, describe_quiet_fault(&fault), pool);
    return true;
}

static bool blame_dumped_thread(struct process *process, int dump_fd, struct pool *pool, struct finding *finding)
{
    struct gmc_fault fault;
    const char *kernel = NULL;
    if (dump_fd < 0 || !exception_locate(process, dump_fd, pool, &fault, &kernel))
        return false;
    blame_thread(&fault, finding);
    if (fault.module) {
        blame_launch(process, &fault, pool, finding);
    } else if (kernel && (!finding->kernel_symbol || strcmp(kernel, finding->kernel_symbol) != 0)) {
        name_kernel(process, kernel, pool, finding);
        finding->launch = 0;
        finding->host = (struct finding_stack){0};
    }
    return true;
}

static char *describe_doubt(const struct gmc_host_finding *record)
{
    return record->size < 2 ? NULL
                            : xasprintf("This is the last of %" PRIu64 " launches%s that may have been running, and "
                                        "--force-blocking-launches finds the one",
                                        record->size, record->mixed ? ", not all of this kernel," : " of this kernel");
}

void describe_failure(struct process *process, const struct gmc_host_finding *record, int dump_fd, struct pool *pool,
                      struct finding *finding)
{
    const char *health = TAKE(finding->detail);
    if (!finding->kernel)
        name_kernel(process, process_text(process, record->kernel_name, pool), pool, finding);
    if (record->launch_stack)
        finding->host = stacks_host(process, record->launch_stack);
    bool located =
        blame_dumped_thread(process, dump_fd, pool, finding) || blame_quiet_fault(process, record, pool, finding);
    if (finding->kind != FINDING_TRAP)
        choose_kind(process, record, located, finding);
    if (located || finding->kind == FINDING_ASSERT)
        return;
    add_detail(finding, describe_doubt(record), pool);
    add_detail(finding, xid_describe(process_text(process, record->bus, pool)), pool);
    add_detail(finding, health ? xstrdup(health) : NULL, pool);
}
