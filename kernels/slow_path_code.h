/* The machine code of slow_path.cu, ready to run from any address. Its entry point is its first byte. */
#pragma once

#include <stddef.h>

/* NULL if this build has none that such a GPU can run. */
const unsigned char *gmc_slow_path_code(unsigned sm, size_t *size);
