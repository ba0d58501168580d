/* Checks copies and memsets against the blocks that they touch. The caller holds no lock. */
#pragma once

#include "gmemcheck/protocol.h"
#include "preload/call.h"
#include "preload/waits.h"

struct transfer {
    struct transfer_side {
        uint64_t address, size; /* from the first byte touched to the last; 0 bytes if there is nothing to check */
    } to, from;
    struct gmc_host_finding doubt; /* if it has a kind: why the driver may refuse */
    bool blocks_host;              /* the driver waits for it, though it is asynchronous by name */
    CUstream stream;
    struct wait wait;
};

/* `stream` is as call_stream returns it, or NULL for a graph node. Fails with the error that the driver would have
 * given without padding and quarantine; transfer_end is then not called. */
CUresult transfer_begin(struct call *call, struct transfer *transfer, CUstream stream);
CUresult transfer_end(struct call *call, const struct transfer *transfer, CUresult result);

/* The whole of a hook: checks the transfer, and makes the driver's call unless it must be refused. */
#define CHECKED_TRANSFER(description, stream, forward)                                       \
    ({                                                                                       \
        struct transfer transfer = (description);                                            \
        transfer_begin(call, &transfer, stream) ?: transfer_end(call, &transfer, (forward)); \
    })

/* For the transfer of a graph node. The first leaves out sides that are in no block of ours. The second reports a side
 * whose block has been freed, and returns whether there was one. */
void transfer_watch(struct transfer_side *to, struct transfer_side *from);
bool transfer_report_freed(struct call *call, struct transfer_side to, struct transfer_side from);

/* As transfer_begin, for one part of a batch. `whole` starts as zeros, and goes to transfer_end. */
CUresult transfer_begin_part(struct call *call, struct transfer *whole, struct transfer part, CUstream stream);

/* The same for `count` transfers, of which `description` gives the one numbered `part`. */
#define CHECKED_BATCH(count, description, stream, forward)                    \
    ({                                                                        \
        struct transfer whole = {0};                                          \
        CUresult refusal = CUDA_SUCCESS;                                      \
        for (size_t part = 0; part < (count) && !refusal; part++)             \
            refusal = transfer_begin_part(call, &whole, description, stream); \
        refusal ?: transfer_end(call, &whole, (forward));                     \
    })
