#include "cli/exception.h"

#include <string.h>

#include "cli/rewrite.h"
#include "symbols/core_dump.h"

enum { NOWHERE = -1, OPERATION_BYTES = 13 }; /* the rest of an instruction is its scheduling, which may have changed */

/* The added parameter says where in the parameters it should be. */
static struct module *find_launch(const struct process *process, const struct core_dump *dump, struct gmc_launch *ret)
{
    for (size_t offset = 0; offset + sizeof *ret <= dump->param_size; offset += sizeof(uint32_t)) {
        memcpy(ret, dump->params + offset, sizeof *ret);
        struct module *module = process_module(process, ret->module);
        const struct gmc_kernel_info *kernel = module ? module_info_kernel(&module->info, ret->kernel) : NULL;
        if (kernel && kernel->plan.launch_offset == offset && ret->epoch && ret->salt == gmc_epoch_salt(ret->epoch))
            return module;
    }
    return NULL;
}

/* The edit lists two copies of an instruction at most. Any other is known by its encoding, if that is unique. */
static int64_t original_offset(const struct cubin_function *function, const struct cubin_edit *edit,
                               const struct core_dump *dump)
{
    if (!edit->code)
        return dump->offset;
    size_t alike = 0;
    int64_t found = NOWHERE;
    for (uint32_t offset = 0, i = 0; offset < function->code_size; offset += CUBIN_INSN_BYTES, i++) {
        if (edit->moved[i] == dump->offset || (edit->copied[i] && edit->copied[i] == dump->offset))
            return offset;
        if (memcmp(function->code + offset, dump->instruction, OPERATION_BYTES) == 0)
            found = alike++ ? NOWHERE : (int64_t)offset;
    }
    return found;
}

/* Keeping every module's edits for this would cost far more than making them again. Return addresses are offsets in
 * the original code as they are. */
static int64_t offset_in(const struct module *module, size_t function, const struct core_dump *dump)
{
    if (dump->went_astray)
        return (int64_t)dump->offset - CUBIN_INSN_BYTES;
    struct rewrite rewrite;
    struct error *err = module_rewrite(module, &rewrite);
    int64_t offset =
        err ? NOWHERE
            : original_offset(&module->cubin->functions.items[function], &rewrite.result.edits[function], dump);
    error_destroy(err);
    rewrite_deinit(&rewrite);
    return offset;
}

static void find_instruction(struct module *module, const struct core_dump *dump, struct gmc_fault *fault)
{
    for (size_t i = 0; dump->function && module_symbols(module) && i < module->cubin->functions.count; i++) {
        int64_t offset =
            strcmp(module->cubin->functions.items[i].name, dump->function) == 0 ? offset_in(module, i, dump) : NOWHERE;
        if (offset >= 0) {
            fault->function = (uint32_t)i;
            fault->offset = (uint32_t)offset;
        }
    }
}

bool exception_locate(struct process *process, int dump_fd, struct pool *pool, struct gmc_fault *ret,
                      const char **ret_kernel)
{
    __attribute__((cleanup(core_dump_deinit))) struct core_dump dump = {0};
    if (!core_dump_read(dump_fd, &dump))
        return false;
    *ret = (struct gmc_fault){
        .flags = GMC_FAULT_HAS_REGISTERS, .function = UINT32_MAX, .code_address = dump.function_address};
    memcpy(ret->thread, dump.thread, sizeof ret->thread);
    memcpy(ret->block_index, dump.block_index, sizeof ret->block_index);
    memcpy(ret->registers, dump.registers, sizeof ret->registers);
    *ret_kernel = pool_keep(pool, TAKE(dump.kernel));

    struct gmc_launch launch;
    struct module *module = find_launch(process, &dump, &launch);
    if (module) {
        ret->module = launch.module;
        ret->kernel = launch.kernel;
        ret->launch = launch.number;
        ret->launch_stack = launch.stack;
        ret->launch_flags = launch.flags;
        find_instruction(module, &dump, ret);
    }
    return true;
}
