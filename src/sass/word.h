/* The 128-bit instruction word and its fields. Decoder and encoder share these definitions. */
#pragma once

#include <assert.h>
#include <stdbool.h>
#include <stdint.h>

typedef unsigned __int128 sass_word;

struct sass_field {
    uint8_t low, width;
};

#define SASS_FIELD(name, low, width) static const struct sass_field SASS_##name = {low, width}

SASS_FIELD(OPCODE, 0, 9);
SASS_FIELD(FORM, 9, 3);
SASS_FIELD(GUARD, 12, 4);
SASS_FIELD(DST, 16, 8);
SASS_FIELD(SRC_A, 24, 8);
SASS_FIELD(SRC_32, 32, 8);
SASS_FIELD(SRC_64, 64, 8);
SASS_FIELD(IMMEDIATE, 32, 32);
SASS_FIELD(CONSTANT_OFFSET, 38, 16);
SASS_FIELD(CONSTANT_BANK, 54, 5);
SASS_FIELD(NEGATE_A, 72, 1);
SASS_FIELD(NEGATE_32, 63, 1);
SASS_FIELD(NEGATE_64, 75, 1);
SASS_FIELD(HAS_UNIFORM, 91, 1);

/* Predicate operands. A source has its negation in the fourth bit. */
SASS_FIELD(PRED_DST, 81, 3);
SASS_FIELD(PRED_DST2, 84, 3);
SASS_FIELD(PRED_SRC, 87, 4);
SASS_FIELD(PRED_SRC2, 77, 4);
SASS_FIELD(PRED_SRC3, 68, 4);
SASS_FIELD(PRED_SRC3_UNIFORM, 67, 1);

/* Arithmetic. */
SASS_FIELD(COMPARE_EXTENDED, 72, 1);
SASS_FIELD(SIGNED, 73, 1);
SASS_FIELD(WITH_CARRY, 74, 1);
SASS_FIELD(SATURATION, 75, 6); /* and the other modes of an addition of two sources */
SASS_FIELD(COMBINE, 74, 2);
SASS_FIELD(COMPARISON, 76, 4);
SASS_FIELD(TRUTH_TABLE, 72, 8);
SASS_FIELD(PRED_TABLE_LOW, 64, 3);
SASS_FIELD(PRED_TABLE_HIGH, 72, 5);
SASS_FIELD(LEA_SHIFT, 75, 5);
SASS_FIELD(HIGH_HALF, 80, 1);
SASS_FIELD(SHIFT_TYPE, 73, 2);
SASS_FIELD(SHIFT_RIGHT, 76, 1);
SASS_FIELD(MOVE_LANES, 72, 4);
SASS_FIELD(PERMUTE_MODE, 72, 3);
SASS_FIELD(SPECIAL_REGISTER, 72, 8);
SASS_FIELD(CONVERT_DST_SIZE, 75, 2);
SASS_FIELD(CONVERT_SRC_SIZE, 84, 2);
SASS_FIELD(VOTE_MODE, 72, 2);
SASS_FIELD(SINGLE_A, 82, 1); /* in arithmetic on pairs of floats: one register stands for both */
SASS_FIELD(SINGLE_FACTOR, 88, 1);
SASS_FIELD(SINGLE_ADDEND, 85, 1);
SASS_FIELD(WHOLE_PAIR, 80, 1);
SASS_FIELD(TENSOR_MEMORY_SHAPE, 81, 2);
SASS_FIELD(TENSOR_MEMORY_COUNT, 83, 3);
SASS_FIELD(SCALE_B, 52, 8);
SASS_FIELD(HALF_RELU, 79, 1);
SASS_FIELD(BARRIER_REDUCES, 78, 1);
SASS_FIELD(GMMA_COLUMNS, 53, 6);
SASS_FIELD(GMMA_FLOAT_RESULT, 75, 1);

/* Memory. */
SASS_FIELD(OFFSET, 40, 24);
SASS_FIELD(ADDRESS_64, 72, 1);
SASS_FIELD(SIZE, 73, 3);
SASS_FIELD(FLOAT_TYPE, 73, 4);
SASS_FIELD(SCALE, 78, 2);
SASS_FIELD(SECOND_GUARD, 64, 4);

SASS_FIELD(WIDE_BASE, 90, 1);

SASS_FIELD(MEMORY_ORDER, 77, 4);
SASS_FIELD(EVICTION, 84, 3);
SASS_FIELD(L2_FETCH, 68, 2);
SASS_FIELD(MATRIX_COUNT, 72, 2);
SASS_FIELD(COPY_SOURCE_OFFSET, 32, 12);
SASS_FIELD(COPY_TARGET_OFFSET, 44, 20);
SASS_FIELD(COPY_ZERO_FILL, 82, 1);
SASS_FIELD(BULK_TO_SHARED, 73, 1);
SASS_FIELD(BULK_FROM_SHARED, 74, 1);
SASS_FIELD(TENSOR_RANK, 79, 3);
SASS_FIELD(TENSOR_PREFETCH, 82, 1);
SASS_FIELD(SWAP_TELLS, 87, 1);
SASS_FIELD(MULTICAST, 75, 1);
SASS_FIELD(CONSTANT_MODE, 78, 2);
SASS_FIELD(MATRIX_LAYOUT, 78, 3);

