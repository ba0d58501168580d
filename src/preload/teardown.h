/* The end of contexts, and of the process. The caller holds no lock. */
#pragma once

#include <stdbool.h>

/* Gives queued kernels a bounded time to end, and judges what they did. The driver must still be up. */
void teardown_drain_all(void);

/* Reports what was never freed or unloaded. `hurried` is for a signal handler, and gives up on a lock that stays held.
 */
void teardown_report_all(bool hurried);
