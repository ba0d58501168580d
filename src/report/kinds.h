/* What each kind of finding, and each value in one, is called. The names are part of the stored formats. */
#pragma once

#include "report/finding.h"

struct names {
    const char *const *items;
    size_t count;
};

extern const struct names KIND_NAMES, SPACE_NAMES, DIRECTION_NAMES, BLOCK_NAMES, STATUS_NAMES, NOTE_NAMES;

/* Returns -1 if `name` is not among them. */
int names_find(const struct names *names, const char *name);

/* The kind in prose, such as "use after free". */
const char *kind_words(enum finding_kind kind);

bool kind_is_access(enum finding_kind kind);
bool kind_is_free(enum finding_kind kind);

/* Whether the defect is in a call from the host. For a hardware exception, `api.call` is only where it surfaced. */
bool is_host_misuse(const struct finding *finding);

/* Whether `finding->host` is the stack of a launch, rather than of a call that failed. */
bool has_launch_stack(const struct finding *finding);

/* "read", "write" or "atomic"; or "access" where the host only saw a pointer being passed to a kernel. */
const char *direction_word(const struct finding *finding);
