/* The driver's core dumps, which tell the thread and the instruction of a hardware exception. The caller holds no lock.
 *
 * They are off by default. With them the driver prints a line, takes seconds over a full GPU, and gives some exceptions
 * another error code. */
#pragma once

#include "preload/driver.h"

/* It affects only contexts that are made later. */
void core_dump_enable(void);

/* For the result of a wait. For a moment after a dump, the driver says that the failed work has succeeded; this gives
 * the error that it then settles on. */
CUresult core_dump_restore(CUresult result);

/* The descriptor of the dump, which stays open, or -1 if there has been none. */
int core_dump_file(void);
void core_dump_discard(void);
