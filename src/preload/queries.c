/* Hooks that answer questions about memory as if there were no padding and no quarantine. */
#include <sys/param.h>

#include "preload/allocations.h"
#include "preload/context.h"
#include "preload/quarantine.h"
#include "preload/stream_quarantine.h"

/* For padding and quarantined blocks, the driver is asked about an address that it does not know either. */
static CUdeviceptr address_to_ask(CUdeviceptr address)
{
    static const char unknown_to_driver;
    HOLD(LOCK_STATE);
    const struct block *block = registry_find(LAYER_DRIVER, address);
    bool hidden = block && (block->held || (block_is_live(block) && !block_holds(block, address)));
    return hidden ? (uintptr_t)&unknown_to_driver : address;
}

static void restore_size(size_t *size, CUdeviceptr address)
{
    if (size)
        *size = allocation_own_size(address, *size);
}

CUresult on_address_range(struct call *call, CUdeviceptr *ret_start, size_t *ret_size, CUdeviceptr address)
{
    CUresult result = FORWARD(cuMemGetAddressRange_v2)(ret_start, ret_size, address_to_ask(address));
    if (!result)
        restore_size(ret_size, address);
    return result;
}

CUresult on_pointer_attribute(struct call *call, void *ret, CUpointer_attribute attribute, CUdeviceptr address)
{
    CUresult result = FORWARD(cuPointerGetAttribute)(ret, attribute, address_to_ask(address));
    if (!result && attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
        restore_size(ret, address);
    return result;
}

CUresult on_pointer_attributes(struct call *call, unsigned count, CUpointer_attribute *attributes, void **ret,
                               CUdeviceptr address)
{
    CUdeviceptr asked = address_to_ask(address);
    CUresult result = FORWARD(cuPointerGetAttributes)(count, attributes, ret, asked);
    for (unsigned i = 0; !result && i < count; i++) {
        if (attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
            restore_size(ret[i], address);
        else if (attributes[i] == CU_POINTER_ATTRIBUTE_HOST_POINTER && *(CUdeviceptr *)ret[i] == asked)
            *(CUdeviceptr *)ret[i] = address;
    }
    return result;
}

/* The quarantine is given back before any allocation fails, so it counts as free. */
CUresult on_memory_info(struct call *call, size_t *ret_free, size_t *ret_total)
{
    const struct context *context = context_current();
    CUresult result = FORWARD(cuMemGetInfo_v2)(ret_free, ret_total);
    HOLD(LOCK_STATE);
    if (!result && ret_free && context)
        *ret_free = MIN(*ret_free + quarantine_device_bytes(context->device) + stream_quarantine_bytes(context->device),
                        context->memory_bytes);
    return result;
}
