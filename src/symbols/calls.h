/* Every call instruction in a cubin. Addresses are those of debug_section.h. */
#pragma once

#include "image/cubin.h"

#define CALLEE_INDIRECT 0
#define CALLEE_EXTERNAL UINT64_MAX

struct call_site {
    uint64_t after; /* where it returns to */
    uint64_t callee;
    bool absolute; /* the callee is given its return address in full, and not as an offset in the section */
};

typedef ARRAY(struct call_site) call_sites; /* in rising order */

call_sites calls_find(const struct cubin *cubin);

/* A new array with a flag for each function: whether it can run in a launch of `kernel`. */
bool *calls_reachable(const struct cubin *cubin, const call_sites *calls, uint32_t kernel);

/* Whether anything in its section rounds the stack pointer down. */
bool calls_realign_stack(const struct cubin_function *function);

/* The clone that holds an offset, or NULL for the function's own code. */
const struct cubin_clone *calls_clone_at(const struct cubin_function *function, uint32_t offset);
