/* Has CUPTI, which the driver itself calls, confirm that no load, allocation or launch escapes the hooks. */
#pragma once

/* The caller holds no lock. */
void audit_start(void);
