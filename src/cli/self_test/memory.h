/* Remembers the passes of the self-test: a small file for each GPU model, driver and build of gmemcheck. A failure is
 * not kept, so the next run tries again and can say what is wrong. */
#pragma once

#include <stdbool.h>

/* Opens the file, in the first cache folder that is private and writable. Returns -1 if there is none. `driver` is
 * the real path of the driver's library, whose name holds its version. */
int memory_open(const char *model, const char *driver);

/* Waits, for a limited time, until no other process has locked the file. Closing it unlocks it. */
void memory_lock(int fd);

/* These take -1 too. */
bool memory_has_passed(int fd);
void memory_set(int fd, bool passed);
