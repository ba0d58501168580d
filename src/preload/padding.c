#include "preload/padding.h"

#include <sys/param.h>

#include "base/memory.h"
#include "preload/registry.h"
#include "preload/session.h"

#define MAX_PADDED_BYTES ((uint64_t)1 << 48) /* the driver refuses more, and the sums here cannot wrap */

enum {
    MIB = 1 << 20,
    LEAST = 256,
    /* The driver packs requests into pages in steps of 512 bytes, and gives those larger than a page whole pages. No
     * two above half a page fit into one. */
    SMALL_LIMIT = MIB,
    SMALL_STEP = 512,
    PAGE = 2 * MIB,
    /* What all padding together may cost, besides a share of the program's own memory. With a context's state, the
     * larger of these stays below 128 MiB. */
    GENEROUS_BUDGET = 32 * MIB,
    LEAST_BUDGET = 120 * MIB - GMC_DEVICE_STATE_BYTES,
};

static uint64_t footprint(uint64_t size)
{
    return size <= SMALL_LIMIT ? ROUND_UP(size, SMALL_STEP) : ROUND_UP(size, PAGE);
}

static struct padded pad(uint64_t size, uint64_t padding)
{
    uint64_t padded = ROUND_UP(size + padding, SMALL_STEP);
    return (struct padded){padded, footprint(padded) - footprint(size)};
}

static struct padded choose(uint64_t size, uint64_t row)
{
    if (!size || size > MAX_PADDED_BYTES || !settings.padding)
        return (struct padded){size, 0};
    if (settings.padding != GMC_AUTOMATIC)
        return pad(size, MIN(settings.padding, MAX_PADDED_BYTES));

    /* A 64th of an array holds a whole row of it, unless it has few rows. */
    uint64_t wanted = MAX(MAX(LEAST, row), MAX(MIN(size, 4096), MIN(size / 64, PAGE)));
    uint64_t share = (registry_live_bytes() + size) / 40, spent = registry_padding_cost();
    struct padded generous = pad(size, wanted), least = pad(size, LEAST);
    if (!generous.cost || spent + generous.cost <= GENEROUS_BUDGET + share)
        return generous;
    return !least.cost || spent + least.cost <= LEAST_BUDGET + share ? least : pad(size, 0);
}

struct padded padding_for_allocation(enum gmc_block_kind kind, uint64_t size, uint64_t row)
{
    if (kind == GMC_BLOCK_STREAM_ORDERED) {
        uint64_t padding = padding_for_pooled(size);
        return (struct padded){padding ? ROUND_UP(size + padding, SMALL_STEP) : size, 0};
    }
    struct padded padded = choose(size, row);
    if (kind == GMC_BLOCK_DEVICE && padded.size > PAGE && padded.size <= MAX_PADDED_BYTES)
        padded.size = ROUND_UP(padded.size, PAGE); /* the rest of the last page costs nothing */
    return padded;
}

uint64_t padding_for_pooled(uint64_t size)
{
    if (!size || size > MAX_PADDED_BYTES)
        return 0;
    return settings.padding == GMC_AUTOMATIC ? MAX(LEAST, MIN(size / 64, MIB / 16))
                                             : MIN(settings.padding, MAX_PADDED_BYTES);
}
