/* A host executable or library: its function symbols, and where its debug information is. */
#pragma once

#include <libelf.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"
#include "image/cursor.h"

struct host_elf_file {
    int fd;
    Elf *elf; /* NULL if the file is not open */
};

struct host_function {
    uint64_t start, size;
    const char *name;
};

struct host_elf {
    struct host_elf_file main, separate; /* the second is found by build ID or .gnu_debuglink */
    ARRAY(struct host_function) functions;
};

/* A file that cannot be read gives an object that knows nothing. */
void host_elf_init(struct host_elf *elf, const char *path);
void host_elf_deinit(struct host_elf *elf);

/* The descriptor of the file with .debug_info, or -1. */
int host_elf_debug_fd(const struct host_elf *elf);

/* The .debug_line of that file, unpacked. */
struct cursor host_elf_debug_lines(const struct host_elf *elf);

const struct host_function *host_elf_function_at(const struct host_elf *elf, uint64_t address);
