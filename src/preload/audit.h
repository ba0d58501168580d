/* Has CUPTI, which the driver itself calls, confirm that no load, allocation or launch escapes the hooks. The caller
 * holds no lock. */
#pragma once

#include "preload/memfd.h"

void audit_start(void);

/* Before the driver is given a rewritten cubin or, if that is empty, an image as the program gave it. */
void audit_expect_module(struct mapped cubin);

/* Tells the user what CUPTI has counted. */
void audit_finish(void);
