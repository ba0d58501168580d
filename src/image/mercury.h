/* From sm_100 on, a cubin carries a second encoding of its code, Mercury, from which the driver may generate machine
 * code anew, without our checks. So a rewritten cubin leaves that out and calls itself plain machine code, as those of
 * earlier architectures do. */
#pragma once

#include "image/elf_output.h"

/* Does nothing to a cubin that has no Mercury code. */
void mercury_remove(struct elf_output *output);
