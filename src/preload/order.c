#include "preload/order.h"

#include <stdatomic.h>
#include <sys/param.h>

#include "base/memory.h"
#include "preload/capture.h"
#include "preload/channel.h"
#include "preload/findings.h"
#include "preload/map.h"
#include "preload/session.h"
#include "preload/stream_quarantine.h"

/* Streams beyond this many share a slot, and then count as one stream. */
enum { SLOTS = 64, LEGACY_SLOT = 0, REMEMBERED_USES = 4 };

/* For each slot, the last tick that is known to come before. */
struct vector {
    uint64_t ticks[SLOTS];
};

struct moment {
    unsigned slot;
    uint64_t tick;
};

struct use {
    struct moment moment;
    uint64_t address;
    uint32_t stack, kernel;
    const char *symbol;
};

struct order_history {
    struct moment allocated;
    struct use uses[REMEMBERED_USES]; /* the last in each of a few streams */
};

static atomic_bool in_use;
static uint64_t last_tick, settled;
static struct vector streams[SLOTS], host;
static uint64_t blocking_slots; /* a bit for each that synchronises with the legacy stream */
static unsigned slots_taken = 1;
static struct map slot_of_stream, events;

bool order_in_use(void)
{
    return in_use;
}

CUstream order_stream_identity(CUstream stream)
{
    static _Thread_local char own;
    return stream == CU_STREAM_PER_THREAD ? (CUstream)&own : stream;
}

uint32_t order_stream_tag(CUstream stream)
{
    uint32_t hash = (uintptr_t)order_stream_identity(stream) * 0x9e3779b97f4a7c15 >> (32 + GMC_LAUNCH_STREAM_SHIFT);
    return stream ? hash | 1 : 0;
}

static unsigned slot_count(void)
{
    return MIN(slots_taken, SLOTS);
}

static unsigned slot_for(CUstream stream)
{
    if (stream == CU_STREAM_LEGACY)
        return LEGACY_SLOT;
    unsigned slot = (uintptr_t)map_get(&slot_of_stream, order_stream_identity(stream));
    if (slot)
        return slot;
    slot = 1 + (slots_taken++ - 1) % (SLOTS - 1);
    map_put(&slot_of_stream, order_stream_identity(stream), (void *)(uintptr_t)slot);
    unsigned flags = 0;
    if (stream == CU_STREAM_PER_THREAD || driver.cuStreamGetFlags(stream, &flags) || !(flags & CU_STREAM_NON_BLOCKING))
        blocking_slots |= 1ULL << slot;
    return slot;
}

static void join(struct vector *into, const struct vector *from)
{
    for (unsigned i = 0; i < slot_count(); i++)
        into->ticks[i] = MAX(into->ticks[i], from->ticks[i]);
}

/* Puts a step at the end of a stream, with the implicit waits between the legacy stream and blocking ones. */
static struct moment step(CUstream stream)
{
    unsigned slot = slot_for(stream);
    for (unsigned other = 1; slot == LEGACY_SLOT && other < slot_count(); other++) {
        if (blocking_slots >> other & 1)
            join(&streams[LEGACY_SLOT], &streams[other]);
    }
    if (blocking_slots >> slot & 1)
        join(&streams[slot], &streams[LEGACY_SLOT]);
    streams[slot].ticks[slot] = ++last_tick;
    return (struct moment){slot, last_tick};
}

static bool precedes(struct moment earlier, struct moment later)
{
    uint64_t known = MAX(streams[later.slot].ticks[earlier.slot], host.ticks[earlier.slot]);
    return earlier.tick <= MAX(known, settled);
}

/* What is captured does not run yet. Besides, asking for such a stream's flags would invalidate the capture. */
static bool is_followed(CUstream stream)
{
    return in_use && !(stream && capture_includes(stream));
}

void order_host_waited(CUstream stream)
{
    if (!is_followed(stream))
        return;
    HOLD(LOCK_STATE);
    join(&host, &streams[step(stream).slot]);
}

void order_settle(void)
{
    if (!in_use)
        return;
    HOLD(LOCK_STATE);
    settled = last_tick;
}

void order_queued(CUstream stream)
{
    if (in_use)
        step(stream);
}

void order_allocated(struct block *block, CUstream stream)
{
    if (!session_wants(GMC_SETTING_USE_BEFORE_ALLOC | GMC_SETTING_USE_AFTER_FREE))
        return;
    in_use = true;
    block->history = xcalloc(1, sizeof *block->history);
    block->history->allocated = step(stream);
}

static void report(enum gmc_finding_kind kind, const struct block *block, const struct use *use)
{
    findings_send(NULL, (struct gmc_host_finding){.kind = kind,
                                                  .stack = use->stack,
                                                  .api = findings_api(use->symbol),
                                                  .detail = use->kernel,
                                                  .address = use->address,
                                                  .block = block->record});
    channel_flush();
}

