#include "preload/transfers.h"

#include "preload/capture.h"
#include "preload/findings.h"
#include "preload/order.h"
#include "preload/registry.h"

enum certainty {
    FINE,
    DOUBTFUL, /* it is wrong if the driver says so: our block may not be all that is there */
    WRONG,    /* the driver cannot know, so it goes ahead */
    REFUSED,  /* the driver would have refused it, were it not for us */
};

static enum certainty judge_block(const struct block *block, struct transfer_side side)
{
    bool fits = block_holds(block, side.address) && side.size <= block->start + block->record.size - side.address;
    uint32_t kind = block->record.kind;
    if ((block_is_live(block) && fits) || kind == GMC_BLOCK_DRIVER)
        return FINE;
    if (block->record.released != GMC_NEVER || kind == GMC_BLOCK_REGISTERED || kind == GMC_BLOCK_IMPORTED ||
        (kind == GMC_BLOCK_MAPPING && block_is_live(block)))
        return DOUBTFUL;
    return kind == GMC_BLOCK_SUBALLOCATION || kind == GMC_BLOCK_MAPPING ? WRONG : REFUSED;
}

/* Blocks that graphs keep may overlap, so the first that is found need not be the one that was meant. */
static bool may_be_captured(uint64_t address)
{
    const struct block *captured = registry_before(LAYER_CAPTURED, address),
                       *outer = registry_find(LAYER_DRIVER, address);
    return captured && (address < captured->end || (outer && outer->is_pool && captured->start >= outer->start));
}

static enum certainty judge_side(struct transfer_side side, enum gmc_access access, struct gmc_host_finding *ret)
{
    const struct block *block = side.size ? registry_find_innermost(side.address) : NULL;
    enum certainty certainty = block ? judge_block(block, side) : FINE;
    if (!certainty || may_be_captured(side.address))
        return FINE;
    if (!block_holds(block, side.address) || block->record.kind == GMC_BLOCK_POOL)
        block = registry_nearest(side.address) ?: block;
    bool after_free = !block_is_live(block) && block_holds(block, side.address);
    *ret = (struct gmc_host_finding){.kind = after_free ? GMC_FINDING_COPY_AFTER_FREE : GMC_FINDING_COPY_OUT_OF_BOUNDS,
                                     .access = access,
                                     .address = side.address,
                                     .size = side.size,
                                     .block = block->record};
    return certainty;
}

static void note_order(const struct call *call, struct transfer *transfer)
{
    struct block *to = registry_find(LAYER_DRIVER, transfer->to.address);
    order_queued(transfer->stream);
    if (transfer->to.size)
        order_used(call, to, transfer->to.address, transfer->stream, 0);
    if (transfer->from.size)
        order_used(call, registry_find(LAYER_DRIVER, transfer->from.address), transfer->from.address, transfer->stream,
                   0);
    transfer->blocks_host = !block_is_live(to) || call->traits & WAITS;
}

static enum certainty judge(const struct call *call, struct transfer *transfer)
{
    HOLD(LOCK_STATE);
    struct gmc_host_finding reading = {0};
    enum certainty to = judge_side(transfer->to, GMC_ACCESS_WRITE, &transfer->doubt);
    enum certainty from = judge_side(transfer->from, GMC_ACCESS_READ, &reading);
    if (from > to)
        transfer->doubt = reading;
    if (transfer->stream)
        note_order(call, transfer);
    return from > to ? from : to;
}

/* The driver may return from a copy in any other direction before it is done. */
static bool ends_on_host(const struct transfer *transfer)
{
    HOLD(LOCK_STATE);
    const struct block *to = registry_find(LAYER_DRIVER, transfer->to.address),
                       *from = registry_find(LAYER_DRIVER, transfer->from.address);
    return transfer->to.size && transfer->from.size && from && from->record.kind == GMC_BLOCK_DEVICE &&
           (!to || to->record.kind == GMC_BLOCK_PINNED);
}

CUresult transfer_begin(struct call *call, struct transfer *transfer, CUstream stream)
{
    transfer->stream = stream && order_in_use() && !capture_includes(stream) ? stream : NULL;
    if (transfer->stream)
        call_stack(call);
    if (stream && call->traits & WAITS && ends_on_host(transfer))
        transfer->wait = waits_begin(NULL, stream);
    enum certainty certainty = judge(call, transfer);
    if (certainty < WRONG)
        return CUDA_SUCCESS;
    findings_send(call, transfer->doubt);
    transfer->doubt.kind = 0;
    call->explained = true;
    return certainty == REFUSED ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult transfer_begin_part(struct call *call, struct transfer *whole, struct transfer part, CUstream stream)
{
    CUresult result = transfer_begin(call, &part, stream);
    whole->stream = part.stream;
    whole->blocks_host |= part.blocks_host;
    if (!whole->doubt.kind)
        whole->doubt = part.doubt;
    return result;
}

CUresult transfer_end(struct call *call, const struct transfer *transfer, CUresult result)
{
    if (result == CUDA_ERROR_INVALID_VALUE && transfer->doubt.kind) {
        findings_send(call, transfer->doubt);
        call->explained = true;
    }
    if (!result && transfer->stream && transfer->blocks_host)
        order_host_waited(transfer->stream);
    return transfer->wait.context ? waits_end(transfer->wait, call_stream(call, NULL), result) : result;
}

static void watch_side(struct transfer_side *side)
{
    const struct block *block = registry_find_innermost(side->address);
    if (!block || block->record.released != GMC_NEVER)
        side->size = 0;
    registry_note_graph_use(side->address);
}

void transfer_watch(struct transfer_side *to, struct transfer_side *from)
{
    HOLD(LOCK_STATE);
    watch_side(to);
    watch_side(from);
}

static bool report_if_freed(struct call *call, struct transfer_side side, enum gmc_access access)
{
    struct gmc_host_finding finding = {0};
    bool freed = judge_side(side, access, &finding) && finding.kind == GMC_FINDING_COPY_AFTER_FREE;
    if (freed)
        findings_send(call, finding);
    return freed;
}

bool transfer_report_freed(struct call *call, struct transfer_side to, struct transfer_side from)
{
    call_stack(call);
    HOLD(LOCK_STATE);
    return report_if_freed(call, to, GMC_ACCESS_WRITE) || report_if_freed(call, from, GMC_ACCESS_READ);
}
