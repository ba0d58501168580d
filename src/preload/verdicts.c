#include "preload/verdicts.h"

#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/memory.h"
#include "preload/channel.h"
#include "preload/locks.h"
#include "preload/registry.h"
#include "preload/session.h"

enum {
    CHUNK = 2 << 20,  /* the driver maps memory in these, and packs small allocations into them */
    STRAY = 64 << 10, /* an access this near to the block that its pointer led to belongs to that block */
};

enum verdict {
    VERDICT_NONE,
    VERDICT_VALID,
    VERDICT_ACCEPTED, /* valid only because the hardware has not objected */
    VERDICT_INVALID,
};

struct judgement {
    enum verdict verdict;
    uint64_t lowest, highest;
};

struct range {
    uint64_t start, size;
};

static struct range ask_driver(uint64_t address, CUpointer_attribute start_attribute,
                               CUpointer_attribute size_attribute)
{
    struct range range = {0};
    CUpointer_attribute attributes[] = {start_attribute, size_attribute};
    void *values[] = {&range.start, &range.size};
    return driver.cuPointerGetAttributes(2, attributes, values, address) ? (struct range){0} : range;
}

static bool is_mapped_on_host(uint64_t address)
{
    unsigned char resident = 0;
    return !mincore((void *)(address & -(uint64_t)getpagesize()), 1, &resident);
}

static bool is_real(const struct block *block)
{
    return block && block->record.kind != GMC_BLOCK_DRIVER && block->record.released == GMC_NEVER;
}

/* The driver keeps none of its own memory in the chunks that it fills with the program's allocations. */
static bool shares_chunk(const struct block *block, uint64_t address)
{
    if (!block || block->record.kind == GMC_BLOCK_VARIABLE || block->record.kind == GMC_BLOCK_REGISTERED ||
        !is_real(block))
        return false;
    return block->start / CHUNK == address / CHUNK || (block->end - 1) / CHUNK == address / CHUNK;
}

static const struct block *real_neighbour(uint64_t address, bool after)
{
    const struct block *block = after ? registry_after(LAYER_DRIVER, address) : registry_before(LAYER_DRIVER, address);
    while (block && !is_real(block) && block->start / CHUNK == address / CHUNK)
        block = after ? registry_after(LAYER_DRIVER, block->start) : registry_before(LAYER_DRIVER, block->start - 1);
    return block;
}

/* Lets later launches pass without a record. The range is cut down to the gap between known blocks. */
static void remember_valid(const struct context *context, uint64_t address, struct range range)
{
    const struct block *before = registry_before(LAYER_DRIVER, address), *after = registry_after(LAYER_DRIVER, address);
    if (before && address < before->end && before->record.released == GMC_NEVER)
        return;
    bool inside_before = before && address < before->end;
    struct block model = {.context = context, .record.kind = GMC_BLOCK_DRIVER};
    model.start = MAX(range.start, !before ? 0 : inside_before ? before->start : before->end);
    model.end = MIN(range.start + range.size, after ? after->start : UINT64_MAX);
    model.record.size = model.end - model.start;
    model.record.guard_start = model.start;
    model.record.guard_end = model.end;
    registry_add(LAYER_DRIVER, &model);
}

static bool strays_from_origin(const struct gmc_fault *fault, uint64_t address)
{
    return fault->origin.size && address - fault->origin.start >= fault->origin.size &&
           address + STRAY - fault->origin.start < fault->origin.size + 2 * STRAY;
}

/* What the blocks that we know say. The GPU did not find them if they were forgotten, or not yet registered. */
static enum verdict judge_by_registry(const struct gmc_fault *fault, uint64_t address)
{
    const struct block *block = registry_find(LAYER_DRIVER, address);
    if (block && block->record.kind == GMC_BLOCK_DRIVER)
        return VERDICT_NONE;
    if (block && block->record.died > fault->clock)
        return block_holds(block, address) ? VERDICT_VALID : VERDICT_INVALID;
    if (fault->clock < index_horizon() && (block || registry_find(LAYER_RESERVATION, address)))
        return VERDICT_ACCEPTED;
    return registry_find(LAYER_RESERVATION, address) ? VERDICT_INVALID : VERDICT_NONE;
}

static enum verdict judge_address(const struct context *context, const struct gmc_fault *fault, uint64_t address)
{
    enum verdict verdict = judge_by_registry(fault, address);
    if (verdict)
        return verdict;
    struct range known = ask_driver(address, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE);
    if (address - known.start < known.size) {
        remember_valid(context, address, known);
        return VERDICT_VALID;
    }
    if (!is_mapped_on_host(address) && context->failure)
        return VERDICT_INVALID;
    bool in_slack = shares_chunk(registry_before(LAYER_CAPTURED, address), address) ||
                    shares_chunk(registry_after(LAYER_CAPTURED, address), address) ||
                    shares_chunk(real_neighbour(address, false), address) ||
                    shares_chunk(real_neighbour(address, true), address);
    if (in_slack && fault->clock < index_horizon())
        return VERDICT_ACCEPTED;
    if (in_slack || (strays_from_origin(fault, address) && !context->pageable))
        return VERDICT_INVALID;
    if (!context->failure)
        remember_valid(context, address, (struct range){address / CHUNK * CHUNK, CHUNK});
    return VERDICT_ACCEPTED;
}

