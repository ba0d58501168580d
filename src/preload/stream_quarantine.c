#include "preload/stream_quarantine.h"

#include <stdatomic.h>

#include "preload/capture.h"
#include "preload/locks.h"
#include "preload/quarantine.h"

enum { MAX_BLOCKS = 256 };

struct held {
    TAILQ_ENTRY(held) queue;
    uint64_t start, bytes;
    const struct context *context;
    CUstream stream;
};

static TAILQ_HEAD(, held) queue = TAILQ_HEAD_INITIALIZER(queue);
static uint64_t count, bytes;
static atomic_bool in_use;

/* A free in a stream that is being captured would become a node. */
static struct held *oldest_of(const struct context *context, CUstream stream)
{
    struct held *held = NULL;
    TAILQ_FOREACH (held, &queue, queue) {
        if ((!context || held->context == context) && (!stream || held->stream == stream) &&
            !capture_includes(held->stream))
            break;
    }
    return held;
}

/* No other thread could give back a block of a per-thread stream. */
bool stream_quarantine_add(const struct block *block, const struct context *context, CUstream stream)
{
    uint64_t size = block->end - block->start;
    if (block->record.kind != GMC_BLOCK_STREAM_ORDERED || stream == CU_STREAM_PER_THREAD || context->failure ||
        capture_current() || size > quarantine_limit(context))
        return false;
    struct held *held = xcalloc(1, sizeof *held);
    *held = (struct held){.start = block->start, .bytes = size, .context = context, .stream = stream};
    TAILQ_INSERT_TAIL(&queue, held, queue);
    count++;
    bytes += size;
    in_use = true;
    return true;
}

uint64_t stream_quarantine_bytes(CUdevice device)
{
    uint64_t total = 0;
    const struct held *held = NULL;
    TAILQ_FOREACH (held, &queue, queue)
        total += held->context->device == device ? held->bytes : 0;
    return total;
}

static struct held *take_oldest(const struct context *context, CUstream stream, bool even_within_limits)
{
    HOLD(LOCK_STATE);
    bool due = even_within_limits || count > MAX_BLOCKS || bytes > quarantine_limit(context);
    struct held *held = due ? oldest_of(context, stream) : NULL;
    if (!held)
        return NULL;
    TAILQ_REMOVE(&queue, held, queue);
    count--;
    bytes -= held->bytes;
    struct block *block = registry_find(LAYER_DRIVER, held->start);
    if (block)
        block->held = false;
    return held;
}

static void give_back(const struct held *held, bool wait)
{
    if (held->context->ended)
        return; /* and its streams with it */
    DRIVER_SCOPE(held->stream == CU_STREAM_LEGACY ? held->context->handle : NULL);
    if (!driver.cuMemFreeAsync(held->start, held->stream) && wait)
        driver.cuStreamSynchronize(held->stream);
}

void stream_quarantine_trim(const struct context *context, CUstream stream)
{
    for (struct held *held = NULL; (held = take_oldest(context, stream, false)); free(held))
        give_back(held, false);
}

/* The lock keeps another thread from destroying a stream that a block is on its way to. */
static void flush(const struct context *context, CUstream stream, bool wait)
{
    if (!in_use)
        return;
    HOLD(LOCK_SETUP);
    for (struct held *held = NULL; (held = take_oldest(context, stream, true)); free(held))
        give_back(held, wait);
}

void stream_quarantine_flush(const struct context *context, CUstream stream)
{
    flush(context, stream, false);
}

void stream_quarantine_drain(void)
{
    flush(NULL, NULL, true);
}
