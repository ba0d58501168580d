/* Reads the thread that met an exception out of a CUDA core dump, whose layout NVIDIA's cudacoredump.h describes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct core_dump {
    uint32_t thread[3], block_index[3];
    uint32_t registers[256];
    uint8_t *params; /* the kernel's, as they lay in its bank */
    size_t param_size;

    /* Code is named by its text section, as the driver loaded it. A name is NULL if no module has the address. */
    char *kernel, *function;
    uint64_t function_address;
    uint32_t offset;
    uint8_t instruction[16];
    bool went_astray; /* it left all code, and the place is the return address of its last call, if that is known */
};

/* Returns false if the file is no core dump, or has no such thread. `ret` needs core_dump_deinit() in either case. */
bool core_dump_read(int fd, struct core_dump *ret);
void core_dump_deinit(struct core_dump *dump);
