/* The end of contexts, and of the process. The caller holds no lock. */
#pragma once

/* Gives queued kernels a bounded time to end, and judges what they did. The driver must still be up. */
void teardown_drain_all(void);

/* Reports what was never freed or unloaded. A signal handler may be ending the process. */
void teardown_report_all(void);
