/* Unused bytes after each __device__ and __managed__ variable, so that an overrun does not land in its neighbour.
 * The driver allocates each variable on its own, by the size of its symbol, so the padding is counted in that size. */
#pragma once

#include "image/cubin.h"
#include "image/elf_output.h"

/* Sets the padding of each variable: 0 in a section whose layout something else may depend on. */
void padding_plan(struct cubin *cubin);

/* Enlarges the variables and moves them apart, with their initial values and the relocations on those. */
void padding_apply(const struct cubin *cubin, struct elf_output *output);
