#include <sys/param.h>

#include "cli/describe.h"
#include "cli/stacks.h"

enum { NULL_PAGE_BYTES = 1 << 16, SHARED_ROUNDING = 16 };

static const enum finding_kind FINDING_KINDS[] = {
    [GMC_FAULT_OUT_OF_BOUNDS] = FINDING_OUT_OF_BOUNDS,
    [GMC_FAULT_MISALIGNED] = FINDING_MISALIGNED,
    [GMC_FAULT_USE_AFTER_FREE] = FINDING_USE_AFTER_FREE,
    [GMC_FAULT_USE_AFTER_SCOPE] = FINDING_USE_AFTER_SCOPE,
    [GMC_FAULT_STACK_OVERFLOW] = FINDING_STACK_OVERFLOW,
    [GMC_FAULT_TRAP] = FINDING_TRAP,
    [GMC_FAULT_ASSERT] = FINDING_ASSERT,
    [GMC_FAULT_INVALID_FREE] = FINDING_INVALID_FREE,
    [GMC_FAULT_DOUBLE_FREE] = FINDING_DOUBLE_FREE,
    [GMC_FAULT_CROSS_ALLOCATION] = FINDING_CROSS_ALLOCATION,
    [GMC_FAULT_INVALID_CALL] = FINDING_EXCEPTION,
    [GMC_FAULT_NOT_IN_MASK] = FINDING_EXCEPTION,
};

struct finding_block describe_block(struct process *process, const struct gmc_block *block, struct pool *pool)
{
    const char *name = process_text(process, block->name, pool);
    return (struct finding_block){
        .kind = block->kind <= GMC_BLOCK_HEAP ? block->kind : GMC_BLOCK_DEVICE,
        .start = block->start,
        .size = block->size,
        .name = block->kind == GMC_BLOCK_VARIABLE ? process_demangle(process, name, pool) : name,
        .allocated = stacks_host(process, block->alloc_stack),
        .freed = stacks_host(process, block->free_stack),
    };
}

void describe_kernel(const struct process *process, uint32_t module_id, uint32_t function, struct pool *pool,
                     struct finding *finding)
{
    const struct module *module = process_module(process, module_id);
    const struct gmc_kernel_info *kernel = module ? module_info_kernel(&module->info, function) : NULL;
    if (!kernel)
        return;
    finding->kernel_symbol = module_info_name(&module->info, kernel);
    finding->kernel = process_demangle(process, finding->kernel_symbol, pool);
}

/* Tracing is only a hint, so an argument is named only where the fault bears it out: the argument points into a live
 * block, or else the address is one that would explain why it does not. */
static uint32_t traced_argument(const struct module *module, const struct gmc_fault *fault)
{
    const struct gmc_kernel_info *kernel = module ? module_info_kernel(&module->info, fault->kernel) : NULL;
    bool borne_out = fault->origin.size || fault->kind == GMC_FAULT_USE_AFTER_FREE || fault->address < NULL_PAGE_BYTES;
    if (!kernel || fault->space != GMC_SPACE_GLOBAL || fault->pointer == GMC_NO_POINTER || !borne_out ||
        fault->block.kind == GMC_BLOCK_HEAP)
        return 0;
    return module_info_argument(&module->info, kernel, fault->pointer);
}

/* The array at the edge of the valid bytes that the access left. Dynamic shared memory has no name, so a static array
 * is not blamed for an access in or beyond that. */
static bool find_array(struct device_symbols *symbols, const struct gmc_fault *fault, struct device_variable *ret)
{
    struct gmc_fault inside = *fault;
    if (fault->block.size)
        inside.address = MAX(fault->block.start, MIN(fault->address, fault->block.start + fault->block.size - 1));
    return device_symbols_variable(symbols, &inside, ret) &&
           (fault->space != GMC_SPACE_SHARED || inside.address - ret->start < ret->size + SHARED_ROUNDING - 1);
}

/* Debug information adds the dimensions of an array. */
static void name_global(const struct process *process, struct module *module, const struct gmc_fault *fault,
                        struct pool *pool, struct finding_block *block)
{
    struct device_symbols *symbols = module && block->kind == GMC_BLOCK_VARIABLE ? module_symbols(module) : NULL;
    const char *symbol = symbols ? process_text(process, fault->block.name, pool) : NULL;
    if (symbol)
        block->name = pool_keep(pool, device_symbols_describe(symbols, symbol));
}

static void name_variable(struct module *module, const struct gmc_fault *fault, struct pool *pool,
                          struct finding_block *block)
{
    bool in_window =
        fault->space == GMC_SPACE_SHARED || fault->space == GMC_SPACE_LOCAL || fault->space == GMC_SPACE_CONSTANT;
    bool has_bounds = fault->kind == GMC_FAULT_OUT_OF_BOUNDS || fault->kind == GMC_FAULT_MISALIGNED;
    struct device_symbols *symbols = module && in_window && has_bounds ? module_symbols(module) : NULL;
    struct device_variable variable = {0};
    bool found = symbols && find_array(symbols, fault, &variable);
    (void)pool_keep(pool, variable.name);
    if (found)
        *block = (struct finding_block){.start = variable.start, .size = variable.size, .name = variable.name};
}

struct finding describe_fault(struct process *process, const struct gmc_fault *fault, struct pool *pool)
{
    struct module *module = process_module(process, fault->module);
    struct finding finding = {
        .kind = FINDING_KINDS[fault->kind],
        .process = (uint32_t)process->pid,
        .device = stacks_device(process, module, fault, pool),
        .has_thread = true,
        .thread = {fault->thread[0], fault->thread[1], fault->thread[2]},
        .block_index = {fault->block_index[0], fault->block_index[1], fault->block_index[2]},
        .launch = fault->launch,
        .graph = fault->launch_flags & GMC_LAUNCH_GRAPH,
        .host = stacks_host(process, fault->launch_stack),
        .counts = {fault->count, fault->lowest, fault->highest, MAX(fault->total, fault->count), fault->last_launch, 0},
        .heap_exhausted = fault->flags & GMC_FAULT_HEAP_EXHAUSTED,
        .ended_kernel = fault->flags & GMC_FAULT_ENDED_KERNEL,
    };
    describe_kernel(process, fault->module, fault->kernel, pool, &finding);
    if (finding.heap_exhausted)
        finding.limit = journal_header(&process->journal).counters.heap_size;
    if (fault->kind == GMC_FAULT_STACK_OVERFLOW) {
        finding.limit = fault->block.size;
        finding.needed = fault->address;
    } else if (fault->kind != GMC_FAULT_TRAP && fault->kind != GMC_FAULT_ASSERT) {
        finding.access =
            (struct finding_access){fault->space, fault->access, fault->address, fault->size, fault->alignment, false};
        finding.block = describe_block(process, &fault->block, pool);
        finding.origin = (struct finding_block){.kind = fault->origin.size ? GMC_BLOCK_DEVICE : GMC_BLOCK_NONE,
                                                .start = fault->origin.start,
                                                .size = fault->origin.size};
        finding.argument = traced_argument(module, fault);
        name_global(process, module, fault, pool, &finding.block);
        name_variable(module, fault, pool, &finding.block);
    }
    return finding;
}