static void pronounce(struct context *context, uint32_t index, enum verdict verdict, uint64_t address)
{
    struct gmc_request request = {.kind = GMC_REQUEST_VERDICT,
                                  .verdict = {context->id, index, verdict != VERDICT_INVALID, .address = address}};
    const struct block *nearest = verdict == VERDICT_INVALID ? registry_nearest(address) : NULL;
    if (nearest)
        request.verdict.nearest = nearest->record;
    context->judgements[index].verdict = verdict;
    channel_send(&request, -1);
}

static void judge_fault(struct context *context, uint32_t index)
{
    const struct gmc_fault *fault = &context->log->faults[index];
    struct judgement *judgement = &context->judgements[index];
    if (judgement->verdict == VERDICT_INVALID)
        return;
    if (fault->kind == GMC_FAULT_CROSS_ALLOCATION && !judgement->verdict &&
        !session_wants(GMC_SETTING_EVERY_CROSSING)) {
        judgement->verdict = VERDICT_VALID;
        ARRAY_PUSH(context->crossings, fault);
    }
    if (fault->kind != GMC_FAULT_UNKNOWN_ADDRESS) {
        if (fault->block.kind == GMC_BLOCK_POOL)
            pronounce(context, index, VERDICT_INVALID, fault->address);
        return;
    }
    uint64_t addresses[] = {fault->address, fault->lowest, fault->highest};
    if (judgement->verdict && judgement->lowest == addresses[1] && judgement->highest == addresses[2])
        return;
    judgement->lowest = addresses[1];
    judgement->highest = addresses[2];

    enum verdict worst = VERDICT_NONE;
    uint64_t culprit = fault->address;
    for (size_t i = 0; i < COUNT_OF(addresses) && worst != VERDICT_INVALID; i++) {
        /* A record covers one chunk. Anything else is a range that the GPU has not written yet. */
        if (addresses[i] / CHUNK != fault->address / CHUNK)
            continue;
        enum verdict verdict = judge_address(context, fault, addresses[i]);
        if (verdict > worst)
            culprit = addresses[i];
        worst = MAX(worst, verdict);
    }
    pronounce(context, index, worst, culprit);
}

static bool is_ready(const struct context *context, uint32_t index)
{
    return __atomic_load_n(&context->log->faults[index].ready, __ATOMIC_ACQUIRE);
}

/* While kernels run, `changed` is set again when a record that was passed over becomes ready. */
static void judge_log(struct context *context, bool final)
{
    if (!context->judgements)
        context->judgements = xcalloc(GMC_MAX_FAULTS, sizeof *context->judgements);
    for (uint32_t i = 0; i < GMC_MAX_FAULTS && (final || is_ready(context, i)); i++) {
        if (is_ready(context, i))
            judge_fault(context, i);
    }
}

static bool judge_changed_logs(void)
{
    HOLD(LOCK_STATE);
    bool changed = false;
    for (struct context *context = contexts; context; context = context->next) {
        if (!context->log || !__atomic_load_n(&context->log->changed, __ATOMIC_RELAXED))
            continue;
        __atomic_store_n(&context->log->changed, 0, __ATOMIC_SEQ_CST);
        judge_log(context, false);
        changed = true;
    }
    return changed;
}

void verdicts_update(void)
{
    if (judge_changed_logs())
        channel_flush();
}

uint32_t verdicts_crossing_pointers(const struct context *context, uint32_t module, uint32_t kernel)
{
    uint32_t pointers = 0;
    ARRAY_EACH (fault, context->crossings)
        if ((*fault)->module == module && (*fault)->kernel == kernel && (*fault)->pointer < 32)
            pointers |= 1U << (*fault)->pointer;
    return pointers;
}

static bool is_suspect(const struct context *context, uint32_t index, enum verdict verdict)
{
    const struct gmc_fault *fault = &context->log->faults[index];
    bool recent =
        fault->launch_flags & GMC_LAUNCH_GRAPH || MAX(fault->launch, fault->last_launch) > context->idle_number;
    return context->judgements[index].verdict == verdict && fault->kind == GMC_FAULT_UNKNOWN_ADDRESS && recent;
}

/* If one address is certainly invalid, it explains the failure, and the doubtful ones are left alone. */
void verdicts_after_failure(struct context *context)
{
    if (!context->log)
        return;
    judge_log(context, true);
    bool explained = context->failure != CUDA_ERROR_ILLEGAL_ADDRESS;
    for (uint32_t i = 0; i < GMC_MAX_FAULTS; i++)
        explained |= is_suspect(context, i, VERDICT_INVALID);
    for (uint32_t i = 0; i < GMC_MAX_FAULTS && !explained; i++) {
        if (is_suspect(context, i, VERDICT_ACCEPTED))
            pronounce(context, i, VERDICT_INVALID, context->log->faults[i].address);
    }
}

void verdicts_end(struct context *context)
{
    if (context->log && context->log->changed)
        judge_log(context, true);
    free(TAKE(context->judgements));
    free(TAKE(context->crossings.items));
    context->crossings.count = context->crossings.capacity = 0;
}
