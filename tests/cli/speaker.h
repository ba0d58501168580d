/* Speaks the library's side of the protocol, one message at a time. Any surprise ends the process with status 90. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "gmemcheck/protocol.h"

struct speaker {
    int socket;
    struct gmc_journal *journal;
    struct gmc_settings settings;
    struct gmc_fault_log *log;
    uint32_t faults;
};

struct loaded {
    uint32_t outcome, module;
    int fds[GMC_MAX_DESCRIPTORS];
    const struct gmc_module_info *info; /* NULL unless it was rewritten */
};

enum { SPEAKER_LOG = 1, SPEAKER_SM = 90 };

void require(bool holds, const char *what);
int memory_file(size_t size, void **ret_mapping);

void speaker_connect(struct speaker *speaker);
void speaker_send(const struct speaker *speaker, const struct gmc_request *request, int fd);
struct gmc_reply speaker_ask(const struct speaker *speaker, const struct gmc_request *request, int fd);

/* Connects and says hello. */
void speaker_greet(struct speaker *speaker);
void speaker_open_log(struct speaker *speaker, uint32_t sm);
void speaker_flush(const struct speaker *speaker);

struct loaded speaker_load(struct speaker *speaker, const char *path, uint32_t sm, uint32_t source);
const struct gmc_kernel_info *loaded_kernel(const struct loaded *loaded, const char *name);

/* Journal entries. The stack is the caller's, one frame deep, with one Python frame if `script` is not NULL. */
uint32_t speaker_text(struct speaker *speaker, const char *text);
uint32_t speaker_stack(struct speaker *speaker, const char *script);

/* Puts a fault in the log as the GPU would, and returns the shared copy. */
struct gmc_fault *speaker_record(struct speaker *speaker, const struct gmc_fault *fault);
