/* The process's life under the checker: from its first use of CUDA to its exit. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "gmemcheck/protocol.h"

enum session_state {
    SESSION_NEW,
    SESSION_CHECKING,
    SESSION_ASIDE, /* the hooks only forward */
};

extern _Atomic enum session_state session_state;
extern struct gmc_settings settings; /* fixed once the session is checking */

/* Connects if this is the first call since the driver was initialised. Returns whether the process is checked. */
bool session_start(void);

/* Has queued kernels waited for at exit, ahead of every exit handler that exists so far. */
void session_precede_driver_exit(void);

static inline bool session_checking(void)
{
    return session_state == SESSION_CHECKING;
}

static inline bool session_wants(enum gmc_setting_flag flag)
{
    return settings.flags & flag;
}
