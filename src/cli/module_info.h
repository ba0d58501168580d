/* The gmc_module_info that goes with a rewritten cubin: building it, and looking things up in it afterwards. */
#pragma once

#include "cli/filters.h"
#include "gmemcheck/protocol.h"
#include "instrument/instrument.h"

struct module_info {
    uint8_t *bytes; /* NULL if the module was not rewritten */
    size_t size;
};

struct module_info module_info_build(const struct cubin *cubin, const struct instrumented *result,
                                     const struct filters *filters);

/* The kernel whose plan is for this function, or NULL. */
const struct gmc_kernel_info *module_info_kernel(const struct module_info *info, uint32_t function);

const char *module_info_name(const struct module_info *info, const struct gmc_kernel_info *kernel);

/* The argument, counted from 1, that a pointer rule reads; 0 if it reads none or several. */
uint32_t module_info_argument(const struct module_info *info, const struct gmc_kernel_info *kernel, uint32_t pointer);
