/* The entries of a fatbin. */
#pragma once

#include "image/cursor.h"
#include "image/extent.h"

enum { FATBIN_WRAPPER_MAGIC = 0x466243b1 };
#define FATBIN_MAGIC 0xba55ed50U

enum fatbin_packing { FATBIN_RAW, FATBIN_LZ4, FATBIN_ZSTD, FATBIN_UNKNOWN_PACKING };

struct fatbin_entry {
    struct image_extent extent; /* header and payload; its kind may be IMAGE_UNKNOWN */
    unsigned sm;
    bool arch_specific, family_specific; /* sm_90a, sm_100f */
    struct cursor options;               /* of a cubin for sm_100 or later, a copy of its .nv.compat */
    enum fatbin_packing packing;
    const uint8_t *payload;
    size_t payload_size;
};

/* Steps over a whole fatbin and returns a cursor over its entries, which is failed if there is no sound header. */
struct cursor fatbin_entries(struct cursor *cursor);

/* False at the end, and at a damaged entry, which leaves the cursor failed. */
bool fatbin_next(struct cursor *entries, struct fatbin_entry *ret);

/* Whether the bytes begin with an entry's header. */
bool fatbin_is_entry(const void *bytes, size_t size);

/* Chooses as the driver does: the newest cubin that the GPU can run, else the newest PTX, else LTO IR. But PTX comes
 * before a cubin that could only run unchecked on this GPU. */
enum image_status fatbin_choose(struct cursor entries, unsigned sm, bool force_ptx, struct fatbin_entry *ret);
