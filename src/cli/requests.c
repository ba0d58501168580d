#include "cli/requests.h"

#include <inttypes.h>

#include "cli/describe.h"
#include "cli/descriptor.h"
#include "cli/fault_log.h"
#include "cli/ranks.h"
#include "cli/rewrite.h"
#include "cli/self_test/first_run.h"
#include "cli/stacks.h"
#include "cli/xid.h"

struct gmc_settings requests_settings(const struct options *options)
{
    uint32_t flags = GMC_SETTING_CHECK | GMC_SETTING_HOST_STACKS;
    flags |= options->leak_check == LEAK_CHECK_FULL ? GMC_SETTING_LEAK_CHECK : 0;
    flags |= options->destroy_on_device_error == DESTROY_CONTEXT ? GMC_SETTING_STOP_ON_FAULT : 0;
    flags |= options->cross_allocation == REPORT_CROSS_ERROR ? GMC_SETTING_EVERY_CROSSING : 0;
    flags |= options->audit ? GMC_SETTING_AUDIT : 0;
    flags |= options->locate_exceptions ? GMC_SETTING_CORE_DUMPS : 0;
    flags |= options->nvtx ? GMC_SETTING_NVTX : 0;
    flags |= options->stream_races & STREAM_RACES_BEFORE_ALLOC ? GMC_SETTING_USE_BEFORE_ALLOC : 0;
    flags |= options->stream_races & STREAM_RACES_AFTER_FREE ? GMC_SETTING_USE_AFTER_FREE : 0;
    flags |= options->detect_missing_module_unload ? GMC_SETTING_MODULE_LEAKS : 0;
    static const enum gmc_api_errors API_ERRORS[] = {GMC_API_ERRORS_NONE, GMC_API_ERRORS_REAL, GMC_API_ERRORS_REAL,
                                                     GMC_API_ERRORS_ALL};
    return (struct gmc_settings){
        .flags = flags,
        .api_errors = API_ERRORS[options->report_api_errors],
        .padding = options->padding == OPTION_UNSET ? GMC_AUTOMATIC : options->padding,
        .quarantine = options->quarantine == OPTION_UNSET ? GMC_AUTOMATIC : options->quarantine,
        .launch_skip = options->launch_skip,
        .launch_count = options->launch_count,
        .synchronize_every = options->blocking_launches ? 1 : options->synchronization_limit,
    };
}

static struct error *hello(struct process *process, struct channel_message *message, struct gmc_reply *reply)
{
    struct session *session = process->session;
    struct gmc_request *request = &message->request;
    if (request->hello.version != GMC_PROTOCOL_VERSION)
        return error_create("its library is from another version of gmemcheck");
    request->hello.program[sizeof request->hello.program - 1] = '\0';
    reply->kind = request->kind;
    if (!session_targets(session, process->pid)) {
        session->passed_over++;
        return NULL;
    }
    process->is_target = true;
    process->journal.fd = descriptor_take(&message->fd);
    reply->settings = requests_settings(session->options);
    if (session->trial)
        reply->settings.flags &= ~(uint32_t)GMC_SETTING_HOST_STACKS;
    session->ending.processes++;
    report_note(session->report, REPORT_INFO, "checking process %d (%s)", process->pid, request->hello.program);
    session_miss(session, ranks_check(process->pid));
    return NULL;
}

static void name_unchecked(struct process *process, const struct gmc_request *request, struct gmc_reply *reply)
{
    AUTO_POOL struct pool pool = {0};
    const struct module *module = process_module(process, request->unchecked.module);
    const struct gmc_kernel_info *kernel = module ? module_info_kernel(&module->info, request->unchecked.kernel) : NULL;
    const char *symbol =
        kernel ? module_info_name(&module->info, kernel) : process_text(process, request->unchecked.name, &pool);
    reply->kind = request->kind;
    reply->excluded = symbol && filters_exclude_kernel(process->session->filters, symbol);
    if (reply->excluded)
        return;
    process->named_unchecked = true;
    if (module && !instrument_supports(module->sm)) {
        session_miss(process->session, rewrite_check_gpu(module->sm)); /* once, rather than for each kernel */
        return;
    }

    const char *reason = process_text(process, request->unchecked.reason, &pool);
    if (!reason && module)
        reason = module_unchecked_reason(module, request->unchecked.kernel);
    const struct report_unchecked unchecked = {
        .kernel = process_demangle(process, symbol, &pool),
        .module = process_text(process, process_module_origin(process, request->unchecked.module), &pool),
        .reason = reason ? reason : "its code was loaded in a way that gmemcheck does not see",
        .accesses = kernel ? kernel->plan.unchecked : 0,
        .launches = 1,
    };
    report_add_unchecked(process->session->report, &unchecked);
}

