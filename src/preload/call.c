#include "preload/call.h"

#include <errno.h>

#include "preload/core_dump.h"
#include "preload/errors.h"
#include "preload/order.h"
#include "preload/quarantine.h"
#include "preload/session.h"
#include "preload/stacks.h"
#include "preload/stream_quarantine.h"
#include "preload/verdicts.h"

static _Thread_local unsigned depth;

int call_scope_begin(void)
{
    depth++;
    return errno;
}

void call_scope_end(const int *saved_errno)
{
    depth--;
    errno = *saved_errno;
}

bool call_in_progress(void)
{
    return depth;
}

bool call_begin(struct call *call)
{
    if (depth || session_state == SESSION_ASIDE)
        return false;
    call->saved_errno = call_scope_begin();
    if (!(call->traits & ALWAYS) && !session_start()) {
        call_scope_end(&call->saved_errno);
        return false;
    }
    if (call->traits & EMPTIES_POOLS)
        stream_quarantine_flush(NULL, NULL);
    return true;
}

bool call_should_retry(struct call *call, CUresult result)
{
    if (result != CUDA_ERROR_OUT_OF_MEMORY || !(call->traits & NEEDS_MEMORY) || call->frugal)
        return false;
    call->frugal = true;
    quarantine_drain();
    stream_quarantine_drain();
    return true;
}

CUresult call_end(struct call *call, CUresult result)
{
    if (!(call->traits & ALWAYS)) {
        if (call->traits & WAITS)
            result = core_dump_restore(result);
        if (!result && call->traits & ORDERS)
            order_settle();
        if (!result && call->traits & WAITS)
            verdicts_update();
        errors_note(call, result);
    }
    call_scope_end(&call->saved_errno);
    return result;
}

uint32_t call_stack(struct call *call)
{
    if (!call->stack)
        call->stack = stacks_capture();
    return call->stack;
}

CUstream call_stream(const struct call *call, CUstream stream)
{
    return stream ?: call->traits & PER_THREAD ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
}
