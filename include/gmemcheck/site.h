/* How rewritten code calls the slow path, and the cache that the slow path keeps for it. */
#pragma once

#include "gmemcheck/faults.h"
#include "gmemcheck/launch.h"

enum gmc_shape {
    GMC_SHAPE_PLAIN,
    GMC_SHAPE_ZERO_FILL, /* the address's low bits count the bytes at the end that are not read */
    GMC_SHAPE_MATRIX,    /* the whole warp takes part, and the first `detail` * 8 lanes each give a row */
    GMC_SHAPE_BARRIER,   /* others wait for it, so it cannot be dropped */
    GMC_SHAPE_BULK,      /* one copy for the warp; operand 0 has its length in units of its size */
    GMC_SHAPE_TENSOR,    /* the address is a tensor map's; operand 0 is the shared address, `detail` the rank */
    /* These are events, not accesses. */
    GMC_SHAPE_GROW_STACK, /* by -offset bytes */
    GMC_SHAPE_MAP_EDITED, /* the tensor map at the address is about to be used anew */
    GMC_SHAPE_TRAP,
    GMC_SHAPE_ASSERT,
    GMC_SHAPE_CALL,      /* to the address. With an offset, that is the size of the section, and the address is in it */
    GMC_SHAPE_WARP_SYNC, /* the address is the mask */
    /* After a call, whose first argument and shared memory size are at the top of the stack. */
    GMC_SHAPE_ALLOCATED,
    GMC_SHAPE_CHILD, /* it gave the parameter buffer for a launch; the offset is the most static shared memory */
    GMC_SHAPE_FREE,  /* free is about to be called */
    GMC_SHAPE_PROBE, /* only asks about `insn` bytes: the verdict is true if they may not be valid */
};

enum {
    GMC_SITE_NO_POINTER = 31,
    GMC_SITE_MAX_INSNS = 1 << 20,
    GMC_SITE_BULK_LENGTH = 0xffff, /* the bits of a bulk copy's operand that are not its multicast mask */
    GMC_SITE_CODE_REACH = 1 << 12, /* how far the high word of a code address may be from that of the state */
    /* As a space: generic, and computed from an address in that one. */
    GMC_SITE_GENERIC_LOCAL = GMC_SPACE_GENERIC + 1,
    GMC_SITE_GENERIC_CONSTANT,
    GMC_SITE_SAVED_REGISTERS = 22, /* all that the slow path may change */
    /* Indices in gmc_frame.operands. */
    GMC_OPERAND_LIMIT = 0, /* the stack's lowest address */
    GMC_OPERAND_BARRIER = 1,
    GMC_OPERAND_OBJECT = 0, /* or constant bank: its start, from the stack pointer if it is local, and its size */
    GMC_OPERAND_ORIGIN = 0, /* a pair */
    GMC_OPERAND_COORDINATES = 2,
    /* `detail` of a plain access. */
    GMC_DETAIL_MAY_DANGLE = 1,    /* its address may be that of a frame that has ended */
    GMC_DETAIL_EXACT_ORIGIN = 2,  /* the code reaches it from `pointer` by adding an index, and in no other way */
    GMC_DETAIL_OBJECT = 4,        /* it is meant for the array or the frame in the operands */
    GMC_DETAIL_LOADED_ORIGIN = 8, /* as exact, from the pointer in the operands */
                                  /* `detail` of a bulk copy, and above the rank of a tensor copy. */
    GMC_DETAIL_MULTICAST = 8,
};

/* Predicates are numbered as in an instruction: 7 is true, and 8 negates. */
union gmc_site_what {
    uint32_t word;
    struct {
        uint32_t guard : 4, condition : 4; /* the access happens if both hold */
        uint32_t verdict : 3;              /* set to: the guard holds, and the instruction may run */
        uint32_t continues : 1;            /* an earlier access of the instruction has set `verdict` already */
        uint32_t space : 3, access : 2, shape : 4, size_log2 : 3;
        uint32_t pointer : 5;
        uint32_t base_words : 2, has_uniform : 1; /* which parts of the address are in the frame */
    };
};

union gmc_site_where {
    uint32_t word;
    struct {
        uint32_t insn : 20;
        uint32_t lead : 4, trail : 4; /* unused bytes at the ends of a widened load; pairs of them if it has 32 */
        uint32_t detail : 4;
    };
};

/* Lies just below the program's stack pointer. */
struct gmc_frame {
    uint32_t registers[GMC_SITE_SAVED_REGISTERS]; /* the slow path may change these and `predicates` */
    uint32_t predicates, lanes;
    uint32_t resume; /* where the site goes on */
    uint32_t caller; /* tells callers apart, in a function that has them */
    uint64_t base, uniform;
    uint32_t operands[7];
    uint32_t borrowed_predicate, barrier, parked;
    uint32_t constant_size, unused[3]; /* of the module's __constant__ data */
    uint32_t borrowed[12];             /* for the fast path, when it has no free registers */
};

/* Says that addresses whose high word is `tag` are valid from `low` up to `high`, in launches of that epoch. The ends
 * are low words, less than 1 GiB from the granule that the entry is for. */
struct __attribute__((aligned(16))) gmc_cache_entry {
    uint32_t low, high, tag, epoch;
};

enum {
    GMC_CACHE_LEVELS = 4,
    GMC_CACHE_ENTRIES = 1 << 17,
    GMC_FINEST_ENTRIES = 1 << 21,
    GMC_TENSOR_SHIFT = 6,
    GMC_TENSOR_ENTRIES = 1 << 12
};

/* Entry `i` of a table is at `first` + (i mod `count`) * `stride`. */
struct gmc_table {
    uint32_t shift, first, count, stride;
};

/* A granule goes to the first level in which it does not belong to another allocation. The first two are as coarse as
 * the driver's pages, so that a streaming kernel finds them in its L1 cache, and they share their cache lines. */
GMC_INLINE struct gmc_table gmc_cache_level(unsigned level)
{
    struct gmc_table table = {21, level, GMC_CACHE_ENTRIES, 2};
    if (level >= 2) {
        table.shift = level == 2 ? 15 : 9;
        table.first = level * GMC_CACHE_ENTRIES;
        table.count = level == 2 ? (uint32_t)GMC_CACHE_ENTRIES : (uint32_t)GMC_FINEST_ENTRIES;
        table.stride = 1;
    }
    return table;
}

/* Blocks of the device heap borrow the finest table, with no salt and an epoch of 0. Freeing one clears its entries. */
GMC_INLINE struct gmc_table gmc_cache_of_heap(void)
{
    struct gmc_table table = gmc_cache_level(GMC_CACHE_LEVELS - 1);
    table.shift = 4;
    return table;
}

/* The start of a context's state. Each table is indexed by (address >> shift) + the launch's salt. */
struct gmc_state {
    uint8_t code[1 << 17];
    /* For tensor maps that lie within one allocation: `low` and `high` are the shared offsets at which a box fits,
     * `tag` is the low word of the map's address, and `epoch` the low word of the launch's number. */
    struct gmc_cache_entry tensors[GMC_TENSOR_ENTRIES];
    struct gmc_cache_entry ranges[(GMC_CACHE_LEVELS - 1) * GMC_CACHE_ENTRIES + GMC_FINEST_ENTRIES];
    uint8_t cached[1 << GMC_CACHED_BITS]; /* a copy of the index's, which is slow to reach */
};
