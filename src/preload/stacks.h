/* Host stacks, interned in the journal. */
#pragma once

#include <stdint.h>

/* Loads libraries, so the caller holds no lock. */
void stacks_init(void);

/* The calling thread's stack, or 0 if stacks are switched off. */
uint32_t stacks_capture(void);
