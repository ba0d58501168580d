#include "preload/capture.h"

#include <stdatomic.h>

#include "preload/call.h"
#include "preload/stream_quarantine.h"

static _Atomic uint64_t active, generation;

uint64_t capture_current(void)
{
    return active ? generation : 0;
}

bool capture_ever_began(void)
{
    return generation;
}

bool capture_includes(CUstream stream)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    return active && stream != CU_STREAM_LEGACY && !driver.cuStreamIsCapturing(stream, &status) &&
           status != CU_STREAM_CAPTURE_STATUS_NONE;
}

static void announce(void)
{
    stream_quarantine_flush(NULL, NULL);
    if (!active)
        generation++;
    active++;
}

static CUresult confirm(CUresult result)
{
    if (result)
        active--;
    return result;
}

CUresult on_begin_capture(struct call *call, CUstream stream)
{
    announce();
    return confirm(FORWARD(cuStreamBeginCapture)(stream));
}

CUresult on_begin_capture_v2(struct call *call, CUstream stream, CUstreamCaptureMode mode)
{
    announce();
    return confirm(FORWARD(cuStreamBeginCapture_v2)(stream, mode));
}

CUresult on_begin_capture_to_graph(struct call *call, CUstream stream, CUgraph graph, const CUgraphNode *dependencies,
                                   const void *edges, size_t count, CUstreamCaptureMode mode)
{
    announce();
    return confirm(FORWARD(cuStreamBeginCaptureToGraph)(stream, graph, dependencies, edges, count, mode));
}

/* Some failures end the capture and others do not. */
CUresult on_end_capture(struct call *call, CUstream stream, CUgraph *ret)
{
    bool was_captured = capture_includes(call_stream(call, stream));
    CUresult result = FORWARD(cuStreamEndCapture)(stream, ret);
    if (was_captured && !capture_includes(call_stream(call, stream)))
        active--;
    return result;
}
