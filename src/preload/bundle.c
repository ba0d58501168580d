#include "preload/bundle.h"

#include <string.h>

#include "image/compat.h"
#include "image/cuda_elf.h"
#include "image/fatbin.h"
#include "image/fatbin_format.h"

/* The header as nvcc writes it for an entry that is not packed. */
struct inner_header {
    struct entry_header fixed; /* its `options` is the offset of `option_text`, or 0 */
    struct {
        uint32_t offset, size;
    } option_text;
    uint64_t unused;
};

static const struct inner_header cubin_header = {
    .fixed = {ENTRY_CUBIN, ENTRY_VERSION, sizeof(struct entry_header), .major = 1, .minor = 8, .flags = 0x11}};
static const struct inner_header ptx_header = {
    .fixed = {ENTRY_PTX, ENTRY_VERSION, sizeof ptx_header, .options = offsetof(struct inner_header, option_text),
              .major = 7, .flags = 0x11},
    .option_text.offset = offsetof(struct inner_header, unused),
};

/* Adds `room` bytes, of which those after the first `size` are zeros. */
static void append(struct fatbin_header **fatbin, const void *bytes, size_t size, size_t room)
{
    size_t used = sizeof **fatbin + (*fatbin)->size;
    *fatbin = xreallocarray(*fatbin, 1, used + room);
    char *place = memcpy((char *)*fatbin + used, bytes, size);
    memset(place + size, 0, room - size);
    (*fatbin)->size += room;
}

static void append_entry(struct fatbin_header **fatbin, struct inner_header header, unsigned sm, const void *bytes,
                         size_t size)
{
    header.fixed.sm = sm;
    header.fixed.padded_size = ROUND_UP(size + 1, 8);
    append(fatbin, &header, header.fixed.header_size, header.fixed.header_size);
    append(fatbin, bytes, size, header.fixed.padded_size);
}

/* A bare cubin serves one family of GPUs, and another part has it. */
static void append_original(struct fatbin_header **fatbin, const struct image *image, unsigned sm)
{
    struct image_extent extent;
    if (rewrite_find_code(image, sm, &extent))
        return;
    if (fatbin_is_entry(extent.bytes, extent.size))
        append(fatbin, extent.bytes, extent.size, extent.size);
    else if (extent.kind == IMAGE_PTX)
        append_entry(fatbin, ptx_header, sm, extent.bytes, extent.size);
}

/* A GPU takes the newest cubin of its family that it can run. Two GPUs of one family may have started from the same
 * cubin, so theirs are labelled with the GPU's architecture in place of the code's. */
static unsigned label_of(const struct bundle *bundle, const struct rewritten *part)
{
    ARRAY_EACH (other, bundle->parts) {
        if (other != part && other->sm / 10 == part->sm / 10)
            return part->sm;
    }
    return cubin_header_sm(part->cubin.bytes);
}

static void *pack(const struct bundle *bundle, const struct image *image)
{
    struct fatbin_header *fatbin = xcalloc(1, sizeof *fatbin);
    *fatbin = (struct fatbin_header){FATBIN_MAGIC, 1, sizeof *fatbin, 0};
    ARRAY_EACH (part, bundle->parts) {
        if (part->cubin.bytes)
            append_entry(&fatbin, cubin_header, label_of(bundle, part), part->cubin.bytes, part->cubin.size);
        else
            append_original(&fatbin, image, part->sm);
    }
    return fatbin;
}

/* A GPU with no cubin of its own might be given another's, whose kernels expect arguments that it would not get. */
static bool is_ambiguous(const struct bundle *bundle)
{
    ARRAY_EACH (part, bundle->parts) {
        ARRAY_EACH (other, bundle->parts) {
            if (!part->cubin.bytes && other->cubin.bytes && compat_is_accepted(other->sm, part->sm))
                return true;
        }
    }
    return false;
}

static void add_part(struct bundle *bundle, const struct image *image, CUdevice device)
{
    unsigned sm = driver_sm(device);
    ARRAY_EACH (part, bundle->parts) {
        if (part->sm == sm)
            return;
    }
    struct rewritten part =
        image->bytes ? rewrite_image(image, device) : (struct rewritten){.reason = "its file could not be read"};
    part.sm = sm;
    struct rewritten *last = ARRAY_PUSH(bundle->parts, part), *first = bundle->parts.items;
    if (!first->cubin.bytes) {
        *last = *first;
        *first = part;
    }
}

struct bundle bundle_create(const struct image *image, const struct context *context)
{
    struct bundle bundle = {0};
    int count = 0;
    add_part(&bundle, image, context ? context->device : 0);
    if (!context)
        driver.cuDeviceGetCount(&count);
    for (CUdevice device = 1; device < count; device++)
        add_part(&bundle, image, device);
    if (bundle.parts.count == 1 || !bundle_bytes(&bundle))
        return bundle;
    /* The driver would pass over the cubins of a fatbin if it is made to compile PTX. */
    if (is_ambiguous(&bundle) || rewrite_forces_ptx())
        bundle_decline(
            &bundle,
            "it cannot be rewritten for all the visible GPUs at once; choose one kind with CUDA_VISIBLE_DEVICES");
    else
        bundle.fatbin = pack(&bundle, image);
    return bundle;
}

void bundle_deinit(struct bundle *bundle)
{
    ARRAY_EACH (part, bundle->parts)
        rewritten_deinit(part);
    free(bundle->parts.items);
    free(bundle->fatbin);
}

const void *bundle_bytes(const struct bundle *bundle)
{
    return bundle->fatbin ?: bundle->parts.items->cubin.bytes;
}

void bundle_decline(struct bundle *bundle, const char *reason)
{
    bundle_deinit(bundle);
    *bundle = (struct bundle){0};
    ARRAY_PUSH(bundle->parts, {.reason = reason});
}
