/* What differs between architectures. The opcode table and the decoder of accesses have columns for it too. */
#pragma once

#include "sass/insn.h"

/* How 64 bits are compared. */
enum sass_wide_compare {
    SASS_COMPARE_HALVES,
    SASS_COMPARE_DOUBLES, /* where they are as fast as integers */
    SASS_COMPARE_WHOLE,
};

struct sass_traits {
    bool constant_operands; /* arithmetic can read a constant bank */
    bool hopper_flow;       /* split branch offsets, LEPC with a target, BRA.U.ANY, collective WARPSYNC */
    bool has_clusters;
    uint8_t wide_compare; /* enum sass_wide_compare */
    uint8_t uniform_zero; /* the number of URZ, which is also the mask of a uniform register's field */
    uint8_t uniforms;
    uint8_t memory_latency; /* from a register's writer to a memory instruction */
    uint8_t extra_latency;  /* on every result */
};

/* See gmemcheck/archs.def. */
struct sass_arch {
    unsigned sm;
    enum sass_family family;
    uint16_t param_base, stack_top, local_window, shared_window, params_address, bank_address, constant_window;
    uint16_t reserved_shared, reserved_after, warps_per_quarter;
    const struct sass_traits *traits;
};

/* NULL if the architecture is not supported. */
const struct sass_arch *sass_arch_find(unsigned sm);

/* The largest register count with which as many warps fit on an SM as with `registers`. */
unsigned sass_register_ceiling(const struct sass_arch *arch, unsigned registers);

/* The top two of a function's registers hold the program counter. */
enum { SASS_HIDDEN_REGISTERS = 2 };

/* Cycles that must pass between a fixed-latency `writer` of `reg` and a `reader` of it. A guard is read as the
 * control unit would. */
unsigned sass_read_latency(const struct sass_arch *arch, enum sass_unit writer, unsigned reg, enum sass_unit reader);

/* The uniform register in a field, in the common numbering. */
static inline unsigned sass_uniform_at(const struct sass_arch *arch, sass_word word, struct sass_field field)
{
    unsigned number = sass_get(word, field) & arch->traits->uniform_zero;
    return SASS_UR(number < arch->traits->uniforms ? number : SASS_URZ);
}
