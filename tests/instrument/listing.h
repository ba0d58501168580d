/* One function's code, as ptxas left it or as rewritten, with the control flow between its instructions. The judges
 * work on this, and share only the decoder with the rewriter. */
#pragma once

#include "image/cubin.h"
#include "sass/access.h"
#include "sass/arch.h"
#include "sass/flow.h"

enum { NO_LINE = UINT32_MAX };

struct line {
    struct sass_insn insn;
    uint32_t original; /* the index of the instruction that it is a copy of; NO_LINE if it was inserted */
    uint32_t upcoming; /* the original that runs next, which is itself if it is one */
    uint32_t thunk;    /* where it jumps to call the slow path, to come back to the next line; else NO_LINE */
    uint32_t first_edge, edge_count; /* successors other than the next line */
    bool reached, falls_through, targeted, reported;
};

struct listing {
    const struct cubin *cubin;
    const struct cubin_function *function;
    const struct listing *source; /* ptxas's code: itself, unless it is rewritten */
    const char *version;          /* for messages; NULL for none */
    unsigned registers;
    struct line *lines;
    uint32_t count;
    ARRAY(uint32_t) edges;
    ARRAY(uint32_t) calls;
    unsigned valid_tried, valid_passed; /* addresses */
    unsigned problems;
    char first_problem[200];
};

/* Decodes `code`. With a `source` every line starts as inserted and unreached, and undo_rewrite() does the rest. */
void listing_init(struct listing *listing, const struct cubin *cubin, const struct cubin_function *function,
                  const struct listing *source, const uint8_t *code, uint32_t size);
void listing_deinit(struct listing *listing);

/* The first instruction of the clone around one, or 0. */
uint32_t start_of_clone(const struct cubin_function *function, uint32_t index);

/* Finds the successors of a line whose `original` is known. */
void listing_connect(struct listing *listing, uint32_t at);

/* The line that a branch names; NO_LINE if there is none such. */
uint32_t listing_target(const struct listing *listing, uint32_t at);

/* Before Hopper, LEPC gives its own address, so a moved one is followed by an addition. */
bool corrects_address(const struct listing *listing, uint32_t at);

/* Counts and prints a problem, once for each line. */
__attribute__((format(printf, 3, 4))) void complain(struct listing *listing, uint32_t at, const char *format, ...);

struct register_name {
    char text[8];
};
struct register_name name_of(unsigned reg);

static inline bool is_inserted(const struct line *line)
{
    return line->original == NO_LINE;
}

/* The instruction as ptxas wrote it. A careful copy has another guard. */
static inline const struct sass_insn *as_written(const struct listing *listing, const struct line *line)
{
    return is_inserted(line) ? &line->insn : &listing->source->lines[line->original].insn;
}

/* The decoder errs towards more reads. These leave out the ones that ptxas is seen not to wait for. */
struct sass_span narrowed(const struct sass_insn *insn, struct sass_span read);
bool surely_reads(const struct sass_insn *insn, struct sass_span span);

static inline struct sass_accesses accesses_of(const struct sass_insn *insn)
{
    struct sass_accesses all = {0};
    if (insn->memory)
        sass_decode_accesses(insn, &all);
    return all;
}

#define EACH_REGISTER(reg, span) for (unsigned reg = (span).first; (reg) < (span).first + (span).count; (reg)++)

/* A forward analysis over every path. The thunk is stepped through anew for each site that calls it. */
struct analysis {
    size_t state_size;
    void (*step)(struct listing *listing, uint32_t at, void *state);
    void (*not_taken)(const struct listing *listing, uint32_t at, void *state); /* after a branch; may be NULL */
    bool (*merge)(void *into, const void *from);                                /* says whether `into` changed */
};

void listing_solve(struct listing *listing, const struct analysis *analysis, const void *at_entry);
