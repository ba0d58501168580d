/* The headers of a fatbin and of its entries, as they lie in the file. */
#pragma once

#include <stdint.h>

struct fatbin_header {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t size;
};

struct entry_header {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t padded_size;
    uint32_t packed_size, options;
    uint16_t minor, major;
    uint32_t sm, name, name_size;
    uint64_t flags, lto, unpacked_size;
};

enum { ENTRY_PTX = 1, ENTRY_CUBIN = 2, ENTRY_LTO = 8, ENTRY_VERSION = 0x0101 };
