#include <string.h>

#include "cli/describe.h"
#include "cli/stacks.h"

static const enum finding_kind FINDING_KINDS[] = {
    [GMC_FINDING_API_ERROR] = FINDING_API_ERROR,
    [GMC_FINDING_COPY_OUT_OF_BOUNDS] = FINDING_OUT_OF_BOUNDS,
    [GMC_FINDING_COPY_AFTER_FREE] = FINDING_USE_AFTER_FREE,
    [GMC_FINDING_INVALID_FREE] = FINDING_INVALID_FREE,
    [GMC_FINDING_DOUBLE_FREE] = FINDING_DOUBLE_FREE,
    [GMC_FINDING_WRONG_FREE] = FINDING_MISMATCHED_FREE,
    [GMC_FINDING_USE_BEFORE_ALLOC] = FINDING_USE_BEFORE_ALLOC,
    [GMC_FINDING_USE_AFTER_ASYNC_FREE] = FINDING_USE_AFTER_FREE,
    [GMC_FINDING_LEAK] = FINDING_LEAK,
    [GMC_FINDING_MODULE_LEAK] = FINDING_LEAK,
    [GMC_FINDING_GPU_FAILURE] = FINDING_GPU_FAILURE,
};

/* A <<<>>> launch goes through a stub that nvcc names after the kernel. Knowing the kernel also lets the report pass
 * over its host function, and blame the line that launched it. */
static void name_launched_kernel(const struct process *process, struct pool *pool, struct finding *finding)
{
    static const char STUB[] = "__device_stub_";
    for (size_t i = 0; i < finding->host.count && !finding->kernel; i++) {
        const char *function = finding->host.frames[i].function;
        const char *stub = function ? strstr(function, STUB) : NULL;
        const char *symbol = stub ? stub + strlen(STUB) : "";
        if (strncmp(symbol, "_Z", 2) != 0)
            continue;
        finding->kernel_symbol = pool_keep(pool, xasprintf("%.*s", (int)strcspn(symbol, "("), symbol));
        finding->kernel = process_demangle(process, finding->kernel_symbol, pool);
    }
}

static void explain(struct process *process, const struct gmc_host_finding *record, struct pool *pool,
                    struct finding *finding)
{
    const char *detail = finding->detail;
    switch (record->kind) {
    case GMC_FINDING_API_ERROR:
        name_launched_kernel(process, pool, finding);
        break;
    case GMC_FINDING_WRONG_FREE:
        finding->detail = NULL; /* the report names the right function itself */
        break;
    case GMC_FINDING_USE_BEFORE_ALLOC:
    case GMC_FINDING_USE_AFTER_ASYNC_FREE:
        finding->kernel_symbol = detail;
        finding->kernel = process_demangle(process, detail, pool);
        finding->detail = record->kind == GMC_FINDING_USE_BEFORE_ALLOC
                              ? "Nothing orders this stream after the stream-ordered allocation"
                              : "Nothing orders this stream before the stream-ordered free";
        break;
    case GMC_FINDING_MODULE_LEAK:
        finding->block.allocated = finding->host;
        finding->host = (struct finding_stack){0};
        finding->detail = "It is a module that was never unloaded";
        break;
    default:
        break;
    }
}

bool describe_host_finding(struct process *process, const struct gmc_host_finding *record, struct pool *pool,
                           struct finding *ret)
{
    if (record->kind >= COUNT_OF(FINDING_KINDS) || record->access > GMC_ACCESS_ATOMIC)
        return false;
    *ret = (struct finding){
        .kind = FINDING_KINDS[record->kind],
        .process = (uint32_t)process->pid,
        .launch = record->launch,
        .host = stacks_host(process, record->stack),
        .api = {.call = process_text(process, record->api, pool),
                .error = process_text(process, record->result_name, pool),
                .message = process_text(process, record->result_description, pool),
                .code = record->result},
        .block = describe_block(process, &record->block, pool),
        .detail = process_text(process, record->detail, pool),
    };
    if (record->kind != GMC_FINDING_GPU_FAILURE)
        ret->access =
            (struct finding_access){.direction = record->access, .address = record->address, .size = record->size};
    describe_kernel(process, record->module, record->kernel, pool, ret);
    explain(process, record, pool, ret);
    return true;
}
