/* Reads a process's journal. The program can overwrite it, so entries are copied out and checked, and a bad id or a
 * damaged entry reads as absent. */
#pragma once

#include "base/memory.h"
#include "gmemcheck/protocol.h"

struct journal_object {
    uint32_t id;
    struct gmc_object_entry *entry;
};

struct journal {
    int fd;
    uint64_t scanned; /* `objects` lists those in this many bytes */
    ARRAY(struct journal_object) objects;
};

void journal_deinit(struct journal *journal);

struct gmc_journal journal_header(const struct journal *journal);

/* The caller frees what these two return. */
char *journal_text(const struct journal *journal, uint32_t id);
struct gmc_stack_entry *journal_stack(const struct journal *journal, uint32_t id);

/* The file that held an address when a stack was taken. The journal owns the result. */
const struct gmc_object_entry *journal_object(struct journal *journal, uint32_t stack, uint64_t address);
