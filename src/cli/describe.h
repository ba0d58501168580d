/* Turns the records of the GPU and of the library into findings. What a finding borrows is kept in `pool`. */
#pragma once

#include "cli/process.h"

/* The fault's kind, space and access must be in range, and its kind not GMC_FAULT_UNKNOWN_ADDRESS. */
struct finding describe_fault(struct process *process, const struct gmc_fault *fault, struct pool *pool);

/* False if the record is of no known kind. */
bool describe_host_finding(struct process *process, const struct gmc_host_finding *record, struct pool *pool,
                           struct finding *ret);

/* Completes what describe_host_finding() made of a GMC_FINDING_GPU_FAILURE. `dump_fd` may be -1. */
void describe_failure(struct process *process, const struct gmc_host_finding *record, int dump_fd, struct pool *pool,
                      struct finding *finding);

/* For those above. */
struct finding_block describe_block(struct process *process, const struct gmc_block *block, struct pool *pool);
void describe_kernel(const struct process *process, uint32_t module_id, uint32_t function, struct pool *pool,
                     struct finding *finding);
