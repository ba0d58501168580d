/* The connection to the gmemcheck command. Once it breaks, every request fails at once. */
#pragma once

#include <stdbool.h>

#include "gmemcheck/protocol.h"

/* Connects and says hello. Sets errno on failure. */
bool channel_open(const char *name, int journal_fd, struct gmc_settings *ret);
void channel_close(void);

/* `fd` goes with the request unless it is -1. */
void channel_send(const struct gmc_request *request, int fd);

/* Waits for the reply. If `ret_fds` is given, the caller owns the descriptors in it, and the rest of it is -1. */
bool channel_ask(const struct gmc_request *request, int fd, struct gmc_reply *ret, int ret_fds[GMC_MAX_DESCRIPTORS]);

/* Returns once the command has printed all that was found so far. */
void channel_flush(void);

__attribute__((format(printf, 1, 2))) void channel_notice(const char *format, ...);
/* Says that something could not be checked, which fails the run. */
__attribute__((format(printf, 1, 2))) void channel_failure(const char *format, ...);
