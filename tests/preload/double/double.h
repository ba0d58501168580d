/* A test double of libcuda.so.1: two GPUs whose memory is host memory, and whose kernels only record their arguments.
 * It refuses what the real driver refuses wherever the library depends on that. */
#pragma once

#include <elf.h>
#include <stdatomic.h>
#include <stddef.h>

#include "gmemcheck/protocol.h"
#include "preload/driver.h"

/* Every image has the same kernels and one variable. */
enum double_kernel {
    KERNEL_FILL,      /* (void *traced, int n, struct { int; void *untraced; } packed to 4 bytes) */
    KERNEL_RECURSIVE, /* no parameters, and a need for stack that is unknown */
    KERNEL_PARTIAL,   /* has an unchecked access */
    KERNEL_EXCLUDED,
    KERNEL_COUNT,
};

static const char *const double_kernel_names[KERNEL_COUNT] = {"fill", "recursive", "partial", "excluded"};
static const struct gmc_param_info double_params[] = {{0, 8}, {8, 4}, {12, 12}};

/* The added argument. The second pointer rule leads to the variable, and the second bound is for shared memory. */
struct double_added {
    struct gmc_launch launch;
    struct gmc_range pointer, variable, spare;
    struct gmc_bound global, shared;
};

enum {
    DOUBLE_OWN_BYTES = 32, /* where the added argument starts */
    DOUBLE_REGISTERS = 20,
    DOUBLE_VARIABLE_BYTES = 200,
    DOUBLE_VARIABLE_PADDING = 256,
    DOUBLE_MEMORY_BYTES = 1 << 30,
    DOUBLE_STACK_LIMIT = 1024,
};

struct double_image {
    Elf64_Ehdr header;
    enum double_image_kind { IMAGE_ORIGINAL, IMAGE_REWRITTEN, IMAGE_TO_DECLINE, IMAGE_TO_SPOIL, IMAGE_SPOILED } kind;
    uint32_t module; /* the command's name for a rewritten one */
    Elf64_Shdr section;
};

static inline struct double_image double_image(enum double_image_kind kind)
{
    return (struct double_image){.header = {.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS64},
                                            .e_machine = EM_CUDA,
                                            .e_shoff = offsetof(struct double_image, section),
                                            .e_shentsize = sizeof(Elf64_Shdr),
                                            .e_shnum = 1},
                                 .kind = kind};
}

struct double_run {
    bool rewritten;
    uint32_t module; /* of the image that ran */
    uint8_t own[DOUBLE_OWN_BYTES];
    struct double_added added;
};

struct double_state {
    CUresult sticky;    /* what every call that needs the GPU returns */
    unsigned second_sm; /* of GPU 1, if it is not 90 */
    bool pageable;
    bool linked_with_line_info;
    atomic_size_t used_bytes, waits, graphs, graph_changes;
    size_t stack_limit;
    void (*run_kernel)(void **params); /* if set, it plays the GPU's part in each launch */
    void (*after_reset)(void);         /* if set, it runs once a context's memory is free, before the call returns */
};

extern struct double_state double_state;

/* The last kernel that this thread ran. */
const struct double_run *double_last_run(void);

/* Memory that the driver knows of, though no hook saw it allocated. */
CUdeviceptr double_allocate_unseen(size_t size);
/* Whether the GPU could read some host memory. */
bool double_is_registered(uint64_t address, size_t size);

/* An exception while core dumps are on: writes the dump, and lets a few waits succeed before the error shows. */
void double_dump_core(CUresult error, const void *bytes, size_t size);
