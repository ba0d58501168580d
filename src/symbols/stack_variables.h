/* The variables that the functions of a -G cubin keep on the stack. */
#pragma once

#include "image/cubin.h"

struct stack_variable {
    int32_t offset; /* from the stack pointer on entry */
    uint32_t size;
};

typedef ARRAY(struct stack_variable) stack_variable_list;

/* Adds to `lists`, which has one for each of the cubin's functions. */
void stack_variables_find(const struct cubin *cubin, stack_variable_list *lists);
