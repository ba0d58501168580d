#include "instrument/instrument.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>

#include "instrument/function.h"
#include "kernels/slow_path_code.h"

enum { LAUNCH_ALIGNMENT = 16, CODE_BYTES_PER_THREAD = 64 << 10, MAX_THREADS = 64 };

struct module {
    const struct cubin *cubin;
    struct function *functions;
    struct cubin_edit *edits;
    const char *refusal;
    atomic_size_t next;
};

bool instrument_supports(unsigned sm)
{
    size_t size;
    return gmc_slow_path_code(sm, &size) != NULL;
}

static bool ends_with(const char *name, const char *ending)
{
    return strlen(name) >= strlen(ending) && !strcmp(name + strlen(name) - strlen(ending), ending);
}

static bool imports_ending_with(const struct cubin *cubin, const char *ending)
{
    ARRAY_EACH (name, cubin->imports)
        if (ends_with(*name, ending))
            return true;
    return false;
}

/* A debug build keeps all of the device runtime, so an import alone says nothing. */
static bool uses_ending_with(const struct cubin *cubin, const char *ending)
{
    ARRAY_EACH (slot, cubin->address_slots)
        if (ends_with(slot->symbol, ending))
            return true;
    ARRAY_EACH (function, cubin->functions)
        ARRAY_EACH (reloc, function->relocs)
            if ((function->is_kernel || function->address_taken) && ends_with(reloc->symbol, ending))
                return true;
    return false;
}

static void plan_shared_memory(const struct function *f, struct gmc_kernel_plan *plan)
{
    uint32_t reserved = f->arch->reserved_shared, end = f->source->shared_size;
    if (!f->cubin->has_reserved_shared)
        end += reserved;
    else if (end < reserved)
        end = reserved;
    if (f->source->uses_reserved_shared)
        end += f->arch->reserved_after;
    plan->shared_start =
        f->cubin->has_reserved_shared && !f->source->uses_reserved_shared && !f->launches ? reserved : 0;
    plan->shared_static = end - plan->shared_start;
}

/* A kernel that is launched from the device is given its parent's gmc_launch, and no bounds after it. */
static void prepare_nested_launches(struct module *module)
{
    uint32_t largest = 0;
    struct function *end = module->functions + module->cubin->functions.count;
    for (struct function *f = module->functions; f < end; f++) {
        struct gmc_kernel_plan plan;
        f->launches = true;
        plan_shared_memory(f, &plan);
        if (plan.shared_static > largest)
            largest = plan.shared_static;
        if (f->source->address_taken && f->launch_room > sizeof(struct gmc_launch))
            f->launch_room = sizeof(struct gmc_launch);
    }
    for (struct function *f = module->functions; f < end; f++)
        f->largest_shared = largest;
}

static uint32_t params_end(const struct cubin_function *function)
{
    return function->param_base + function->param_size;
}

/* Functions in sections of their own can be called from any kernel, so then all kernels have the added parameter at the
 * same offset. Returns the least that it may be, in bank 0. */
static uint32_t common_launch_offset(const struct cubin *cubin, const struct sass_arch *arch)
{
    uint32_t largest = arch->param_base;
    bool shared = false;
    ARRAY_EACH (function, cubin->functions) {
        shared |= !function->is_kernel;
        if (params_end(function) > largest)
            largest = params_end(function);
    }
    return shared || imports_ending_with(cubin, "GetParameterBufferV2") ? largest : 0;
}

static void prepare(struct module *module, const struct sass_arch *arch, const struct instrument_options *options)
{
    const struct cubin *cubin = module->cubin;
    uint32_t common = common_launch_offset(cubin, arch);
    bool allocates = imports_ending_with(cubin, "malloc");
    if (uses_ending_with(cubin, "GetParameterBuffer"))
        module->refusal = "a launch from the device with a parameter buffer of its own size";
    for (size_t i = 0; i < cubin->functions.count; i++) {
        const struct cubin_function *source = &cubin->functions.items[i];
        uint32_t launch = ROUND_UP(params_end(source) > common ? params_end(source) : common, LAUNCH_ALIGNMENT);
        uint32_t limit = source->param_base + source->param_limit;
        module->functions[i] = (struct function){cubin,
                                                 source,
                                                 arch,
                                                 options,
                                                 .number = i,
                                                 .allocates = allocates,
                                                 .launch = launch,
                                                 .launch_room = limit > launch ? limit - launch : 0};
        if (source->is_kernel && common && module->functions[i].launch_room < sizeof(struct gmc_launch))
            module->refusal = "no room for one more parameter";
    }
    if (imports_ending_with(cubin, "GetParameterBufferV2"))
        prepare_nested_launches(module);
}

static void list_stack_variables(struct module *module)
{
    AUTO_FREE stack_variable_list *lists = xcalloc(module->cubin->functions.count, sizeof *lists);
    stack_variables_find(module->cubin, lists);
    for (size_t i = 0; i < module->cubin->functions.count; i++)
        module->functions[i].stack_variables = lists[i];
}

