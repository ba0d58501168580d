/* What is known for certain about the low bits of addresses, so that most need no test of their alignment. */
#pragma once

#include "instrument/function.h"

/* Sets the `residue` of every site. */
void residues_find(struct function *f);
