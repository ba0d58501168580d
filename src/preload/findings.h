/* Tells the command what the host found. */
#pragma once

#include "gmemcheck/protocol.h"
#include "preload/call.h"

/* With a call, it adds the call's name and stack, and waits until the finding is printed. A caller that holds a lock
 * must have asked for the call's stack before. */
void findings_send(struct call *call, struct gmc_host_finding finding);
/* The same with a descriptor, unless that is -1, and with no waiting. */
void findings_send_with(struct call *call, struct gmc_host_finding finding, int fd);

/* A finding of `kind` that names a driver error. */
struct gmc_host_finding findings_of_result(enum gmc_finding_kind kind, CUresult result);

/* A driver function's name without its suffixes, as a text id. */
uint32_t findings_api(const char *symbol);