/* Memory, where Blackwell differs. */
SASS_FIELD(UNIFORM_CONSTANT_OFFSET, 37, 17);
SASS_FIELD(SHORT_OFFSET, 40, 23);
SASS_FIELD(COPY_SIZE, 74, 2);
SASS_FIELD(OCTET_LOAD_OFFSET, 40, 17);
SASS_FIELD(OCTET_LOAD_SKIPS, 57, 7);
SASS_FIELD(OCTET_LOAD_SKIPS_LAST, 72, 1);
SASS_FIELD(OCTET_STORE_OFFSET, 40, 19);
SASS_FIELD(OCTET_STORE_SKIPS, 59, 5);
SASS_FIELD(OCTET_STORE_SKIPS_LAST, 88, 3);
SASS_FIELD(BYTE_FLOATS, 87, 1);

/* Control flow. */
SASS_FIELD(BRANCH_LOW, 16, 8);
SASS_FIELD(BRANCH_HIGH, 34, 48);
SASS_FIELD(BRANCH_MODE, 32, 2);
SASS_FIELD(BRANCH_ANY, 84, 1);
SASS_FIELD(BSSY_TARGET, 34, 30);
SASS_FIELD(LEPC_TARGET, 24, 58);
SASS_FIELD(RETURN_ABSOLUTE, 85, 1);
SASS_FIELD(KEEP_DEPTH, 86, 1);
SASS_FIELD(COLLECTIVE, 86, 1);
SASS_FIELD(JOIN_BARRIER, 16, 4);
SASS_FIELD(MOVED_BARRIER, 24, 4);
SASS_FIELD(CLEARS_BARRIER, 84, 1);

/* Scheduling. */
SASS_FIELD(STALL, 105, 4);
SASS_FIELD(NO_YIELD, 109, 1);
SASS_FIELD(WRITE_BARRIER, 110, 3);
SASS_FIELD(READ_BARRIER, 113, 3);
SASS_FIELD(WAIT, 116, 6);
SASS_FIELD(REUSE, 122, 4);

enum {
    SASS_WORD_BYTES = 16,
    SASS_RZ = 255,
    SASS_SP = 1,

    SASS_PT = 7,
    SASS_NOT = 8, /* with a predicate: its negation */
    SASS_BARRIERS = 6,
    SASS_ALL_BARRIERS = 0x3f,
    SASS_NO_BARRIER = 7,
    SASS_MAX_STALL = 15,
};

/* Where the second and third operands of an arithmetic instruction are: the one named is in bits 32 to 63, and the
 * other is a register at bit 64. */
enum sass_form {
    SASS_B_REGISTER = 1,
    SASS_C_IMMEDIATE,
    SASS_C_CONSTANT,
    SASS_B_IMMEDIATE,
    SASS_B_CONSTANT,
    SASS_B_UNIFORM,
    SASS_C_UNIFORM,
};

enum sass_special_register {
    SASS_SR_TID_X = 0x21,
    SASS_SR_TID_Z = 0x23,
    SASS_SR_SHARED_WINDOW = 0x2f,
    SASS_SR_STACK_FLOOR = 0x37,
    SASS_SR_OWN_LANE_BIT = 0x38,
    SASS_SR_CLUSTER_RANK = 0x88,
};

static inline uint64_t sass_get(sass_word word, struct sass_field field)
{
    return (uint64_t)(word >> field.low) & (UINT64_MAX >> (64 - field.width));
}

static inline int64_t sass_get_signed(sass_word word, struct sass_field field)
{
    return (int64_t)(sass_get(word, field) << (64 - field.width)) >> (64 - field.width);
}

static inline void sass_set(sass_word *word, struct sass_field field, uint64_t value)
{
    uint64_t mask = UINT64_MAX >> (64 - field.width);
    assert(value <= mask);
    *word = (*word & ~((sass_word)mask << field.low)) | (sass_word)value << field.low;
}

static inline void sass_set_signed(sass_word *word, struct sass_field field, int64_t value)
{
    sass_set(word, field, (uint64_t)value & (UINT64_MAX >> (64 - field.width)));
    assert(sass_get_signed(*word, field) == value);
}

/* Cycles before the next instruction may issue. Stalls of 0 and above 11 exist only with the yield hint. */
static inline void sass_set_stall(sass_word *word, unsigned cycles)
{
    sass_set(word, SASS_STALL, cycles);
    if (cycles == 0 || cycles > 11)
        sass_set(word, SASS_NO_YIELD, 0);
}

/* A scoreboard number as a wait mask; empty for SASS_NO_BARRIER. */
static inline unsigned sass_barrier_mask(uint64_t barrier)
{
    return (1U << barrier) & SASS_ALL_BARRIERS;
}
