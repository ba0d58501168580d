/* Loops whose checks can be made once, before they start. */
#pragma once

#include "instrument/check.h"

/* Consecutive blocks, entered only at the first. */
struct loop {
    uint32_t first_block, last_block;
    check_list checks; /* they cover every site that `hoisted` marks */
};

typedef ARRAY(struct loop) loop_list;

/* Finds the innermost such loops, in order, and marks their hoisted sites in an array with one flag for each site. */
void loops_find(const struct function *f, loop_list *loops, bool *hoisted);
void loops_deinit(loop_list *loops);
