/* The NVTX memory extension, through which any allocator can describe its pools. NVTX loads the library that
 * NVTX_INJECTION64_PATH names, and asks it to fill in a table of functions. The structures are those of
 * nvToolsExtMem.h, which older toolkits lack. A handle is the address of what it names. */
#include "base/memory.h"
#include "preload/call.h"
#include "preload/journal.h"
#include "preload/map.h"
#include "preload/pools.h"
#include "preload/session.h"
#include "preload/stacks.h"

enum { MODULE_MEMORY = 1, USAGE_SUB_ALLOCATOR = 1, TYPE_VIRTUAL_ADDRESS = 1, MESSAGE_ASCII = 1 };

struct module_info {
    uint16_t version, size, module, compatibility;
    size_t segment_count;
    struct {
        size_t id, slot_count;
        void **slots;
    } * segments;
};

struct range {
    size_t size;
    uint64_t start;
};

struct heap_description {
    uint32_t header, reserved, usage, type;
    size_t range_size;
    const struct range *range;
};

struct elements {
    size_t count, size;
    const char *bytes;
};

struct batch {
    uint32_t header, type;
    struct elements elements;
};

struct register_batch {
    uint32_t header, type;
    void *heap;
    struct elements elements;
    uint64_t *ret_handles;
};

struct name_description {
    uint32_t reference_type, name_type;
    uint64_t region;
    const char *name;
};

static struct map heaps; /* struct range, by handle */

static bool enabled(void)
{
    return session_checking() && session_wants(GMC_SETTING_NVTX);
}

static const void *element(const struct elements *elements, size_t index)
{
    return elements->bytes + index * elements->size;
}

static void *heap_register(void *domain, const struct heap_description *description)
{
    (void)domain;
    CALL_SCOPE();
    struct range *heap = xcalloc(1, sizeof *heap);
    bool usable = enabled() && description && description->usage == USAGE_SUB_ALLOCATOR &&
                  description->type == TYPE_VIRTUAL_ADDRESS && description->range;
    HOLD(LOCK_STATE);
    if (usable && pools_open(description->range->start, description->range->size))
        *heap = *description->range;
    map_put(&heaps, heap, heap);
    return heap;
}

static void heap_unregister(void *domain, void *handle)
{
    (void)domain;
    CALL_SCOPE();
    HOLD(LOCK_STATE);
    AUTO_FREE struct range *heap = map_remove(&heaps, handle);
    if (heap && enabled())
        pools_close(heap->start, heap->size);
}

static void free_region(struct block *block, void *stack)
{
    if (block_is_live(block) && block->leakable)
        pools_free(block, *(uint32_t *)stack);
}

/* A null handle names the heap of the whole process. */
static void heap_reset(void *domain, void *handle)
{
    (void)domain;
    CALL_SCOPE();
    if (!enabled())
        return;
    uint32_t stack = stacks_capture();
    HOLD(LOCK_STATE);
    const struct range *heap = handle ? map_get(&heaps, handle) : &(struct range){UINT64_MAX, 0};
    if (heap)
        registry_each(LAYER_POOLED, heap->start, heap->start + heap->size, free_region, &stack);
}

/* A region inside a live block that is no heap tells nothing new: the rest of that block stays valid. */
static struct block *add_region(const struct range *range, uint32_t stack)
{
    const struct block *outer = registry_find(LAYER_POOLED, range->start);
    struct block *block = block_is_live(outer) && !outer->leakable && block_holds(outer, range->start)
                              ? NULL
                              : pools_add(range->start, range->size, range->size, stack);
    if (block)
        block->leakable = true;
    return block;
}

static void regions_register(void *domain, const struct register_batch *batch)
{
    (void)domain;
    CALL_SCOPE();
    if (!batch || batch->type != TYPE_VIRTUAL_ADDRESS)
        return;
    uint32_t stack = enabled() ? stacks_capture() : 0;
    HOLD(LOCK_STATE);
    for (size_t i = 0; i < batch->elements.count; i++) {
        const struct range *range = element(&batch->elements, i);
        if (enabled())
            add_region(range, stack);
        if (batch->ret_handles)
            batch->ret_handles[i] = range->start;
    }
}

static void regions_resize(void *domain, const struct batch *batch)
{
    (void)domain;
    CALL_SCOPE();
    HOLD(LOCK_STATE);
    for (size_t i = 0; enabled() && batch && batch->type == TYPE_VIRTUAL_ADDRESS && i < batch->elements.count; i++) {
        const struct range *range = element(&batch->elements, i);
        const struct block *old = pools_find(range->start);
        struct gmc_block record = old ? old->record : (struct gmc_block){0};
        struct block *block = old ? add_region(range, record.alloc_stack) : NULL;
        if (block)
            registry_rename(block, record.name);
    }
}

static void regions_unregister(void *domain, const struct batch *batch)
{
    (void)domain;
    CALL_SCOPE();
    if (!enabled() || !batch)
        return;
    uint32_t stack = stacks_capture();
    HOLD(LOCK_STATE);
    for (size_t i = 0; i < batch->elements.count; i++)
        free_region(pools_find(*(const uint64_t *)element(&batch->elements, i)), &stack);
}

static void regions_name(void *domain, const struct batch *batch)
{
    (void)domain;
    CALL_SCOPE();
    HOLD(LOCK_STATE);
    for (size_t i = 0; enabled() && batch && i < batch->elements.count; i++) {
        const struct name_description *description = element(&batch->elements, i);
        struct block *block = registry_find_innermost(description->region);
        if (block_is_live(block) && description->name_type == MESSAGE_ASCII)
            registry_rename(block, journal_text(description->name));
    }
}

EXPORT int InitializeInjectionNvtxExtension(const struct module_info *info);
int InitializeInjectionNvtxExtension(const struct module_info *info)
{
    void *const functions[] = {heap_register,  heap_unregister,    heap_reset,  regions_register,
                               regions_resize, regions_unregister, regions_name};
    if (info->module != MODULE_MEMORY || !info->segment_count)
        return 1;
    for (size_t i = 0; i < COUNT_OF(functions) && i < info->segments->slot_count; i++)
        info->segments->slots[i] = functions[i];
    return 1;
}
