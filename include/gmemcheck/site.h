/* How rewritten code calls the slow path, and the cache that the slow path keeps for it. */
#pragma once

#include "gmemcheck/faults.h"
#include "gmemcheck/launch.h"

enum gmc_shape {
    GMC_SHAPE_PLAIN,
    GMC_SHAPE_ZERO_FILL, /* the address's low bits count the bytes at the end that are not read */
    GMC_SHAPE_MATRIX,    /* the whole warp takes part, and the first `detail` * 8 lanes each give a row */
    GMC_SHAPE_BARRIER,   /* others wait for it, so it cannot be dropped */
    GMC_SHAPE_BULK,      /* one copy for the warp; operand 0 has its length in units of 16 bytes */
    GMC_SHAPE_TENSOR,    /* the address is a tensor map's; operand 0 is the shared address, `detail` the rank */
    /* These are events, not accesses. */
    GMC_SHAPE_GROW_STACK, /* by -offset bytes */
    GMC_SHAPE_MAP_EDITED, /* the tensor map at the address is about to be used anew */
    GMC_SHAPE_TRAP,
    GMC_SHAPE_ASSERT,
    GMC_SHAPE_ALLOCATED, /* malloc has returned; its argument is at the top of the stack */
    GMC_SHAPE_FREE,      /* free is about to be called */
};

enum {
    GMC_SITE_NO_POINTER = 31,
    GMC_SITE_MAX_INSNS = 1 << 20,
    GMC_SITE_SAVED_REGISTERS = 22, /* all that the slow path may change */
    /* Indices in gmc_frame.operands. */
    GMC_OPERAND_LIMIT = 0, /* the size of a constant bank, or the stack's lowest address */
    GMC_OPERAND_BARRIER = 1,
    GMC_OPERAND_COORDINATES = 2,
    /* `detail` of a plain access. */
    GMC_DETAIL_MAY_DANGLE = 1,   /* its address may be that of a frame that has ended */
    GMC_DETAIL_EXACT_ORIGIN = 2, /* the code reaches it from `pointer` by adding an index, and in no other way */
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
        uint32_t lead : 4, trail : 4; /* unused bytes at the ends of a widened load */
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
    uint32_t borrowed_predicate, barrier, unused;
    uint32_t borrowed[8]; /* for the fast path, when it has no free registers */
};

/* Says that addresses whose high word is `tag` are valid from `low` up to `high`, in launches of that epoch. The ends
 * are low words, less than 1 GiB from the granule that the entry is for. */
struct __attribute__((aligned(16))) gmc_cache_entry {
    uint32_t low, high, tag, epoch;
};

/* A granule goes to the first level in which it does not belong to another allocation. */
enum { GMC_CACHE_LEVELS = 3, GMC_CACHE_ENTRIES = 1 << 17, GMC_TENSOR_SHIFT = 6, GMC_TENSOR_ENTRIES = 1 << 12 };

GMC_INLINE unsigned gmc_cache_shift(unsigned level)
{
    return 21 - 6 * level;
}

/* The start of a context's state. Each table is indexed by (address >> shift) + the launch's salt. */
struct gmc_state {
    uint8_t code[1 << 17];
    /* For tensor maps that lie within one allocation: `low` and `high` are the shared offsets at which a box fits,
     * `tag` is the low word of the map's address, and `epoch` the low word of the launch's number. */
    struct gmc_cache_entry tensors[GMC_TENSOR_ENTRIES];
    struct gmc_cache_entry ranges[GMC_CACHE_LEVELS][GMC_CACHE_ENTRIES];
};
