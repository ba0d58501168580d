/* An instruction with the registers that it reads and writes. */
#pragma once

#include "sass/registers.h"
#include "sass/word.h"

enum sass_family {
    SASS_TURING,
    SASS_AMPERE,
    SASS_HOPPER,
    SASS_BLACKWELL,
    SASS_BLACKWELL_ULTRA, /* with slow double precision */
    SASS_BLACKWELL_RTX,
    SASS_FAMILIES,
};

struct sass_arch;

enum sass_opcode {
    SASS_UNKNOWN,
#define OPCODE(name, code, ...) SASS_##name = (code),
#define VARIANT(...)
#include "sass/opcodes.def"
#undef VARIANT
#undef OPCODE
    SASS_CODES = 0x200, /* an opcode is its bits, plus this where architectures disagree on them */
    SASS_OPCODES = 2 * SASS_CODES,
};

/* What executes an instruction. The results of the first group arrive after a fixed time, and the rest behind a
 * scoreboard. */
enum sass_unit {
    SASS_UNIT_ALU,
    SASS_UNIT_FMA,
    SASS_UNIT_WIDE,
    SASS_UNIT_SLOW_ALU,
    SASS_UNIT_HALF,
    SASS_UNIT_DOUBLE,
    SASS_UNIT_TENSOR,
    SASS_UNIT_UNIFORM,
    SASS_UNIT_TO_UNIFORM,
    SASS_UNIT_CONTROL,

    SASS_UNIT_SHARED, /* finishes in order, so ptxas often gives a scoreboard only to the last of a run */
    SASS_UNIT_GLOBAL,
    SASS_UNIT_VARIABLE,
    SASS_UNIT_WARPGROUP,
    SASS_UNITS,
};

enum { SASS_MAX_READS = 11, SASS_MAX_WRITES = 7 };

struct sass_insn {
    sass_word word;
    const struct sass_arch *arch;
    uint16_t opcode; /* enum sass_opcode */
    uint8_t unit;    /* enum sass_unit */
    uint8_t read_count, write_count;
    bool has_c : 1;
    bool uniform_guard : 1;
    bool inexact : 1; /* `writes` may name more than is written; all of it is in `reads` too */
    bool memory : 1;  /* sass_decode_accesses applies */
    bool out_of_scope : 1;
    bool added_barrier : 1;                 /* see sass_track_all_results */
    struct sass_span reads[SASS_MAX_READS]; /* never less than is read; the guard comes first, if there is one */
    struct sass_span writes[SASS_MAX_WRITES];
};

#define SASS_EACH_READ(span, insn) \
    for (const struct sass_span *span = (insn)->reads; (span) < (insn)->reads + (insn)->read_count; (span)++)
#define SASS_EACH_WRITE(span, insn) \
    for (const struct sass_span *span = (insn)->writes; (span) < (insn)->writes + (insn)->write_count; (span)++)

void sass_decode(const struct sass_arch *arch, sass_word word, struct sass_insn *ret);

bool sass_reads(const struct sass_insn *insn, struct sass_span span);
bool sass_writes(const struct sass_insn *insn, struct sass_span span);

static inline bool sass_is_guarded(const struct sass_insn *insn)
{
    return sass_get(insn->word, SASS_GUARD) != SASS_PT;
}

static inline bool sass_never_runs(const struct sass_insn *insn)
{
    return sass_get(insn->word, SASS_GUARD) == (SASS_NOT | SASS_PT);
}

static inline bool sass_has_fixed_latency(const struct sass_insn *insn)
{
    return insn->unit < SASS_UNIT_SHARED;
}

/* A source operand of an arithmetic instruction. */
struct sass_operand {
    enum { SASS_OPERAND_REGISTER, SASS_OPERAND_IMMEDIATE, SASS_OPERAND_CONSTANT } kind;
    bool negated;   /* for the integer instructions that have such a bit */
    uint8_t bank;   /* of a constant */
    uint32_t value; /* a register in the common numbering, an immediate (0 for RZ and URZ) or a constant's offset */
};

enum sass_source { SASS_A, SASS_B, SASS_C };

struct sass_operand sass_source(const struct sass_insn *insn, enum sass_source which);
