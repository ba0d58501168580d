#include "preload/launch.h"

#include <stdatomic.h>

#include "preload/bounds.h"
#include "preload/capture.h"
#include "preload/channel.h"
#include "preload/errors.h"
#include "preload/findings.h"
#include "preload/journal.h"
#include "preload/order.h"
#include "preload/session.h"
#include "preload/stack_limit.h"
#include "preload/variables.h"
#include "preload/verdicts.h"
#include "preload/waits.h"

static uint64_t last_number, passed_filters;

/* Returns whether the user's filters leave the kernel out. */
static bool announce_unchecked(struct kernel *kernel, uint32_t stack)
{
    if (kernel->announced)
        return kernel->excluded;
    const struct rewritten *rewritten = &kernel->module->rewritten;
    const char *reason = !kernel->info && rewritten->cubin.bytes ? "it is not in the cubin that was rewritten" : NULL;
    struct gmc_request request = {.kind = GMC_REQUEST_UNCHECKED,
                                  .unchecked = {.module = rewritten->id,
                                                .kernel = kernel->info ? kernel->info->plan.function : UINT32_MAX,
                                                .name = kernel_name(kernel),
                                                .reason = journal_text(reason ?: rewritten->reason),
                                                .stack = stack}};
    struct gmc_reply reply;
    kernel->announced = true;
    kernel->excluded = channel_ask(&request, -1, &reply, NULL) && reply.excluded;
    return kernel->excluded;
}

static bool is_filtered(const struct kernel *kernel)
{
    if (kernel && kernel->excluded)
        return true;
    uint64_t position = passed_filters++;
    return position < settings.launch_skip ||
           (settings.launch_count && position - settings.launch_skip >= settings.launch_count);
}

static void learn_cluster_size(struct kernel *kernel, const void *handle, CUdevice device)
{
    if (kernel->cluster != CLUSTER_UNKNOWN)
        return;
    int width = 0;
    const CUfunction_attribute attribute = CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH;
    bool unknown = driver.cuFuncGetAttribute(&width, attribute, (CUfunction)handle) &&
                   driver.cuKernelGetAttribute(&width, attribute, (CUkernel)handle, device);
    kernel->cluster = width || (unknown && driver_sm(device) >= 90) ? CLUSTER_MAYBE : CLUSTER_NEVER;
}

static void observe_use(struct block *block, uint64_t address, void *argument)
{
    struct launch *launch = argument;
    if (launch->stream) {
        order_used(launch->call, block, address, launch->stream, block->history ? kernel_name(launch->kernel) : 0);
    } else if (block->capture && block->capture == capture_current()) {
        block->capture = 0;
        findings_send(launch->call, (struct gmc_host_finding){.kind = GMC_FINDING_USE_AFTER_ASYNC_FREE,
                                                              .detail = kernel_name(launch->kernel),
                                                              .address = address,
                                                              .block = block->record});
    }
}

static void fill_added(struct launch *launch, const struct launch_request *request, struct registry_stamp stamp,
                       uint64_t number)
{
    struct context *context = launch->context;
    const struct kernel *kernel = launch->kernel;
    const struct gmc_kernel_plan *plan = &kernel->info->plan;
    *launch->arguments.added = (struct gmc_launch){
        .state = context->state,
        .epoch = stamp.epoch,
        .salt = gmc_epoch_salt(stamp.epoch),
        .shared_start = plan->shared_start,
        .shared_size = plan->shared_static + request->shared_bytes,
        .shared_mask = request->cluster || kernel->cluster == CLUSTER_MAYBE ? 0xffffff : UINT32_MAX,
        .stack_size = stack_limit_for(context, plan),
        .index = context->index,
        .faults = (uintptr_t)context->log,
        .since = stamp.clock,
        .until = launch->stream ? stamp.clock : GMC_NEVER,
        .number = number,
        .module = kernel->module->rewritten.id,
        .kernel = plan->function,
        .stack = request->renewed ? request->renewed->stack : launch->call->stack,
        .flags = (launch->stream ? order_stream_tag(launch->stream) << GMC_LAUNCH_STREAM_SHIFT : GMC_LAUNCH_GRAPH) |
                 (launch->filtered ? GMC_LAUNCH_QUIET : 0) |
                 (session_wants(GMC_SETTING_STOP_ON_FAULT) ? GMC_LAUNCH_STOP_ON_FAULT : 0),
        .range_count = plan->pointer_count + plan->spare_ranges,
        .loose_pointers = launch->filtered || request->updatable
                              ? UINT32_MAX
                              : verdicts_crossing_pointers(context, kernel->module->rewritten.id, plan->function),
    };
    struct bounds_observer observer = {observe_use, launch};
    bounds_fill(&launch->arguments, kernel, variables_of(kernel->module, context), launch->filtered ? NULL : &observer);
    const struct gmc_range *ranges = (const struct gmc_range *)(launch->arguments.added + 1);
    for (uint32_t i = 0; !launch->stream && !request->renewed && i < launch->arguments.added->range_count; i++)
        registry_note_graph_use(ranges[i].start);
}

static struct launch_note note_of(const struct launch *launch, uint64_t number)
{
    struct launch_note note = {.number = number, .stack = launch->call->stack};
    struct kernel *kernel = launch->kernel;
    if (kernel && kernel->info) {
        note.module = kernel->module->rewritten.id;
        note.kernel = kernel->info->plan.function;
    } else if (kernel) {
        note.name = kernel_name(kernel);
    }
    return note;
}

