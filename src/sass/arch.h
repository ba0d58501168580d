/* What differs between architectures, apart from encodings. */
#pragma once

#include "sass/insn.h"

struct sass_arch {
    unsigned sm;
    /* Offsets in constant bank 0. */
    uint16_t param_base;
    uint16_t stack_top;      /* what a kernel loads into R1 */
    uint16_t local_window;   /* 64 bits: the generic address of local offset 0 */
    uint16_t params_address; /* 64 bits: the generic address of the parameters */
    uint16_t bank_address;   /* and of the bank */
    uint16_t reserved_shared;
    uint16_t warps_per_quarter; /* the most that are resident on a quarter of an SM */
};

/* NULL if the architecture is not supported. */
const struct sass_arch *sass_arch_find(unsigned sm);

/* The largest register count with which as many warps fit on an SM as with `registers`. */
unsigned sass_register_ceiling(const struct sass_arch *arch, unsigned registers);

/* The top two of a function's registers hold the program counter. */
enum { SASS_HIDDEN_REGISTERS = 2 };

/* Cycles that must pass between a fixed-latency `writer` of `reg` and a `reader` of it. A guard is read as the
 * control unit would. */
unsigned sass_read_latency(enum sass_unit writer, unsigned reg, enum sass_unit reader);
