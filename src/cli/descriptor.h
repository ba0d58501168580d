/* File descriptors: scoped ownership, and whole reads and writes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* Closes *fd unless it is -1, and sets it to -1. */
void descriptor_close(int *fd);
#define AUTO_CLOSE __attribute__((cleanup(descriptor_close)))

/* Moves a descriptor out of a variable. */
int descriptor_take(int *fd);

/* Whether all `size` bytes were there. */
bool descriptor_read(int fd, uint64_t offset, void *bytes, size_t size);

/* A new memfd that holds a copy of the bytes. */
struct error *descriptor_holding(const void *bytes, size_t size, int *ret);

/* Makes sure that nothing we open later can be mistaken for a standard stream that was closed. */
void descriptor_reserve_standard(void);
