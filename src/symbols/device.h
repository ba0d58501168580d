/* Places, call stacks and variables in device code. Debug information is read on first use; where it is missing or
 * damaged the answers have less in them, so nothing here fails. One thread at a time may use an instance. */
#pragma once

#include "gmemcheck/faults.h"
#include "image/cubin.h"
#include "symbols/frames.h"

struct device_symbols;

/* `cubin` is the original, and must outlive the result. */
struct device_symbols *device_symbols_create(const struct cubin *cubin);
void device_symbols_destroy(struct device_symbols *symbols);

/* Appends the function at an offset into a text section, after the functions inlined there. Appends nothing if the
 * cubin has no such place. */
void device_symbols_locate(struct device_symbols *symbols, uint32_t function, uint32_t offset, source_frames *frames);

/* Appends the faulting place and then its callers, as far as the fault's registers and stack reach. Returns whether the
 * last frame is a kernel. Where several calls in one function fit, its frame has offset 0, and a line only if they
 * share it. */
bool device_symbols_backtrace(struct device_symbols *symbols, const struct gmc_fault *fault, source_frames *frames);

/* Whether a launch of that kernel can make a call through a pointer. */
bool device_symbols_calls_indirectly(struct device_symbols *symbols, uint32_t kernel);

struct device_variable {
    char *name;           /* with its dimensions where they are known: "tile[32][33]". The caller frees it */
    uint64_t start, size; /* in the terms of gmc_fault.address */
};

/* Finds the shared, local or constant variable that holds the fault's address, or else the nearest one. Shared and
 * local variables are known only in -G builds. */
bool device_symbols_variable(struct device_symbols *symbols, const struct gmc_fault *fault,
                             struct device_variable *ret);

/* A new string that names a __device__ or __constant__ variable as above, given its symbol. */
char *device_symbols_describe(struct device_symbols *symbols, const char *symbol);
