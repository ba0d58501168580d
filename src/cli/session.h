/* What all the processes of one run share. */
#pragma once

#include <sys/types.h>

#include "cli/module_cache.h"
#include "cli/options.h"
#include "report/report.h"
#include "symbols/host.h"

struct session {
    const struct options *options;
    const struct filters *filters;
    struct report *report;
    struct module_cache *modules;
    struct host_symbols *host_symbols;
    pid_t program;
    struct report_ending ending; /* the processes add their counts as they end */
    uint64_t passed_over;        /* processes that used CUDA and are not targets */
    struct trial *trial;         /* set in the self-test, which takes the kernels' findings itself */
    ARRAY(char *) gpus_met;      /* the models and drivers that need no more self-test in this run */
    bool stopped;                /* the program must not go on */
};

/* Whether the user wants this process checked. A filter may name its executable, or the link that it was started by. */
bool session_targets(const struct session *session, pid_t pid);

/* Reports that something ran unchecked, which fails the run unless the user allows it, and destroys the error. */
void session_miss(struct session *session, struct error *err);
/* Reports that the run cannot pass, and destroys the error. NULL does nothing. */
void session_fail(struct session *session, struct error *err);
