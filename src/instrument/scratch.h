/* Registers and predicates for a check to work in. Dead ones come first, then ones that raise the count without
 * costing occupancy; the rest are borrowed and put back. */
#pragma once

#include "instrument/function.h"
#include "sass/emit.h"

enum { SCRATCH_MAX_PREDICATES = 3, SCRATCH_MAX_BORROWED = 5, SCRATCH_MAX_KEPT = 2 };

/* The machine's state just before an instruction. */
struct moment {
    const struct sass_regset *live;
    const struct sass_pending *pending;
    const struct sass_insn *ahead; /* the rest of the block, where that is known */
    uint32_t ahead_count;
    struct borrowed *saved; /* what the frame is known to hold from an earlier check, or NULL */
};

struct borrowed {
    struct sass_span spans[SCRATCH_MAX_BORROWED];
    unsigned count;
};

struct scratch {
    struct sass_regset taken; /* the check's inputs, and what has been handed out */
    unsigned wait;            /* scoreboards to wait on before touching any of it */
    bool pauses;              /* a tensor instruction may still be using some of it */
    unsigned barrier;
    struct borrowed borrowed;
    struct borrowed *saved; /* see struct moment */
    bool must_store;        /* even if they are saved, to get behind a store that has no scoreboard */
    uint8_t predicates[SCRATCH_MAX_PREDICATES];
    unsigned predicate_count;
    uint8_t spare_pair, spare_predicate; /* for the assembler */
    struct {
        uint8_t predicate, keeper;
    } kept[SCRATCH_MAX_KEPT]; /* borrowed predicates, and the registers that hold them */
    unsigned kept_count;
};

void scratch_init(struct scratch *scratch, const struct moment *now);
void scratch_add_input(struct scratch *scratch, const struct moment *now, struct sass_span input);

/* Takes 1, 2 or 4 aligned registers. */
unsigned scratch_take(struct scratch *scratch, struct function *f, const struct moment *now, unsigned count);

/* Takes what the assembler needs, and at least one predicate: up to `wanted` if they are free. */
void scratch_take_rest(struct scratch *scratch, struct function *f, const struct moment *now, unsigned wanted);

/* Tells the assembler what it may use. */
void scratch_lend(const struct scratch *scratch, struct sass_assembler *as);

void scratch_begin(const struct scratch *scratch, struct sass_assembler *as);

/* Puts back what was borrowed, so that original code may follow. */
void scratch_end(const struct scratch *scratch, struct sass_assembler *as);

static inline bool scratch_borrows(const struct scratch *scratch)
{
    return scratch->borrowed.count || scratch->kept_count;
}

/* Where a field of the gmc_frame is, from R1. */
#define FRAME_OFFSET(field) ((int32_t)offsetof(struct gmc_frame, field) - (int32_t)sizeof(struct gmc_frame))

/* Long enough for any tensor instruction to be done with its registers. */
enum { TENSOR_PAUSE = 36 };