static void scan_logs(struct process *process)
{
    ARRAY_EACH (log, process->logs)
        fault_log_scan(*log, FAULTS_IDLE);
}

/* When a fault has ended the context, the error that the program then gets is only its echo. */
static bool is_echo(struct process *process, const struct gmc_host_finding *record)
{
    struct fault_log *log = record->kind == GMC_FINDING_GPU_FAILURE ? fault_log_find(process, record->log) : NULL;
    if (log)
        fault_log_scan(log, FAULTS_FINAL);
    return log && fault_log_explains_failure(log);
}

static struct error *add_finding(struct process *process, const struct gmc_host_finding *record, int fd)
{
    AUTO_POOL struct pool pool = {0};
    struct finding finding;
    if (is_echo(process, record))
        return NULL;
    if (!describe_host_finding(process, record, &pool, &finding))
        return error_create("it sent a finding of unknown kind %" PRIu32, record->kind);
    if (record->kind == GMC_FINDING_GPU_FAILURE)
        describe_failure(process, record, fd, &pool, &finding);
    (void)report_add(process->session->report, &finding);
    return NULL;
}

static struct error *judge(struct process *process, const struct gmc_request *request)
{
    struct fault_log *log = fault_log_find(process, request->verdict.log);
    if (!log || !fault_log_judge(log, request->verdict.fault, request->verdict.valid, request->verdict.address,
                                 &request->verdict.nearest))
        return error_create("it judged a fault that does not exist");
    return NULL;
}

static struct error *end_log(struct process *process, uint32_t id)
{
    struct fault_log *log = fault_log_find(process, id);
    if (!log)
        return error_create("it ended a fault log that does not exist");
    fault_log_close(log);
    return NULL;
}

struct error *requests_handle(struct process *process, struct channel_message *message, struct gmc_reply *reply)
{
    struct gmc_request *request = &message->request;
    if (!process->is_target)
        return request->kind == GMC_REQUEST_HELLO ? hello(process, message, reply)
                                                  : error_create("it did not say hello");
    switch (request->kind) {
    case GMC_REQUEST_UNLOAD:
        process_drop_module(process, request->unload.module);
        return NULL;
    case GMC_REQUEST_LOG:
        xid_listen();
        session_miss(process->session, rewrite_check_gpu(request->log.sm));
        return fault_log_open(process, request->log.id, message->fd);
    case GMC_REQUEST_LOG_END:
        return end_log(process, request->log.id);
    case GMC_REQUEST_UNCHECKED:
        name_unchecked(process, request, reply);
        return NULL;
    case GMC_REQUEST_VERDICT:
        return judge(process, request);
    case GMC_REQUEST_FINDING:
        return add_finding(process, &request->finding, message->fd);
    case GMC_REQUEST_FLUSH:
        scan_logs(process);
        reply->kind = request->kind;
        return NULL;
    case GMC_REQUEST_GPU:
        request->gpu.name[sizeof request->gpu.name - 1] = '\0';
        first_run_ensure(process->session, process->pid, &request->gpu);
        reply->kind = request->kind;
        return NULL;
    case GMC_REQUEST_NOTICE:
    case GMC_REQUEST_FAILURE:
        report_note(process->session->report, request->kind == GMC_REQUEST_NOTICE ? REPORT_NOTE : REPORT_FAILURE,
                    "%.*s", (int)sizeof request->text, request->text);
        return NULL;
    default:
        return error_create("it sent a request of unknown kind %" PRIu32, request->kind);
    }
}

static void add_counts(struct process *process, struct gmc_counters counters)
{
    struct report_ending *ending = &process->session->ending;
    ending->launches += counters.checked_launches + counters.filtered_launches + counters.unchecked_launches;
    ending->filtered_launches += counters.filtered_launches;
    ending->unchecked_launches += counters.unchecked_launches;
    if (counters.unchecked_launches && !process->named_unchecked) {
        const struct report_unchecked unnamed = {.reason = "its process had lost its connection to gmemcheck",
                                                 .launches = counters.unchecked_launches};
        report_add_unchecked(process->session->report, &unnamed);
    }
}

void requests_end(struct process *process)
{
    while (process->logs.count)
        fault_log_close(process->logs.items[0]);
    struct session *session = process->session;
    const struct gmc_journal last = journal_header(&process->journal);
    if (last.has_postponed)
        session_fail(session, error_context(add_finding(process, &last.postponed, -1), "process %d", process->pid));
    if (session->options->leak_check == LEAK_CHECK_FULL && last.counters.allocations && !last.leaks_reported)
        report_note(session->report, REPORT_WARNING,
                    "a process was killed or called exec, so it was not checked for leaks");
    free(process->logs.items);
    add_counts(process, last.counters);
    process_drop_all_modules(process);
    stacks_forget(process);
    journal_deinit(&process->journal);
}
