/* All that a run found: what the writers render, and what a saved run holds. */
#pragma once

#include "base/pool.h"
#include "report/report.h"

enum status {
    STATUS_ERROR,
    STATUS_WARNING,
    STATUS_SUPPRESSED,
    STATUS_BASELINE,
    STATUS_LIBRARY_CACHE, /* a leak that a library's cache explains */
    STATUS_IGNORED,       /* of a kind that the user switched off */
    STATUS_COUNT,
};

/* The first of the findings that repeat each other, with the counts of them all. */
struct group {
    struct finding finding;
    enum status status;
    const char *fingerprint;
    uint64_t total_when_printed; /* 0 if it was not printed */
};

struct note {
    enum report_note kind;
    const char *text;
};

/* It owns the memory that its members point to. All zeros is an empty one. */
struct results {
    ARRAY(struct group) groups;
    ARRAY(struct report_unchecked) unchecked;
    ARRAY(struct note) notes;
    ARRAY(const char *) command;
    ARRAY(const char *) unused_rules; /* as "file:line" or "file, record N" */
    struct report_ending ending;
    bool leak_check, allow_unchecked;
    struct pool memory;
};

struct totals {
    uint64_t groups[STATUS_COUNT];
    uint64_t leaked_bytes, leaked_blocks;
    uint64_t cached_bytes, cached_blocks;
    bool incomplete;
};

void results_deinit(struct results *results);

/* Copies that live as long as the results. NULL stays NULL. */
const char *results_copy_text(struct results *results, const char *text);
struct finding results_copy_finding(struct results *results, const struct finding *finding);

struct totals results_totals(const struct results *results);

/* Whether all of the program was checked: nothing ran unchecked, and no signal cut it short. */
bool results_are_complete(const struct results *results);

static inline bool group_is_reported(const struct group *group)
{
    return group->status == STATUS_ERROR || group->status == STATUS_WARNING;
}

static inline bool note_is_failure(const struct note *note)
{
    return note->kind == REPORT_FAILURE || note->kind == REPORT_NO_CUDA;
}