static void *work(void *argument)
{
    struct module *module = argument;
    for (size_t i; (i = atomic_fetch_add(&module->next, 1)) < module->cubin->functions.count;) {
        struct function *f = &module->functions[i];
        bool full = f->source->is_kernel && f->launch_room < sizeof(struct gmc_launch);
        function_rewrite(f, full ? "no room for one more parameter" : module->refusal, &module->edits[i]);
    }
    return NULL;
}

static size_t thread_count(const struct cubin *cubin, unsigned wanted)
{
    cpu_set_t cores;
    if (!wanted)
        wanted = sched_getaffinity(0, sizeof cores, &cores) ? 1 : CPU_COUNT(&cores);
    size_t count = 1;
    while (count < wanted && count < MAX_THREADS && count < cubin->functions.count &&
           count * CODE_BYTES_PER_THREAD < cubin->size)
        count++;
    return count;
}

static void rewrite_all(struct module *module, unsigned wanted)
{
    pthread_t threads[MAX_THREADS];
    size_t started = 0, helpers = thread_count(module->cubin, wanted) - 1;
    while (started < helpers && !pthread_create(&threads[started], NULL, work, module))
        started++;
    work(module);
    while (started)
        pthread_join(threads[--started], NULL);
}

static uint32_t count_unchecked(const struct function *f)
{
    uint32_t count = 0;
    ARRAY_EACH (unchecked, f->unchecked)
        count += unchecked->count;
    return count;
}

/* What holds for the functions in sections of their own, taken together. */
struct callees {
    uint32_t unchecked;
    bool allocate_stack;
};

static struct instrumented_kernel finish_kernel(struct function *f, struct callees callees, struct cubin_edit *edit)
{
    bool stack_varies = f->grows_stack || f->allocates_stack || (f->calls_out && callees.allocate_stack);
    struct gmc_kernel_plan plan = {
        .function = f->number,
        .registers = f->source->registers,
        .stack_size = stack_varies ? UINT32_MAX : f->source->stack_size,
        .unchecked = count_unchecked(f) + (f->calls_out ? callees.unchecked : 0),
    };
    plan_shared_memory(f, &plan);
    if (edit->code) {
        plan.launch_offset = f->launch - f->source->param_base;
        plan.launch_size = function_launch_size(f);
        plan.pointer_count = f->pointers.count;
        plan.spare_ranges = f->spare_ranges;
        plan.param_base = f->source->param_base;
        plan.tensor_slots = f->tensor_slots;
        plan.bound_count = f->bounds.count;
        edit->added_param = (struct cubin_param){plan.launch_offset, plan.launch_size};
        edit->extra_stack = GMC_STACK_RESERVE;
    }
    return (struct instrumented_kernel){plan, TAKE(f->pointers.items), TAKE(f->bounds.items)};
}

static void collect(struct module *module, struct instrumented *result)
{
    struct callees callees = {0};
    size_t count = module->cubin->functions.count;
    for (struct function *f = module->functions; f < module->functions + count; f++)
        if (!f->source->is_kernel) {
            callees.unchecked += count_unchecked(f);
            callees.allocate_stack |= f->allocates_stack;
        }
    for (struct function *f = module->functions; f < module->functions + count; f++) {
        result->accesses += f->accesses;
        result->out_of_scope += f->out_of_scope;
        ARRAY_EACH (unchecked, f->unchecked)
            ARRAY_PUSH(result->unchecked, *unchecked);
        if (f->source->is_kernel)
            ARRAY_PUSH(result->kernels, finish_kernel(f, callees, &module->edits[f->number]));
        function_deinit(f);
    }
}

struct error *instrument_cubin(const struct cubin *cubin, const struct instrument_options *options,
                               struct instrumented *ret)
{
    const struct sass_arch *arch = sass_arch_find(cubin->sm);
    if (!arch)
        return error_create("sm_%u is not supported", cubin->sm);
    size_t count = cubin->functions.count;
    AUTO_FREE struct function *functions = xcalloc(count, sizeof *functions);
    *ret = (struct instrumented){.edits = xcalloc(count, sizeof *ret->edits), .edit_count = count};
    struct module module = {.cubin = cubin, .functions = functions, .edits = ret->edits};
    prepare(&module, arch, options);
    if (cubin->has_debug_info)
        list_stack_variables(&module);
    rewrite_all(&module, options->threads);
    collect(&module, ret);
    return NULL;
}

void instrumented_deinit(struct instrumented *result)
{
    for (size_t i = 0; i < result->edit_count; i++) {
        free(result->edits[i].code);
        free(result->edits[i].moved);
        free(result->edits[i].copied);
    }
    ARRAY_EACH (kernel, result->kernels) {
        free(kernel->pointers);
        free(kernel->bounds);
    }
    free(result->edits);
    free(result->kernels.items);
    free(result->unchecked.items);
    *result = (struct instrumented){0};
}
