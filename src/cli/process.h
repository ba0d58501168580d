/* What we know of one process that uses CUDA. */
#pragma once

#include "base/pool.h"
#include "cli/journal.h"
#include "cli/session.h"

struct process {
    struct session *session;
    pid_t pid;
    bool is_target; /* it has said hello, and is being checked */
    struct journal journal;
    ARRAY(struct fault_log *) logs;
    struct loaded_module *modules;
    struct known_stack *stacks;
    struct pool stack_memory;
    bool has_faulted;     /* a kernel of it made an invalid access */
    bool named_unchecked; /* the report has been told why some of its launches were unchecked */
};

/* Takes the caller's reference. A module is loaded as many times as it is added. `origin` is a text entry. */
void process_add_module(struct process *process, struct module *module, uint32_t origin);
void process_drop_module(struct process *process, uint32_t id);
void process_drop_all_modules(struct process *process);

/* NULL unless the process has that module loaded. */
struct module *process_module(const struct process *process, uint32_t id);

/* The text entry that names the file which a module came from, or 0. */
uint32_t process_module_origin(const struct process *process, uint32_t id);

/* A text entry of the journal, kept in `pool`, or NULL. */
const char *process_text(const struct process *process, uint32_t id, struct pool *pool);

/* A name for a reader, kept in `pool`. NULL gives NULL. */
const char *process_demangle(const struct process *process, const char *symbol, struct pool *pool);
