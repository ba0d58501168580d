/* What runs when a fast check misses: it judges the effective address, records a fault, and says whether the
 * instruction may run. */
#include "judge.cuh"
#include "tensor.cuh"

/* The bytes of one access, with the space that a generic address lies in resolved. */
struct span {
    uint64_t address, size;
    uint32_t space;
    bool misaligned;
};

DEVICE bool predicate_holds(const call &c, uint32_t predicate)
{
    return ((FRAME(c, predicates) | 0x80) >> (predicate & 7) ^ predicate >> 3) & 1;
}

DEVICE uint64_t base_address(const call &c)
{
    uint64_t base = c.what.base_words == 2 ? load_local_pair(FRAME_AT(c, base))
                    : c.what.base_words    ? FRAME(c, base)
                                           : 0;
    return base + (c.what.has_uniform ? load_local_pair(FRAME_AT(c, uniform)) : 0);
}

DEVICE bool is_copy(const call &c)
{
    return c.what.shape == GMC_SHAPE_BULK || c.what.shape == GMC_SHAPE_TENSOR;
}

DEVICE bool takes_part(const call &c)
{
    if (is_copy(c))
        return lane() == __ffs(FRAME(c, lanes)) - 1;
    if (c.what.shape == GMC_SHAPE_MATRIX)
        return lane() < 8 * c.where.detail;
    return predicate_holds(c, c.what.condition);
}

/* With clusters, the window has 16 MiB for each block. */
constexpr uint64_t SHARED_WINDOW_BYTES = __CUDA_ARCH__ >= 900 ? 1ULL << 32 : 1 << 24;

DEVICE uint64_t shared_window()
{
    return (uint64_t)__cvta_shared_to_generic(0) / SHARED_WINDOW_BYTES * SHARED_WINDOW_BYTES;
}

DEVICE span span_of(const call &c, int32_t offset)
{
    span s = {base_address(c) + offset, 1U << c.what.size_log2, c.what.space};
    uint32_t residue = s.address & (s.size - 1);
    if (c.what.shape == GMC_SHAPE_ZERO_FILL) {
        s.address -= residue;
        s.size -= residue;
    } else if (c.what.shape == GMC_SHAPE_BULK) {
        s.size *= operand(c, 0) & GMC_SITE_BULK_LENGTH;
        s.misaligned = residue && s.size;
    } else if (c.what.shape == GMC_SHAPE_PROBE) {
        s.size = c.where.insn;
    } else if (residue) {
        s.misaligned = true;
    } else {
        s.address += c.where.lead << (s.size > 16);
        s.size -= (c.where.lead + c.where.trail) << (s.size > 16);
    }
    if (s.space == GMC_SITE_GENERIC_CONSTANT) {
        s.space = GMC_SPACE_CONSTANT;
        s.address -= bank0<uint64_t>(BANK_CONSTANT_WINDOW);
    } else if (s.space >= GMC_SPACE_GENERIC) {
        /* The stack is at the top of its window, so it takes little to overrun both. */
        uint32_t local_reach = c.what.space == GMC_SITE_GENERIC_LOCAL ? 1 << 26 : 1 << 24;
        uint64_t local = s.address - bank0<uint64_t>(BANK_LOCAL_WINDOW);
        uint64_t shared = s.address - shared_window();
        s.space = shared < SHARED_WINDOW_BYTES ? GMC_SPACE_SHARED
                  : local < local_reach        ? GMC_SPACE_LOCAL
                                               : GMC_SPACE_GLOBAL;
        s.address = s.space == GMC_SPACE_SHARED ? shared : s.space == GMC_SPACE_LOCAL ? local : s.address;
    }
    return s;
}

/* A tensor copy is judged in steps, until one settles it: the map itself, the box in shared memory, all that the map
 * describes, and then the two ends of the box, whose rows may lie in different allocations. */
enum tensor_step { STEP_MAP, STEP_SHARED, STEP_WHOLE, STEP_FIRST, STEP_LAST, STEP_DONE };

DEVICE gmc_tensor tensor_map_of(const call &c)
{
    return global_pointer<gmc_tensor_map>(base_address(c));
}

DEVICE span tensor_span(const call &c, unsigned step)
{
    gmc_tensor map = tensor_map_of(c);
    if (step == STEP_SHARED)
        return {operand(c, 0), gmc_tensor_box_bytes(map), GMC_SPACE_SHARED, (operand(c, 0) & 127) != 0};
    if (step == STEP_WHOLE)
        return {map->base, gmc_tensor_bytes(map), GMC_SPACE_GLOBAL};
    range extent = box_extent(c, map);
    uint64_t size = extent.end ? gmc_tensor_element_bytes(map) : 0;
    return {step == STEP_LAST ? extent.end - size : extent.start, size, GMC_SPACE_GLOBAL};
}

