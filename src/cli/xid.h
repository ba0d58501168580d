/* The errors that the kernel's driver logs for a GPU, as NVML passes them on to any user who was listening. */
#pragma once

#include <stdbool.h>

/* Starts listening, in the background, unless that was done before. */
void xid_listen(void);

/* Whether that is still under way, which takes seconds on a host with many GPUs. */
bool xid_is_starting(void);

/* Names those that the GPU at a PCI address has had since the last call, or returns NULL. The caller frees it. */
char *xid_describe(const char *bus);
