/* A cubin's .debug_frame: where each function keeps its return address and its caller's registers. */
#pragma once

#include "base/memory.h"
#include "image/cursor.h"

enum { FRAME_REGISTERS = 256, FRAME_NO_RETURN = -1 };

struct frame_rule {
    enum { FRAME_SAME, FRAME_ON_STACK, FRAME_IN_REGISTER } kind;
    uint32_t value; /* added to the CFA, modulo 2^32; or the register */
};

struct frame_rules {
    uint32_t size;       /* the CFA, which is the caller's R1, less R1 */
    int return_register; /* held the low word of the return address on entry; FRAME_NO_RETURN in a kernel */
    struct frame_rule registers[FRAME_REGISTERS];
};

struct frame_entry {
    uint64_t start, size;
    struct cursor cie, instructions;
};

struct frame_table {
    ARRAY(struct frame_entry) entries;
};

/* Indexes a relocated section, which it borrows, as far as that is sound. */
void frame_table_init(struct frame_table *table, struct cursor section);
void frame_table_deinit(struct frame_table *table);

/* The rules in force before the instruction at `address` runs. */
bool frame_table_find(const struct frame_table *table, uint64_t address, struct frame_rules *ret);
