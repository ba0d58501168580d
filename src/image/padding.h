/* Unused bytes after each __device__ variable, so that an overrun does not land in its neighbour. */
#pragma once

#include "image/cubin.h"
#include "image/elf_output.h"

/* Sets the padding of each variable: 0 in a section whose layout something else may depend on. */
void padding_plan(struct cubin *cubin);

/* Moves the variables apart, with their symbols, initial values and the relocations on those. */
void padding_apply(const struct cubin *cubin, struct elf_output *output);
