/* Every block of memory that the process knows of, mirrored in the index. The caller holds LOCK_STATE, and keeps no
 * block across its release. */
#pragma once

#include <bsd/sys/tree.h>
#include <sys/queue.h>

#include "preload/index.h"

enum layer {
    LAYER_DRIVER,      /* what the driver handed out */
    LAYER_POOLED,      /* what an allocator handed out from a block of the first layer */
    LAYER_RESERVATION, /* reserved addresses, with or without mappings */
    LAYER_CAPTURED,    /* blocks that were freed, but that graphs go on using; only these may overlap each other */
    LAYER_COUNT,
    LAYER_NONE = LAYER_COUNT,
};

struct block {
    RB_ENTRY(block) node; /* private, but beside `start` so that a search touches one cache line in each block */
    uint64_t start, end;  /* all that it occupies, padding included */
    enum layer layer;     /* private */
    struct gmc_block record;
    const void *context;           /* it ends with this context, if it has one */
    const void *owner;             /* the module of a variable, or the first address of a mapping's reservation */
    CUstream stream;               /* of a pool of PyTorch's: the one stream that its tensors are allocated for */
    uint64_t cost;                 /* memory that its padding takes */
    uint64_t capture;              /* the capture during which a graph freed it */
    uint64_t listed_in;            /* for bounds_fill: the last of its calls that gave this block a spare range */
    uint32_t extra_opens;          /* of an imported block, each of which is closed by itself */
    struct order_history *history; /* owned; released with free() */
    bool is_pool;                  /* only the pooled blocks inside it are valid */
    bool captured;                 /* graphs use it, so a free does not end it */
    bool in_graph;                 /* a graph node was given it, and must hear of its free */
    bool held;                     /* it is dead, but the driver does not know */
    bool used_dead;                /* a launch since its death had it as an argument */
    bool leakable;                 /* the program should free it */

    /* Private to the registry. */
    bool queued;
    uint64_t retired_at;
    struct index_entry entry;
    TAILQ_ENTRY(block) queue;
};

/* What a launch needs to be judged by the blocks that are live now. */
struct registry_stamp {
    uint64_t clock;
    uint32_t epoch;
};

static inline bool block_is_live(const struct block *block)
{
    return block && block->record.died == GMC_NEVER;
}

static inline bool block_holds(const struct block *block, uint64_t address)
{
    return block && address - block->start < block->record.size;
}

/* Adds a live block in place of any that it overlaps. Of `model` it takes the public fields; the record's start and
 * times are filled in, and its guard range is the block's own unless one is given. */
struct block *registry_add(enum layer layer, const struct block *model);

/* Gives a dead block of LAYER_POOLED that has not been released a new life, as adding its like would. */
void registry_reuse(struct block *block, uint32_t alloc_stack);

/* The block, live or dead, that occupies an address. */
struct block *registry_find(enum layer layer, uint64_t address);
/* The same in the innermost layer that has one. */
struct block *registry_find_innermost(uint64_t address);
/* The last block that starts at or before an address, and the first that starts after it. */
struct block *registry_before(enum layer layer, uint64_t address);
struct block *registry_after(enum layer layer, uint64_t address);
/* The program's block that lies nearest to an address. */
const struct block *registry_nearest(uint64_t address);
/* False for most words that are not pointers, and cheap. */
bool registry_may_know(uint64_t address);

/* Calls `visit`, which may end or remove that one block, on each that overlaps a range. */
void registry_each(enum layer layer, uint64_t start, uint64_t end, void (*visit)(struct block *, void *argument),
                   void *argument);

/* The program freed it. Until it is released, a use of it is proven to be a use after free. */
void registry_kill(struct block *block, uint32_t free_stack);
/* The free failed. */
void registry_revive(struct block *block);
/* The driver may now use its addresses for anything. */
void registry_release(struct block *block);
/* Ends it, and keeps it only for launches that are already queued. */
void registry_remove(struct block *block);
void registry_remove_range(enum layer layer, uint64_t start, uint64_t end);
/* Moves it to LAYER_CAPTURED. Returns it, or a block there that covers it. */
struct block *registry_keep_for_graphs(struct block *block);
/* Sets `in_graph` in the pooled block at an address, if there is one. */
void registry_note_graph_use(uint64_t address);
void registry_rename(struct block *block, uint32_t name);

/* Every launch from before its death has ended. If none of them cached it, later ones may go on with the same cache. */
void registry_outlived_launches(const struct block *block);
/* For a launch that is about to be queued. */
struct registry_stamp registry_stamp_launch(void);
/* For a graph node, which gets an epoch of its own. */
struct registry_stamp registry_stamp_node(void);
/* No launch that is still queued has a clock before this one. */
void registry_set_oldest_launch(uint64_t clock);
/* The clock at the last death of a block that is of LAYER_DRIVER or in a graph. */
uint64_t registry_last_free(void);
/* The sum of sizes and of costs over the live blocks of LAYER_DRIVER. */
uint64_t registry_live_bytes(void);
uint64_t registry_padding_cost(void);
