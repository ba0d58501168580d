#include "preload/errors.h"

#include "preload/channel.h"
#include "preload/core_dump.h"
#include "preload/findings.h"
#include "preload/journal.h"
#include "preload/map.h"
#include "preload/nvml.h"
#include "preload/session.h"
#include "preload/verdicts.h"

enum { ERROR_CONTAINED = 226, ERROR_TENSOR_MEMORY_LEAK = 721 }; /* older headers lack these */

static struct map reported; /* by stack and result */

static bool is_sticky(CUresult result)
{
    switch ((int)result) {
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE:
    case ERROR_CONTAINED:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case ERROR_TENSOR_MEMORY_LEAK:
    case CUDA_ERROR_EXTERNAL_DEVICE:
        return true;
    default:
        return false;
    }
}

/* The CUDA runtime tries a call first and makes its context only if the driver asks for one. Destructors that run
 * after it has shut down meet the other errors. */
static bool is_routine(CUresult result)
{
    return result == CUDA_ERROR_NOT_INITIALIZED || result == CUDA_ERROR_INVALID_CONTEXT ||
           result == CUDA_ERROR_CONTEXT_IS_DESTROYED || result == CUDA_ERROR_DEINITIALIZED;
}

/* A checked launch that ends its context in one of these ways leaves a fault in the log. */
static bool checks_would_tell(CUresult result)
{
    return result == CUDA_ERROR_ILLEGAL_ADDRESS || result == CUDA_ERROR_MISALIGNED_ADDRESS ||
           result == CUDA_ERROR_ASSERT || result == CUDA_ERROR_LAUNCH_FAILED;
}

static bool mark_failed(struct context *context, CUresult result, struct gmc_host_finding *finding)
{
    HOLD(LOCK_STATE);
    if (context->failure || context->ended)
        return false;
    context->failure = result;
    verdicts_after_failure(context);
    const struct suspects *suspects =
        context->running_unchecked.count && checks_would_tell(result) ? &context->running_unchecked : &context->running;
    finding->log = context->id;
    finding->launch = suspects->last.number;
    finding->module = suspects->last.module;
    finding->kernel = suspects->last.kernel;
    finding->kernel_name = suspects->last.name;
    finding->launch_stack = suspects->last.stack;
    finding->size = suspects->count;
    finding->mixed = suspects->mixed;
    finding->idle_launch = context->idle_number;
    return true;
}

static void report_failure(const struct context *context, struct call *call, struct gmc_host_finding finding)
{
    char bus[32], state[GMC_TEXT_BYTES];
    if (!driver.cuDeviceGetPCIBusId(bus, sizeof bus, context->device)) {
        finding.bus = journal_text(bus);
        finding.detail = nvml_describe(bus, state, sizeof state) ? journal_text(state) : 0;
    }
    findings_send_with(call, finding, core_dump_file());
    channel_flush();
    core_dump_discard();
}

bool errors_note_sticky(struct context *context, struct call *call, CUresult result)
{
    if (!is_sticky(result))
        return false;
    struct gmc_host_finding finding = findings_of_result(GMC_FINDING_GPU_FAILURE, result);
    if (context && mark_failed(context, result, &finding))
        report_failure(context, call, finding);
    return true;
}

/* A sticky error reaches every context of the process on that GPU, and threads that have none. */
static struct context *context_that_failed(void)
{
    CUcontext handle = NULL;
    driver.cuCtxGetCurrent(&handle);
    HOLD(LOCK_STATE);
    struct context *current = context_find(handle);
    if (current && (current->failure || current->oldest_launch != GMC_NEVER))
        return current;
    for (struct context *context = contexts; context; context = context->next) {
        if (context->failure || context->oldest_launch != GMC_NEVER)
            return context;
    }
    return current ?: contexts;
}

static void postpone(struct call *call, CUresult result)
{
    struct gmc_host_finding finding = findings_of_result(GMC_FINDING_API_ERROR, result);
    finding.api = findings_api(call->symbol);
    finding.stack = call_stack(call);
    HOLD(LOCK_STATE);
    if (!journal->has_postponed)
        journal->postponed = finding;
    __atomic_store_n(&journal->has_postponed, true, __ATOMIC_RELEASE);
}

static void note_progress(const struct call *call)
{
    if (__atomic_load_n(&journal->has_postponed, __ATOMIC_ACQUIRE) &&
        (journal->postponed.result == CUDA_ERROR_OUT_OF_MEMORY || call->traits & RUNS_CODE))
        __atomic_store_n(&journal->has_postponed, false, __ATOMIC_RELAXED);
}

static bool is_new(struct call *call, CUresult result)
{
    uintptr_t key = (uintptr_t)(call_stack(call) ?: findings_api(call->symbol)) << 16 | result;
    HOLD(LOCK_STATE);
    return !map_put(&reported, (void *)key, &reported);
}

/* A failed load matters only if the program then does nothing on the GPU: libraries try images for other GPUs. */
static bool may_recover(const struct call *call, CUresult result)
{
    if (call->traits & LOADS_CODE)
        return result != CUDA_ERROR_NOT_FOUND && !journal->counters.checked_launches;
    return result == CUDA_ERROR_OUT_OF_MEMORY && call->traits & REPORTED && !(call->traits & RUNS_CODE);
}

void errors_note(struct call *call, CUresult result)
{
    if (!result && call->traits & PROGRESSES)
        note_progress(call);
    if (!result || result == CUDA_ERROR_NOT_READY)
        return;
    bool sticky = is_sticky(result) && errors_note_sticky(context_that_failed(), call, result);
    if (call->explained || settings.api_errors == GMC_API_ERRORS_NONE)
        return;
    if (settings.api_errors == GMC_API_ERRORS_REAL) {
        if (sticky || is_routine(result))
            return;
        if (may_recover(call, result)) {
            postpone(call, result);
            return;
        }
        if (!(call->traits & REPORTED))
            return;
    }
    if (is_new(call, result))
        findings_send(call, findings_of_result(GMC_FINDING_API_ERROR, result));
}
