/* The machine code of slow_path.cu, ready to run from any address. Its entry point is its first byte. */
#pragma once

#include <stddef.h>

extern const unsigned char gmc_slow_path_code[];
extern const size_t gmc_slow_path_code_size;
