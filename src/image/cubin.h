/* A cubin, read and validated once. Every pointer borrows from the bytes that it was opened on. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/memory.h"

enum { CUBIN_INSN_BYTES = 16 };

struct cubin_param {
    uint32_t offset, size; /* from the first parameter */
};

/* A relocation on an instruction, or on a slot of constant bank 4. */
struct cubin_reloc {
    uint32_t offset, type;
    int64_t addend;
    const char *symbol;
    int variable; /* index in cubin.variables, or -1 */
    int function; /* index in cubin.functions of the section that holds the symbol, or -1 */
};

/* An instruction that an attribute says something about. */
struct cubin_mark {
    enum cubin_mark_kind {
        CUBIN_MARK_USED_BYTES,    /* a widened load; `value` has a bit for each byte that is really used */
        CUBIN_MARK_ATOMIC16,      /* part of an emulated 16-bit atomic; `value` is the register in the attribute */
        CUBIN_MARK_SPILL,         /* the compiler's own spill or refill */
        CUBIN_MARK_BRANCH_TARGET, /* an indirect branch that may go to offset `value` */
    } kind;
    uint32_t offset, value;
};

/* A function cloned into another's section. */
struct cubin_clone {
    const char *name; /* without the "$kernel$" prefix */
    uint32_t offset, size;
};

/* A __shared__ variable, at its final offset. Only -G builds list them. */
struct cubin_shared {
    const char *name;
    uint32_t offset, size; /* an extern array has size 0 */
};

/* One text section. */
struct cubin_function {
    const char *name;
    uint32_t section, symbol;
    uint32_t info_section, bank_section, bank_symbol; /* .nv.info.F and .nv.constant0.F; 0 if absent */
    bool is_kernel, declares_clusters;
    bool address_taken;        /* by code or data, other than for its own return addresses */
    bool uses_reserved_shared; /* it uses the reserved part of shared memory itself */
    const uint8_t *code;       /* not always aligned */
    uint32_t code_size;        /* a multiple of CUBIN_INSN_BYTES */
    uint32_t registers;
    uint32_t frame_size;
    uint32_t stack_size;               /* of a kernel with its callees; UINT32_MAX if unknown */
    uint32_t max_threads;              /* in a block; 0 if it declares no limit */
    uint32_t shared_size;              /* of its shared section, with the reserved part if that is counted there */
    uint32_t param_base, param_size;   /* in constant bank 0 */
    uint32_t param_limit;              /* the most that param_size may grow to; 0 if it cannot grow */
    ARRAY(struct cubin_param) params;  /* by ordinal */
    ARRAY(struct cubin_reloc) relocs;  /* sorted by offset; each offset is inside the code */
    ARRAY(struct cubin_mark) marks;    /* sorted by offset; each names an instruction */
    ARRAY(struct cubin_clone) clones;  /* sorted by offset; each starts at an instruction */
    ARRAY(struct cubin_shared) shared; /* those that only this kernel uses, sorted by offset */
};

struct cubin_variable {
    const char *name;
    enum cubin_variable_kind { CUBIN_VARIABLE_GLOBAL, CUBIN_VARIABLE_MANAGED, CUBIN_VARIABLE_CONSTANT } kind;
    uint32_t symbol;
    uint64_t offset, size; /* in its section */
    uint32_t padding;      /* unused bytes that cubin_write adds to its size */
    bool has_namesake;     /* as string literals do after a link, so the driver cannot be asked where it is */
};

struct cubin {
    const uint8_t *bytes;
    size_t size;
    unsigned sm;
    bool relocatable;         /* ET_REL: it must be linked before it can run */
    bool has_reserved_shared; /* shared sections start with the architecture's reserved part */
    bool has_debug_info;      /* as with -G */
    bool has_line_table;
    uint32_t constant_size;                 /* of bank 3, the program's __constant__ data */
    ARRAY(struct cubin_function) functions; /* in section order */
    ARRAY(struct cubin_variable) variables;
    ARRAY(struct cubin_reloc) address_slots; /* of bank 4, sorted by offset */
    ARRAY(const char *) imports;             /* undefined functions: vprintf, malloc, ... */
    ARRAY(struct cubin_shared) shared;       /* those that any kernel may use, sorted by offset; they may overlap */
    struct cubin_elf *elf;
};

struct error *cubin_open(const void *bytes, size_t size, struct cubin **ret);
void cubin_close(struct cubin *cubin);

/* Makes it a cubin for a GPU of compute capability `sm`, where the driver would have done so with the help of what
 * cubin_write() leaves out. Fails if its machine code is not fit for that GPU. */
struct error *cubin_retarget(struct cubin *cubin, unsigned sm);

/* New code for one function. Symbols keep their values, and relocations their addends. */
struct cubin_edit {
    uint8_t *code; /* NULL leaves the function as it is, except for a non-zero `registers` or `extra_stack` */
    uint32_t code_size;
    /* For each original instruction, its new offset, and that of its second copy or 0. Attributes follow the first;
     * relocations are applied to both. */
    uint32_t *moved, *copied;
    uint32_t registers;
    uint32_t extra_stack;
    struct cubin_param added_param; /* declared after the kernel's own, if its size is not 0 */
};

/* Builds the cubin that results from one edit for each function, with padding after its global variables and
 * without Mercury code. The result is in a new memfd that the caller owns. */
struct error *cubin_write(const struct cubin *cubin, const struct cubin_edit *edits, int *ret_fd, size_t *ret_size);
