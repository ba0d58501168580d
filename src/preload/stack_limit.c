#include "preload/stack_limit.h"

#include "base/memory.h"
#include "preload/call.h"
#include "preload/channel.h"
#include "preload/journal.h"

/* The driver raises the limit, for good, to fit each kernel that is launched. */
uint32_t stack_limit_for(struct context *context, const struct gmc_kernel_plan *plan)
{
    if (plan->stack_size != UINT32_MAX && plan->stack_size > context->stack_limit)
        context->stack_limit = ROUND_UP(plan->stack_size, 16);
    return context->stack_limit;
}

static size_t missing_limit(const struct context *context)
{
    HOLD(LOCK_STATE);
    size_t needed = context->stack_limit + GMC_STACK_RESERVE;
    return context->stack_granted < needed && !context->failure ? needed : 0;
}

void stack_limit_reserve(struct context *context)
{
    size_t needed = missing_limit(context), current = 0;
    if (!needed)
        return;
    DRIVER_SCOPE(context->handle);
    CUresult result = driver.cuCtxGetLimit(&current, CU_LIMIT_STACK_SIZE);
    if (!result && current < needed)
        result = driver.cuCtxSetLimit(CU_LIMIT_STACK_SIZE, needed);
    if (result)
        channel_failure("cannot raise the stack limit to %zu bytes for the checks: %s", needed,
                        driver_error_name(result));
    HOLD(LOCK_STATE);
    context->stack_granted = needed;
}

CUresult on_set_limit(struct call *call, CUlimit limit, size_t value)
{
    struct context *context = limit == CU_LIMIT_STACK_SIZE ? context_current() : NULL;
    CUresult result = FORWARD(cuCtxSetLimit)(limit, value);
    if (!result && limit == CU_LIMIT_MALLOC_HEAP_SIZE)
        driver.cuCtxGetLimit(&journal->counters.heap_size, limit);
    if (result || !context)
        return result;
    driver.cuCtxGetLimit(&value, limit);
    HOLD(LOCK_STATE);
    context->stack_limit = value;
    context->stack_granted = 0;
    return result;
}

CUresult on_get_limit(struct call *call, size_t *ret, CUlimit limit)
{
    struct context *context = limit == CU_LIMIT_STACK_SIZE ? context_current() : NULL;
    CUresult result = FORWARD(cuCtxGetLimit)(ret, limit);
    HOLD(LOCK_STATE);
    if (!result && context && context->state && *ret <= context->stack_limit + GMC_STACK_RESERVE + 16)
        *ret = context->stack_limit;
    return result;
}
