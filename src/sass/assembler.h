/* Builds a text section from original instructions and new ones. It gives each new instruction the stalls and waits
 * that its operands need; the originals keep their own. */
#pragma once

#include "base/memory.h"
#include "sass/insn.h"

typedef uint32_t sass_label;

enum { SASS_MAX_TRACKED = 16 };

struct sass_fixup {
    uint32_t at;   /* an instruction index */
    uint32_t from; /* a byte offset */
    sass_label label;
};

struct sass_assembler {
    const struct sass_arch *arch;
    ARRAY(sass_word) words;
    ARRAY(uint32_t) labels; /* instruction indices */
    ARRAY(struct sass_fixup) fixups;

    unsigned barrier; /* the scoreboard for new instructions of variable latency */
    unsigned wait;    /* scoreboards that the next new instruction waits on */
    unsigned guard;   /* of the new instructions that follow */

    /* For what takes several instructions on some architectures. */
    unsigned spare_pair;      /* where arithmetic cannot read constants */
    unsigned spare_predicate; /* to compare pairs by halves, and to branch before Hopper */

    /* The schedule so far. `cycle` is when the next instruction issues. */
    int64_t cycle, joined, settled;
    int64_t written[SASS_REGISTERS], barrier_set[SASS_BARRIERS];
    uint8_t writer[SASS_REGISTERS];
    struct sass_regset written_before_join;
    struct sass_regset loading, storing; /* by new instructions */
    unsigned loading_barriers;

    /* Originals with an added scoreboard, since the last new instruction. */
    struct sass_tracked {
        uint32_t at;
        struct sass_span result;
    } tracked[SASS_MAX_TRACKED];
    unsigned tracked_count;
};

void sass_assembler_init(struct sass_assembler *as, const struct sass_arch *arch);
void sass_assembler_deinit(struct sass_assembler *as);

/* Resolves the labels and pads the section as ptxas does. The caller owns the result. */
sass_word *sass_assembler_finish(struct sass_assembler *as, uint32_t *count);

/* The byte offset of the next instruction. */
uint32_t sass_here(const struct sass_assembler *as);

sass_label sass_new_label(struct sass_assembler *as);

/* Binds a label to the next instruction. With `joins`, code that the assembler has not seen may have run just before.
 */
void sass_bind(struct sass_assembler *as, sass_label label, bool joins);
void sass_bind_at(struct sass_assembler *as, sass_label label, uint32_t offset);

/* Binds a label that joins, where only these registers can have been written too recently to be read. */
void sass_bind_after(struct sass_assembler *as, sass_label label, const struct sass_regset *written);

/* Makes `label` another name for `target`, which must not be one itself. */
void sass_alias(struct sass_assembler *as, sass_label label, sass_label target);

/* Appends NOPs up to a byte offset. */
void sass_pad(struct sass_assembler *as, uint32_t offset);

/* Makes the last instruction name a label. */
void sass_aim(struct sass_assembler *as, sass_label label);

/* The same, counting from another byte offset than its own. */
void sass_aim_from(struct sass_assembler *as, sass_label label, uint32_t offset);

/* Appends an original instruction. */
void sass_copy(struct sass_assembler *as, const struct sass_insn *insn);

/* Appends a new instruction; its guard and scheduling fields are ignored. */
void sass_emit(struct sass_assembler *as, sass_word word);

/* Holds the next instruction back by that many cycles. */
void sass_pause(struct sass_assembler *as, unsigned cycles);

/* Waits for the new instructions of variable latency. After that, original code may follow. */
void sass_finish_loads(struct sass_assembler *as);

/* Waits for all new instructions, so that code which the assembler does not see may follow. */
void sass_settle(struct sass_assembler *as);
