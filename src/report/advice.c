#include "report/advice.h"

#include "report/stacks.h"

#define ADVISE(...) ARRAY_PUSH(*out, xasprintf(__VA_ARGS__))

enum { NEAR_NULL = 1 << 20 }; /* bytes on either side */

bool is_global_access(const struct finding *finding)
{
    return finding->access.space == GMC_SPACE_GLOBAL || finding->access.space == GMC_SPACE_GENERIC;
}

bool is_null_access(const struct finding *finding)
{
    return finding->kind == FINDING_OUT_OF_BOUNDS && is_global_access(finding) && finding->block.size == 0 &&
           finding->origin.size == 0 && finding->access.address + NEAR_NULL < 2 * NEAR_NULL;
}

bool is_wild_access(const struct finding *finding)
{
    const uint64_t beyond_any_index = UINT64_C(1) << 36; /* of 32 bits, with elements of 16 bytes */
    uint64_t offset = finding->access.address - finding->block.start;
    bool far = offset + beyond_any_index > finding->block.size + 2 * beyond_any_index;
    return finding->kind == FINDING_OUT_OF_BOUNDS && is_global_access(finding) && finding->origin.size == 0 &&
           (far || finding->block.start == 0 || finding->access.host_memory);
}

bool is_fortran(const struct finding *finding)
{
    return stack_has(&finding->device, frame_is_fortran) || stack_has(&finding->host, frame_is_fortran);
}

static void advise_raising(const struct finding *finding, const char *limit, const char *variable, lines *out)
{
    ADVISE("To raise the limit, call cudaDeviceSetLimit(%s, bytes) before the first launch.", limit);
    if (is_fortran(finding))
        ADVISE("With nvfortran, set %s instead.", variable);
}

/* An offset from the pointer's own allocation that a signed 32-bit product gives when it overflows. */
static bool has_wrapped(const struct finding *finding)
{
    const struct finding_block *block = finding->origin.size ? &finding->origin : &finding->block;
    int64_t offset = (int64_t)(finding->access.address - block->start);
    return block->size >= INT32_MAX && offset <= -(INT64_C(1) << 30);
}

/* An offset just short of 2^32 elements, of any small size. */
static bool has_gone_below_zero(const struct finding *finding)
{
    enum { LARGEST_ELEMENT = 32, NEAR = 1 << 20 };
    uint64_t offset = finding->access.address - finding->origin.start;
    return finding->origin.size && finding->origin.size < INT32_MAX && offset >> 32 < LARGEST_ELEMENT &&
           (uint32_t)offset > UINT32_MAX - NEAR;
}

static void advise_overrun(const struct finding *finding, lines *out)
{
    const struct finding_block *block = &finding->block;
    const struct finding_access *access = &finding->access;
    bool many =
        finding->counts.accesses && finding->counts.highest >= finding->counts.lowest && finding->counts.highest;
    uint64_t lowest = many ? finding->counts.lowest : access->address;
    uint64_t highest = many ? finding->counts.highest : access->address;
    uint64_t end = block->start + block->size;
    if (block->size == 0 || access->space == GMC_SPACE_LOCAL || finding->api.call)
        return;
    if (lowest == end && highest == end)
        ADVISE("Likely cause: an index is one too large, or the array is one element too short.");
    else if (lowest == end)
        ADVISE(
            "Likely cause: the accesses run on past the end, so a bounds test is missing or the array is too small.");
    else if (lowest == highest && lowest + access->size == block->start)
        ADVISE("Likely cause: an index of -1.");
    else if (lowest == highest && lowest >= block->start && lowest < end && access->size <= 32)
        ADVISE("Likely cause: the size is not a multiple of the width of this access.");
}

static void advise_out_of_bounds(const struct finding *finding, lines *out)
{
    if (is_null_access(finding) && finding->heap_exhausted) {
        if (is_fortran(finding))
            ADVISE("Likely cause: automatic arrays in a device routine, which each thread takes from that heap.");
        advise_raising(finding, "cudaLimitMallocHeapSize", "NV_ACC_CUDA_HEAPSIZE", out);
    } else if (finding->access.host_memory) {
        ADVISE("Copy the data to the device, or allocate it with cudaMallocManaged or cudaMallocHost.");
    } else if (has_wrapped(finding)) {
        ADVISE("Likely cause: an index overflowed 32 bits. Compute it in size_t.");
    } else if (has_gone_below_zero(finding)) {
        ADVISE("Likely cause: an unsigned 32-bit index went below zero.");
    } else if (is_wild_access(finding) && !is_null_access(finding)) {
        ADVISE("Likely cause: the pointer was never set, or was overwritten.");
    } else {
        advise_overrun(finding, out);
    }
}

static const char *function_that_frees(enum gmc_block_kind kind)
{
    static const char *const functions[GMC_BLOCK_HEAP + 1] = {
        [GMC_BLOCK_DEVICE] = "cudaFree",
        [GMC_BLOCK_MANAGED] = "cudaFree",
        [GMC_BLOCK_PINNED] = "cudaFreeHost",
        [GMC_BLOCK_REGISTERED] = "cudaHostUnregister",
        [GMC_BLOCK_STREAM_ORDERED] = "cudaFreeAsync or cudaFree",
        [GMC_BLOCK_MAPPING] = "cuMemUnmap",
        [GMC_BLOCK_SUBALLOCATION] = "the allocator that it came from",
        [GMC_BLOCK_HEAP] = "free or delete in a kernel",
    };
    return functions[kind];
}

void advise(const struct finding *finding, lines *out)
{
    switch (finding->kind) {
    case FINDING_OUT_OF_BOUNDS:
        advise_out_of_bounds(finding, out);
        break;
    case FINDING_MISALIGNED:
        ADVISE("On a GPU this is fatal, not merely slow. Look for a cast to a wider type.");
        break;
    case FINDING_USE_AFTER_FREE:
        if (finding->block.kind == GMC_BLOCK_STREAM_ORDERED)
            ADVISE("The free must come after this work in its stream, or wait for it with an event.");
        break;
    case FINDING_USE_BEFORE_ALLOC:
        ADVISE("Make this stream wait for the allocating one, with an event.");
        break;
    case FINDING_USE_AFTER_SCOPE:
        ADVISE("Likely cause: a function returned or stored the address of a local variable.");
        break;
    case FINDING_CROSS_ALLOCATION:
        ADVISE("The access ran. Unless it is meant, an index is far out of range.");
        break;
    case FINDING_MISMATCHED_FREE:
        if (function_that_frees(finding->block.kind))
            ADVISE("Release it with %s.", function_that_frees(finding->block.kind));
        break;
    case FINDING_STACK_OVERFLOW:
        advise_raising(finding, "cudaLimitStackSize", "NV_ACC_CUDA_STACKSIZE", out);
        break;
    case FINDING_EXCEPTION:
        if (!finding->has_thread)
            ADVISE("For the thread and the line, run again with --locate-exceptions.");
        break;
    case FINDING_GPU_FAILURE:
        ADVISE("This points away from the code. Check the card's temperature and power, and the system log for Xid.");
        break;
    default:
        break;
    }
}
