/* Output that may have to wait for its reader: a pipe, a socket or a terminal. */
#pragma once

#include <stddef.h>

/* From now on, a reader that does nothing for 2 seconds fails the wait with ETIMEDOUT. Any thread may call it. */
void output_wait_limit(void);

/* Opens a named pipe or a device to append to. Returns -1 and sets errno if it fails. */
int open_patiently(const char *path);

/* Waits for room even if the descriptor does not block. Returns how much it wrote, and sets errno if that is not all.
 */
size_t write_patiently(int fd, const char *bytes, size_t size);
