/* Watches one context's faults in shared memory, and reports each once, when its numbers have settled. */
#pragma once

#include "cli/process.h"

enum fault_urgency {
    FAULTS_RUNNING, /* kernels may be adding to the log */
    FAULTS_IDLE,    /* the program has waited for them */
    FAULTS_FINAL,   /* the context or process is gone, and no verdict will come */
};

struct error *fault_log_open(struct process *process, uint32_t id, int fd);

/* NULL if the process has no such log. */
struct fault_log *fault_log_find(const struct process *process, uint32_t id);

/* Reports whatever is left, and takes the log off its process. */
void fault_log_close(struct fault_log *log);

void fault_log_scan(struct fault_log *log, enum fault_urgency urgency);

/* Takes the host's verdict on a record. False if there is no such record. */
bool fault_log_judge(struct fault_log *log, uint32_t index, bool valid, uint64_t address,
                     const struct gmc_block *nearest);

/* Whether a fault that has been reported is one that ends a context. */
bool fault_log_explains_failure(const struct fault_log *log);

/* Faults in launches that the filters left out are never reported by themselves. This finds the one, if any, that
 * explains why the context died with the driver's error `result`, some time after `idle_launch` had ended. */
bool fault_log_quiet_cause(const struct fault_log *log, uint32_t result, uint64_t idle_launch, struct gmc_fault *ret);
