/* Finds the thread and the instruction of a hardware exception in the driver's core dump. */
#pragma once

#include "cli/process.h"

/* Gives them as a fault of no kind, in the terms of the original code. Its `function` is UINT32_MAX if the instruction
 * is not the program's, and its `module` is 0 if the kernel was not rewritten; `ret_kernel` is then all that names it,
 * and is kept in `pool`. Returns false if the dump has no such thread. */
bool exception_locate(struct process *process, int dump_fd, struct pool *pool, struct gmc_fault *ret,
                      const char **ret_kernel);
