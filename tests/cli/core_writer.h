/* Writes a CUDA core dump with the tables that the driver's has, for one warp of one kernel. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Thread 37 of block 3 has met an exception at an offset in the kernel `fill`. The caller frees the result. */
void *core_write(const void *params, size_t param_size, uint32_t offset, size_t *ret_size);
