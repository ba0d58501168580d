/* The variable at or near an address in shared, local or constant memory. */
#pragma once

#include "symbols/debug_info.h"
#include "symbols/device.h"
#include "symbols/unwind.h"

/* A new string, with dimensions if `info` has them. */
char *variable_describe(const struct debug_info *info, const char *symbol);

/* The size of a variable, and its offset from the stack pointer on entry; 0 if it is not on the stack. */
uint64_t variable_on_stack(Dwarf_Debug dwarf, Dwarf_Off variable, uint32_t *ret_offset);

bool variable_find_shared(const struct cubin *cubin, const struct debug_info *info, const struct gmc_fault *fault,
                          struct device_variable *ret);
bool variable_find_constant(const struct cubin *cubin, const struct debug_info *info, const struct gmc_fault *fault,
                            struct device_variable *ret);
bool variable_find_local(struct debug_info *info, const struct unwound_stack *stack, uint64_t address,
                         struct device_variable *ret);
