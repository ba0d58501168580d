/* Places in host code. Each file is opened on first use and stays cached. One thread at a time may use an instance. */
#pragma once

#include "symbols/frames.h"

struct host_symbols;

struct host_symbols *host_symbols_create(void);
void host_symbols_destroy(struct host_symbols *symbols);

/* Appends the function at `address`, after the functions inlined there: always at least one frame, which is empty if
 * the file is unreadable or says nothing. `address` is the run-time address less the file's load bias (dlpi_addr,
 * l_addr). For a return address pass one less, so that it lies within the call. */
void host_symbols_locate(struct host_symbols *symbols, const char *path, uint64_t address, source_frames *frames);