static void account(struct launch *launch, const struct launch_request *request)
{
    HOLD(LOCK_STATE);
    struct context *context = launch->context;
    const struct kernel *kernel = launch->kernel;
    const struct gmc_launch *renewed = request->renewed;
    uint64_t number = renewed ? renewed->number : ++last_number;
    struct registry_stamp stamp = launch->stream ? registry_stamp_launch() : registry_stamp_node();
    launch->filtered = renewed ? renewed->flags & GMC_LAUNCH_QUIET : is_filtered(kernel);
    if (launch->extended)
        fill_added(launch, request, stamp, number);
    if (!launch->stream)
        return;
    waits_note_launch(context, launch->stream, stamp.clock, note_of(launch, number),
                      launch_coverage(kernel, launch->filtered) == COVERAGE_CHECKED);
    order_queued(launch->stream);
}

static const struct context *context_of_function(const void *function)
{
    HOLD(LOCK_STATE);
    return modules_context_of(function);
}

/* A graph node runs in its function's context, whichever is current. */
static struct context *context_for(const struct launch_request *request, const struct kernel *kernel)
{
    const struct context *own = kernel ? kernel->module->context : NULL;
    if (!own && !request->stream)
        own = context_of_function(request->function);
    if (own)
        return (struct context *)own;
    return request->context ? context_get(request->context) : context_of_stream(request->stream);
}

struct kernel *launch_kernel(const void *function, CUcontext handle)
{
    struct kernel *kernel = modules_identify(function);
    if (!kernel || !kernel->module->next)
        return kernel;
    const struct context *context = context_for(&(struct launch_request){function, .context = handle}, kernel);
    return context ? modules_kernel_for(kernel, context->sm) : kernel;
}

static CUresult why_no_context(void)
{
    size_t limit = 0;
    return driver.cuCtxGetLimit(&limit, CU_LIMIT_STACK_SIZE) ?: CUDA_ERROR_INVALID_CONTEXT;
}

CUresult launch_begin(struct launch *launch, struct call *call, const struct launch_request *request)
{
    struct kernel *kernel = modules_identify(request->function);
    struct context *context = context_for(request, kernel);
    if (context)
        kernel = modules_kernel_for(kernel, context->sm);
    launch->params = request->params;
    launch->extra = request->extra;
    launch->kernel = kernel;
    launch->extended = false;
    launch->call = call;
    launch->context = context;
    launch->stream = request->stream && !capture_includes(request->stream) ? request->stream : NULL;
    if (!context)
        return kernel_is_rewritten(kernel) ? why_no_context() : CUDA_SUCCESS;

    if (kernel_is_rewritten(kernel)) {
        call->explained = !context->state;
        if (!context->state)
            return CUDA_ERROR_OUT_OF_MEMORY;
        if (!arguments_init(&launch->arguments, kernel, request->params, request->extra))
            return CUDA_ERROR_INVALID_VALUE;
        launch->extended = true;
        launch->params = launch->arguments.params;
        launch->extra = launch->arguments.extra;
        variables_bind(kernel->module, context);
        learn_cluster_size(kernel, request->function, context->device);
        if (kernel->info->plan.stack_size == UINT32_MAX)
            stack_limit_reserve(context);
    }
    call_stack(call);
    account(launch, request);
    return CUDA_SUCCESS;
}

enum coverage launch_coverage(const struct kernel *kernel, bool filtered)
{
    if (filtered || (kernel && kernel->excluded))
        return COVERAGE_FILTERED;
    return kernel && kernel->info && !kernel->info->plan.unchecked ? COVERAGE_CHECKED : COVERAGE_UNCHECKED;
}

void launch_count(const uint64_t counts[COVERAGE_COUNT])
{
    if (counts[COVERAGE_CHECKED])
        JOURNAL_COUNT(checked_launches, counts[COVERAGE_CHECKED]);
    if (counts[COVERAGE_FILTERED])
        JOURNAL_COUNT(filtered_launches, counts[COVERAGE_FILTERED]);
    if (counts[COVERAGE_UNCHECKED])
        JOURNAL_COUNT(unchecked_launches, counts[COVERAGE_UNCHECKED]);
}

void launch_submitted(struct call *call, struct context *context, CUstream stream, CUresult result)
{
    static _Atomic uint64_t submitted;
    context->submitting--;
    if (result || !settings.synchronize_every || ++submitted % settings.synchronize_every)
        return;
    errors_note_sticky(context, call, waits_synchronize(context, stream));
    verdicts_update();
}

static enum coverage settle_coverage(const struct launch *launch)
{
    enum coverage coverage = launch_coverage(launch->kernel, launch->filtered);
    if (coverage != COVERAGE_UNCHECKED)
        return coverage;
    HOLD(LOCK_STATE);
    return announce_unchecked(launch->kernel ?: modules_nameless_kernel(), launch->call->stack) ? COVERAGE_FILTERED
                                                                                                : coverage;
}

CUresult launch_end(struct launch *launch, CUresult result)
{
    if (launch->extended)
        arguments_deinit(&launch->arguments);
    if (!launch->context)
        return result;
    uint64_t counts[COVERAGE_COUNT] = {0};
    if (!result)
        counts[settle_coverage(launch)] = 1;
    if (launch->stream) {
        launch_count(counts);
        launch_submitted(launch->call, launch->context, launch->stream, result);
    }
    return result;
}
