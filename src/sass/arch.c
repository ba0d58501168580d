#include "sass/arch.h"

#include "base/memory.h"

static const struct sass_traits TRAITS[SASS_FAMILIES] = {
    /* clang-format off */
    /*                        constants flow   clusters compare               URZ  URs memory extra */
    [SASS_TURING]          = {true,     false, false,   SASS_COMPARE_HALVES,  63,  63, 8,     0},
    [SASS_AMPERE]          = {true,     false, false,   SASS_COMPARE_HALVES,  63,  63, 5,     0},
    [SASS_HOPPER]          = {true,     true,  true,    SASS_COMPARE_DOUBLES, 63,  63, 5,     0},
    [SASS_BLACKWELL]       = {false,    true,  true,    SASS_COMPARE_DOUBLES, 255, 80, 5,     0},
    [SASS_BLACKWELL_ULTRA] = {false,    true,  true,    SASS_COMPARE_HALVES,  255, 80, 5,     0},
    [SASS_BLACKWELL_RTX]   = {false,    true,  true,    SASS_COMPARE_WHOLE,   255, 80, 5,     2},
    /* clang-format on */
};

static const struct sass_arch ARCHS[] = {
#define ARCH(sm, family, ...) {sm, SASS_##family, __VA_ARGS__, &TRAITS[SASS_##family]},
#include "gmemcheck/archs.def"
#undef ARCH
};

const struct sass_arch *sass_arch_find(unsigned sm)
{
    for (size_t i = COUNT_OF(ARCHS); i-- > 0;)
        if (ARCHS[i].sm / 10 == sm / 10 && ARCHS[i].sm <= sm)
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

/* These are no less than the shortest distances that ptxas leaves in the toolkit's libraries. */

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

static unsigned base_latency(enum sass_unit writer, unsigned reg, enum sass_unit reader)
{
    if (reg < SASS_FIRST_UNIFORM)
        return register_latency(writer, reader);
    if (reg >= SASS_FIRST_PREDICATE && reg < SASS_FIRST_UNIFORM_PREDICATE)
        return predicate_latency(writer, reader);
    if (writer != SASS_UNIT_UNIFORM)
        return 15;
    return reader == SASS_UNIT_ALU ? 6 : 12;
}

unsigned sass_read_latency(const struct sass_arch *arch, enum sass_unit writer, unsigned reg, enum sass_unit reader)
{
    unsigned latency = base_latency(writer, reg, reader) + arch->traits->extra_latency;
    bool far = reader >= SASS_UNIT_CONTROL || (writer == SASS_UNIT_HALF && arch->family == SASS_TURING);
    return far && latency < arch->traits->memory_latency
               ? arch->traits->memory_latency
               : latency + (arch->family == SASS_TURING && writer == SASS_UNIT_HALF);
}
