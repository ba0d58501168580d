/* Notices a parallel job that reaches beyond this host, where we cannot follow it. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Fails if a launcher that ran under us started this process as one rank of a job with ranks on other hosts. */
struct error *ranks_check(pid_t pid);