DEVICE verdict judge_span(const call &c, const span &s, range &valid)
{
    verdict v = {};
    if (!s.size)
        return v;
    if (s.space == GMC_SPACE_SHARED)
        v = judge_shared(c, s.address, s.size);
    else if (s.space == GMC_SPACE_LOCAL)
        v = judge_local(c, s.address, s.size);
    else if (s.space == GMC_SPACE_CONSTANT)
        v = judge_object(c, GMC_SPACE_CONSTANT, s.address, s.size, 0);
    else
        v = judge_global(c, s.address, s.size, s.misaligned, valid);
    if (s.misaligned && (!v.kind || !is_proven(v.kind)))
        v.kind = GMC_FAULT_MISALIGNED;
    return v;
}

DEVICE verdict judge_access(const call &c, int32_t offset)
{
    bool tensor = c.what.shape == GMC_SHAPE_TENSOR;
#pragma unroll 1
    for (unsigned step = STEP_MAP; step < STEP_DONE; step++) {
        range valid = {};
        span s = step == STEP_MAP ? span_of(c, offset) : tensor_span(c, step);
        verdict v = judge_span(c, s, valid);
        if (valid.end && (!v.kind || c.what.shape != GMC_SHAPE_PROBE) &&
            cache_fill(c, tensor ? s.address : base_address(c), valid))
            tell_lead(c, s.address);
        if (!tensor)
            return v;
        if (step == STEP_WHOLE && !v.kind) {
            trust_tensor_map(c, base_address(c));
            return v;
        }
        /* Maps may live in constant memory, which is no allocation. */
        if (v.kind && step != STEP_WHOLE && (step != STEP_MAP || is_proven(v.kind)))
            return v;
    }
    return {};
}

/* A kernel that is launched from the device gets its parent's gmc_launch. In such a module that is at one offset in
 * all kernels, and those that can be launched so have no bounds after it. */
DEVICE void pass_launch_on(const call &c, uint64_t buffer, uint32_t shared_size)
{
    gmc_launch *child = (gmc_launch *)(buffer + c.launch - BANK_PARAMS);
#pragma unroll 1
    for (unsigned at = 0; at < sizeof(gmc_launch); at += 4)
        *(uint32_t *)((char *)child + at) = bank0<uint32_t>(c.launch + at);
    child->shared_size = shared_size;
    child->shared_mask = 0xffffff;
    child->range_count = 0;
}

DEVICE verdict judge_control(const call &c, uint32_t section_size)
{
    verdict v = {};
    v.address = base_address(c);
    uint32_t distance = (v.address >> 32) - (LAUNCH(c, state) >> 32);
    if (c.what.shape == GMC_SHAPE_WARP_SYNC)
        v.kind = v.address >> lane() & 1 ? GMC_FAULT_NONE : GMC_FAULT_NOT_IN_MASK;
    else if (v.address % 16 ||
             (section_size ? v.address - 1 >= section_size : distance + GMC_SITE_CODE_REACH > 2 * GMC_SITE_CODE_REACH))
        v.kind = GMC_FAULT_INVALID_CALL;
    return v;
}

DEVICE verdict judge_event(const call &c, int32_t offset)
{
    if (c.what.shape == GMC_SHAPE_CALL || c.what.shape == GMC_SHAPE_WARP_SYNC)
        return judge_control(c, offset);
    if (c.what.shape == GMC_SHAPE_GROW_STACK) {
        uint32_t wanted = bank0<uint32_t>(BANK_STACK_TOP) - stack_pointer(c) - offset;
        bool overflows = operand(c, GMC_OPERAND_LIMIT) + GMC_STACK_RESERVE - offset > stack_pointer(c);
        return outside(overflows ? GMC_FAULT_STACK_OVERFLOW : GMC_FAULT_NONE, GMC_SPACE_LOCAL, wanted, -offset, 0,
                       LAUNCH(c, stack_size));
    }
    if (c.what.shape == GMC_SHAPE_MAP_EDITED) {
        distrust_tensor_map(c, base_address(c));
        return {};
    }
    uint64_t result = load_local_pair(FRAME_AT(c, registers[4]));
    if (c.what.shape == GMC_SHAPE_ALLOCATED) {
        heap_add(c, result, load_local_pair(stack_pointer(c)));
        return {};
    }
    if (c.what.shape == GMC_SHAPE_CHILD) {
        if (result)
            pass_launch_on(c, result, offset + load_local(stack_pointer(c) + 8));
        return {};
    }
    return {(uint32_t)(c.what.shape == GMC_SHAPE_TRAP ? GMC_FAULT_TRAP : GMC_FAULT_ASSERT)};
}

