/* Writes the process's journal. Functions that return an id give 0 once it is full. */
#pragma once

#include <stddef.h>

#include "gmemcheck/protocol.h"

extern struct gmc_journal *journal;

#define JOURNAL_COUNT(counter, amount) __atomic_fetch_add(&journal->counters.counter, amount, __ATOMIC_RELAXED)

/* Returns a descriptor of it that the caller owns, or -1. */
int journal_create(void);

/* Equal texts have the same id. NULL has id 0. */
uint32_t journal_text(const char *text);

/* For the rest, the caller holds LOCK_JOURNAL. */

uint32_t journal_text_locked(const char *text);

/* Appends an entry made of `head`, which starts with a gmc_entry whose size is filled in here, and `tail`. */
uint32_t journal_append(const void *head, size_t head_size, const void *tail, size_t tail_size);

/* Remembers entries by a hash of what they were made from. */
uint32_t journal_recall(uint64_t hash);
uint32_t journal_remember(uint64_t hash, uint32_t id);
uint64_t journal_hash(enum gmc_entry_kind kind, const void *bytes, size_t size);
