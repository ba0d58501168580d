/* Host stacks, interned in the journal. */
#pragma once

#include <stdint.h>

/* Loads libraries, so the caller holds no lock. */
void stacks_init(void);

/* The calling thread's stack, or 0 if stacks are switched off. */
uint32_t stacks_capture(void);
/* The same, but with only a few native frames if there are Python ones, which say more. */
uint32_t stacks_capture_briefly(void);