DEVICE verdict judge(const call &c, const place &at, int32_t offset)
{
    bool frees = c.what.shape == GMC_SHAPE_FREE;
    if (c.what.shape >= GMC_SHAPE_GROW_STACK && c.what.shape < GMC_SHAPE_FREE)
        return judge_event(c, offset);
    verdict v = {};
    if (frees)
        v.address = load_local_pair(FRAME_AT(c, registers[4]));
    else
        v = judge_access(c, offset);
    bool unplaced = v.kind && v.kind != GMC_FAULT_MISALIGNED && v.space == GMC_SPACE_GLOBAL && !v.block;
    if (frees ? v.address != 0 : unplaced && near_heap(c, v.address, heap::MARGIN))
        return judge_heap(c, base_address(c), v.address, v.size);
    /* An instruction that is known to be wrong gets no benefit of the doubt. */
    if (v.kind == GMC_FAULT_UNKNOWN_ADDRESS && find_tally(c, fault_key(c, at, GMC_FAULT_OUT_OF_BOUNDS, v.space), false))
        v.kind = GMC_FAULT_OUT_OF_BOUNDS;
    return v;
}

DEVICE bool signals_barrier(const call &c)
{
    return is_copy(c) && operand(c, GMC_OPERAND_BARRIER) != 0;
}

/* A copy that is dropped must still be counted by the barrier that waits for it. That can be done for this block's
 * own barrier only. */
DEVICE bool complete_dropped_copy(const call &c, const verdict &v)
{
    uint32_t barrier = operand(c, GMC_OPERAND_BARRIER);
    bool tensor = c.what.shape == GMC_SHAPE_TENSOR;
    if (c.where.detail & GMC_DETAIL_MULTICAST || judge_shared(c, barrier, 8).kind || barrier % 8 ||
        (tensor && v.address == base_address(c)))
        return false;
#if __CUDA_ARCH__ >= 900
    uint32_t bytes = tensor ? gmc_tensor_box_bytes(tensor_map_of(c)) : v.size;
    asm volatile("mbarrier.complete_tx.relaxed.cluster.shared::cluster.b64 [%0], %1;" ::"r"(barrier), "r"(bytes));
#endif
    return true;
}

/* Takes the harm out of a proven fault. Returns false if the kernel cannot go on. */
DEVICE bool suppress(const call &c, const verdict &v, bool already_dropped)
{
    if (c.what.shape == GMC_SHAPE_FREE) {
        store_local(FRAME_AT(c, registers[4]), 0);
        store_local(FRAME_AT(c, registers[5]), 0);
    }
    if (signals_barrier(c) && !already_dropped)
        return complete_dropped_copy(c, v);
    return c.what.shape != GMC_SHAPE_BARRIER && c.what.shape != GMC_SHAPE_GROW_STACK;
}

/* What the hardware may end the context for. */
DEVICE bool may_be_fatal(const verdict &v)
{
    return v.kind != GMC_FAULT_CROSS_ALLOCATION && (!v.block || v.kind == GMC_FAULT_MISALIGNED);
}

/* Returns where the caller is to store its other registers, or NULL. The top bit of `function` says that it may have
 * callers. */
extern "C" __device__ __noinline__ uint32_t *gmc_slow_path(uint32_t what, int32_t offset, uint32_t function,
                                                           uint32_t where, uint64_t code_address, uint32_t frame,
                                                           uint32_t launch)
{
    const call c = {{what}, {where}, frame, launch};
    const place at = {function << 1 >> 1, (bool)(function >> 31), code_address};
    bool runs = predicate_holds(c, c.what.guard);
    bool dropped = c.what.continues && !predicate_holds(c, c.what.verdict);
    gmc_fault *created = nullptr;
    if (runs && takes_part(c)) {
        verdict v = judge(c, at, offset);
        if (c.what.shape == GMC_SHAPE_PROBE) {
            dropped = !v.kind;
        } else if (v.kind && (!is_quiet(c) || may_be_fatal(v))) {
            /* The hardware does not object to a call to offset 0, which starts the kernel again for ever. */
            bool ends = v.kind == GMC_FAULT_INVALID_CALL && offset && !v.address;
            if (is_error(c, v.kind)) {
                ends = !suppress(c, v, dropped) ||
                       (LAUNCH(c, flags) & GMC_LAUNCH_STOP_ON_FAULT && !ends_by_itself(v.kind));
                dropped = true;
            }
            created = record(c, at, v, ends);
        }
    }
    uint32_t bit = 1 << c.what.verdict;
    store_local(FRAME_AT(c, predicates), (FRAME(c, predicates) & ~bit) | (runs && !dropped ? bit : 0));
    return created && at.has_callers ? created->registers : nullptr;
}
