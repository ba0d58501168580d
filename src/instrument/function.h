/* One text section on its way through the rewriter. */
#pragma once

#include "instrument/instrument.h"
#include "sass/access.h"
#include "sass/arch.h"
#include "sass/pending.h"
#include "symbols/stack_variables.h"

/* How an access is checked before it comes to the slow path. */
enum method {
    METHOD_ARGUMENT, /* against the bounds of the allocation that its pointer was traced to */
    METHOD_MEMO,     /* against bounds that the warp remembers, and on a miss as a lookup */
    METHOD_SHARED,
    METHOD_LOCAL,
    METHOD_CONSTANT,
    METHOD_OBJECT,          /* see objects.h */
    METHOD_TENSOR_ARGUMENT, /* against what the launch says about the tensor maps among its arguments */
    /* Each of these has a branch of its own. */
    METHOD_LOOKUP, /* against the cache of valid ranges; a generic address also against the two windows */
    METHOD_TENSOR, /* against the cache of tensor maps that were found valid */

    METHOD_STACK,
    METHOD_CONTROL, /* see control.h */
    METHOD_SLOW,    /* not at all: the slow path sees it every time */
};

/* In its low `bits`, a number equals `value` plus one of the kernel's 64-bit parameter words. */
struct residue {
    uint8_t bits : 3, value : 5;
    uint8_t word; /* 1 + its offset in units of 8 bytes; 0 for none */
};

/* An access, or an event, that needs a check. */
struct site {
    uint32_t index; /* of its instruction */
    struct sass_access access;
    uint8_t method;       /* enum method */
    uint8_t likely_space; /* of a generic address */
    uint8_t pointer;      /* its pointer rule, or GMC_SITE_NO_POINTER */

    uint8_t half_address;  /* the register with the true address of an emulated 16-bit atomic, or SASS_RZ */
    uint8_t verdict;       /* the predicate that the slow path answers in */
    bool borrows_verdict;  /* it is live, and must be put back */
    uint8_t root_register; /* a pair that still holds the loaded pointer that its address came from, or SASS_RZ */
    uint8_t memo;
    struct residue residue; /* of its address without the offset */
    uint8_t guess;          /* the pointer rule that its address may have come from, or GMC_SITE_NO_POINTER */
    uint32_t object_start, object_size; /* an offset in its space; from R1 if that is local */
    uint32_t roots;                     /* 1 + an index in the function's `root_sets`; 0 if they are not known */
    uint32_t latest_load;               /* the last instruction up to here that loads one of them, or UINT32_MAX */
};

/* A root is the offset of a 64-bit parameter or, from ROOT_LOADED on, stands for an instruction that loads 64 bits. */
enum { ROOT_LOADED = 0x8000, MAX_ROOTS = 15 };

struct root_set {
    uint16_t count, roots[MAX_ROOTS]; /* ascending */
};

/* See memo.h. It passes a base register from which the bytes from `first` to `end` are valid. */
struct memo {
    uint16_t low, high; /* uniform register pairs */
    int32_t first, end;
    uint8_t guess;
};

struct function {
    const struct cubin *cubin;
    const struct cubin_function *source;
    const struct sass_arch *arch;
    const struct instrument_options *options;
    uint32_t number; /* among the cubin's functions */
    stack_variable_list stack_variables;

    struct sass_graph graph;
    uint32_t *original; /* for each instruction, its index before any reordering */
    ARRAY(struct site) sites;
    uint32_t *first_site; /* for each instruction, and one more */

    ARRAY(uint32_t) stack_moves; /* the instructions that write R1 */
    struct sass_regset *live_out;
    struct sass_pending *pending_in;
    struct sass_regset tensor_registers;    /* slow to settle, so poor as scratch */
    struct sass_regset warpgroup_registers; /* read and written long after their instruction has issued */
    bool parks;                             /* it keeps values in the hidden register for the program counter */

    bool resizes;       /* it uses USETMAXREG */
    bool may_cluster;   /* the top byte of its shared addresses need not be 0 */
    unsigned registers; /* the count so far */

    uint32_t launch;         /* the offset of the gmc_launch in bank 0 */
    uint32_t launch_room;    /* bytes that the added parameter may take */
    bool launches;           /* its module launches kernels from the device */
    bool allocates;          /* its module calls malloc */
    uint32_t largest_shared; /* of those, the most static shared memory */
    bool indexes_params;     /* it takes pointers from an array among its parameters */
    uint32_t spare_ranges, tensor_slots;
    ARRAY(struct root_set) root_sets;
    ARRAY(struct memo) memos;
    ARRAY(struct gmc_pointer_rule) pointers;
    ARRAY(struct gmc_bound_rule) bounds;

    uint64_t accesses, out_of_scope;
    ARRAY(struct unchecked_accesses) unchecked;
    bool calls_out;            /* it calls other sections */
    bool returns_from_outside; /* it calls them, or the driver, and goes on */
    bool grows_stack;
    bool allocates_stack; /* by an amount that is not fixed */
};

#define EACH_SITE(site, f, begin, end)                                  \
    for (struct site *site = (f)->sites.items + (f)->first_site[begin]; \
         (site) < (f)->sites.items + (f)->first_site[end]; (site)++)

/* Rewrites the function whose first five fields and those about the launch are set. With a `refusal`, it only counts
 * the accesses as unchecked for that reason. It keeps the rules and the counts. */
void function_rewrite(struct function *f, const char *refusal, struct cubin_edit *edit);
void function_deinit(struct function *f);

void function_count_unchecked(struct function *f, uint32_t index, const char *reason);

/* The offset in bank 0 of the gmc_bound for these accesses; 0 if the launch has no room for it. */
uint32_t function_bound(struct function *f, struct gmc_bound_rule rule);

/* The index of a pointer rule, or GMC_SITE_NO_POINTER if the launch has no room for it. */
unsigned function_pointer(struct function *f, const struct gmc_pointer_rule *rule);

/* The instructions of the clone around one, or of the code before the first clone. Returns whether it is a clone. */
bool function_clone_at(const struct function *f, uint32_t index, uint32_t *begin, uint32_t *end);

/* Whether another thread may be known to have freed a block of the device heap once an instruction is over. A lookup
 * must not be made before it, for an access after it. */
static inline bool function_may_learn_of_free(const struct function *f, const struct sass_insn *insn)
{
    return f->allocates && (insn->opcode == SASS_BAR || insn->opcode == SASS_MEMBAR);
}

/* The relocation on an instruction, and the one at an offset in bank 4; NULL if there is none. */
const struct cubin_reloc *function_reloc_at(const struct function *f, uint32_t index);
const struct cubin_reloc *function_address_slot(const struct function *f, uint32_t offset);

/* The bytes of a constant bank that the program may read. */
uint32_t function_bank_size(const struct function *f, unsigned bank);

/* The offset in bank 0 of the limits for the tensor slots. */
uint32_t function_tensor_limits(const struct function *f);

uint32_t function_launch_size(const struct function *f);