static struct use *place_for_use(struct order_history *history, unsigned slot)
{
    struct use *oldest = history->uses;
    for (struct use *use = history->uses; use < history->uses + REMEMBERED_USES; use++) {
        if (use->moment.tick && use->moment.slot == slot)
            return use;
        if (use->moment.tick < oldest->moment.tick)
            oldest = use;
    }
    return oldest;
}

void order_used(const struct call *call, struct block *block, uint64_t address, CUstream stream, uint32_t kernel)
{
    struct order_history *history = block_is_live(block) ? block->history : NULL;
    if (!history)
        return;
    struct use use = {step(stream), address, call->stack, kernel, call->symbol};
    *place_for_use(history, use.moment.slot) = use;
    if (session_wants(GMC_SETTING_USE_BEFORE_ALLOC) && !precedes(history->allocated, use.moment)) {
        report(GMC_FINDING_USE_BEFORE_ALLOC, block, &use);
        history->allocated.tick = 0;
    }
}

void order_freed(struct block *block, CUstream stream)
{
    AUTO_FREE struct order_history *history = TAKE(block->history);
    if (!history || !session_wants(GMC_SETTING_USE_AFTER_FREE))
        return;
    struct moment freed = step(stream);
    for (const struct use *use = history->uses; use < history->uses + REMEMBERED_USES; use++) {
        if (!precedes(use->moment, freed))
            report(GMC_FINDING_USE_AFTER_ASYNC_FREE, block, use);
    }
}

/* This comes before the driver's call, since another thread may wait for the event as soon as that has taken effect. */
static void record_event(CUevent event, CUstream stream)
{
    if (!is_followed(stream))
        return;
    HOLD(LOCK_STATE);
    if (!map_get(&events, event))
        map_put(&events, event, xcalloc(1, sizeof(struct vector)));
    *(struct vector *)map_get(&events, event) = streams[step(stream).slot];
}

/* `stream` is NULL for the host. An event that we never saw recorded came from a graph, a launch or another process. */
static CUresult follow_event(CUresult result, CUevent event, CUstream stream)
{
    if (result || !is_followed(stream))
        return result;
    HOLD(LOCK_STATE);
    const struct vector *recorded = map_get(&events, event);
    if (recorded)
        join(stream ? &streams[step(stream).slot] : &host, recorded);
    else
        settled = last_tick;
    return result;
}

CUresult on_event_record(struct call *call, CUevent event, CUstream stream)
{
    record_event(event, call_stream(call, stream));
    return FORWARD(cuEventRecord)(event, stream);
}

CUresult on_event_record_with(struct call *call, CUevent event, CUstream stream, unsigned flags)
{
    record_event(event, call_stream(call, stream));
    return FORWARD(cuEventRecordWithFlags)(event, stream, flags);
}

CUresult on_wait_event(struct call *call, CUstream stream, CUevent event, unsigned flags)
{
    return follow_event(FORWARD(cuStreamWaitEvent)(stream, event, flags), event, call_stream(call, stream));
}

CUresult on_event_done(struct call *call, CUevent event)
{
    return follow_event(FORWARD(cuEventQuery)(event), event, NULL);
}

CUresult on_elapsed_time(struct call *call, float *ret, CUevent start, CUevent end)
{
    return follow_event(follow_event(FORWARD(cuEventElapsedTime)(ret, start, end), start, NULL), end, NULL);
}

static void *forget(struct map *map, const void *handle)
{
    HOLD(LOCK_STATE);
    return map_remove(map, handle);
}

CUresult on_event_destroy(struct call *call, CUevent event)
{
    free(forget(&events, event));
    return FORWARD(cuEventDestroy_v2)(event);
}

CUresult on_stream_destroy(struct call *call, CUstream stream)
{
    forget(&slot_of_stream, stream);
    if (stream)
        stream_quarantine_flush(NULL, stream);
    if (stream != CU_STREAM_PER_THREAD)
        capture_forget(NULL, stream);
    return FORWARD(cuStreamDestroy_v2)(stream);
}

/* A host function can tell any thread that the stream has got this far. */
CUresult on_host_function(struct call *call, CUstream stream, void *function, void *argument)
{
    order_host_waited(call_stream(call, stream));
    return FORWARD(cuLaunchHostFunc)(stream, function, argument);
}

CUresult on_stream_callback(struct call *call, CUstream stream, void *function, void *argument, unsigned flags)
{
    order_host_waited(call_stream(call, stream));
    return FORWARD(cuStreamAddCallback)(stream, function, argument, flags);
}
