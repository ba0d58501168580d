#include "sass/arch.h"

#include "base/memory.h"

static const struct sass_arch ARCHS[] = {
    {.sm = 90,
     .param_base = 0x210,
     .stack_top = 0x28,
     .local_window = 0x20,
     .params_address = 0x198,
     .bank_address = 0xc0,
     .reserved_shared = 0x400,
     .warps_per_quarter = 16},
};

const struct sass_arch *sass_arch_find(unsigned sm)
{
    for (size_t i = 0; i < COUNT_OF(ARCHS); i++)
        if (ARCHS[i].sm == sm)
            return &ARCHS[i];
    return NULL;
}

unsigned sass_register_ceiling(const struct sass_arch *arch, unsigned registers)
{
    enum { PER_LANE = 512, STEP = 8, MOST = 255 };
    unsigned warps = PER_LANE / ROUND_UP(registers ? registers : 1, STEP);
    if (warps > arch->warps_per_quarter)
        warps = arch->warps_per_quarter;
    unsigned ceiling = PER_LANE / warps / STEP * STEP;
    return ceiling < MOST ? ceiling : MOST;
}

/* These are no less than the shortest distances that ptxas leaves in the toolkit's sm_90 libraries. */

static unsigned register_latency(enum sass_unit writer, enum sass_unit reader)
{
    unsigned far = reader == SASS_UNIT_DOUBLE;
    switch (writer) {
    case SASS_UNIT_ALU:
    case SASS_UNIT_FMA:
        return writer == reader ? 4 : 5 + far;
    case SASS_UNIT_HALF:
        return 5 + far;
    case SASS_UNIT_WIDE:
        return reader == SASS_UNIT_ALU ? 5 : 6;
    case SASS_UNIT_DOUBLE:
        return 10;
    case SASS_UNIT_TENSOR:
        return 36;
    default:
        return 13;
    }
}

static unsigned predicate_latency(enum sass_unit writer, enum sass_unit reader)
{
    bool late_reader = reader == SASS_UNIT_ALU || reader == SASS_UNIT_FMA || reader == SASS_UNIT_WIDE;
    if (writer == SASS_UNIT_DOUBLE)
        return late_reader || reader == SASS_UNIT_DOUBLE ? 6 : 14;
    if (!late_reader || writer == SASS_UNIT_SLOW_ALU || writer == SASS_UNIT_TO_UNIFORM)
        return 13;
    return writer == SASS_UNIT_ALU && reader == SASS_UNIT_ALU ? 4 : 5;
}

unsigned sass_read_latency(enum sass_unit writer, unsigned reg, enum sass_unit reader)
{
    if (reg < SASS_FIRST_UNIFORM)
        return register_latency(writer, reader);
    if (reg >= SASS_FIRST_PREDICATE && reg < SASS_FIRST_UNIFORM_PREDICATE)
        return predicate_latency(writer, reader);
    if (writer != SASS_UNIT_UNIFORM)
        return 15;
    return reader == SASS_UNIT_ALU ? 6 : 12;
}
