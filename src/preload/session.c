#include "preload/session.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/audit.h"
#include "preload/call.h"
#include "preload/channel.h"
#include "preload/core_dump.h"
#include "preload/index.h"
#include "preload/journal.h"
#include "preload/memfd.h"
#include "preload/stacks.h"
#include "preload/teardown.h"
#include "preload/torch.h"
#include "preload/unseen_pools.h"

_Atomic enum session_state session_state;
struct gmc_settings settings;
static pid_t checked_process;
static void (*next_exit)(int status);

/* CUDA does not work in a child that was forked after it was initialised. One forked earlier connects by itself. */
static void after_fork_in_child(void)
{
    if (session_checking()) {
        session_state = SESSION_ASIDE;
        channel_close();
    }
    locks_release_all();
}

/* A signal handler may call exit in a thread that holds a lock. The command then reads the logs as after a kill. */
static bool can_finish(void)
{
    return session_checking() && !locks_held;
}

static void before_driver_exit(void)
{
    CALL_SCOPE();
    if (can_finish())
        teardown_drain_all();
}

/* Handlers run last to first. Ours must come before the one that shuts the driver down, and nothing says when the
 * driver registers that, so ours is registered after cuInit and again for the first context. */
void session_precede_driver_exit(void)
{
    (void)atexit(before_driver_exit);
}

/* This runs after the program's own exit handlers and destructors, which may still free memory. */
__attribute__((destructor)) static void after_program_exit(void)
{
    CALL_SCOPE();
    if (!can_finish())
        return;
    teardown_report_all(false);
    unseen_pools_mention();
    if (session_wants(GMC_SETTING_AUDIT))
        audit_finish();
}

/* Python's multiprocessing ends its forked workers this way. It may also be called by a signal handler or a child of
 * vfork, so the driver is left alone. */
static void before_abrupt_exit(void)
{
    if (can_finish() && getpid() == checked_process)
        teardown_report_all(true);
}

EXPORT void exit_abruptly(int status) __asm__("_exit");
void exit_abruptly(int status)
{
    before_abrupt_exit();
    if (next_exit)
        next_exit(status);
    syscall(SYS_exit_group, status);
}

EXPORT void exit_abruptly_in_c99(int status) __asm__("_Exit") __attribute__((alias("_exit")));

__attribute__((constructor)) static void before_program(void)
{
    next_exit = driver_dlsym()(RTLD_NEXT, "_exit");
    pthread_atfork(locks_acquire_all, locks_release_all, after_fork_in_child);
}

/* Without a journal the command refuses the process, and so learns that the run cannot pass. */
static bool say_hello(const char *socket)
{
    AUTO_CLOSE int journal_fd = index_create() ? journal_create() : -1;
    if (journal_fd < 0)
        dprintf(STDERR_FILENO, "gmemcheck: process %d runs unchecked: cannot make its shared memory: %m\n", getpid());
    if (channel_open(socket, journal_fd, &settings) || journal_fd < 0)
        return journal_fd >= 0;
    dprintf(STDERR_FILENO,
            "gmemcheck: process %d runs unchecked: cannot reach gmemcheck: %m. If it is an MPI rank on another host, "
            "put gmemcheck inside mpirun\n",
            getpid());
    return false;
}

static void announce_gpus(int count)
{
    for (CUdevice device = 0; device < count; device++) {
        struct gmc_request request = {.kind = GMC_REQUEST_GPU, .gpu.sm = driver_sm(device)};
        struct gmc_reply reply;
        if (!driver.cuDeviceGetUuid_v2(request.gpu.uuid, device) &&
            !driver.cuDeviceGetName(request.gpu.name, sizeof request.gpu.name - 1, device))
            channel_ask(&request, -1, &reply, NULL);
    }
}

/* Returns true in the one thread that started the checking. */
static bool connect_once(const char *socket, int devices)
{
    HOLD(LOCK_START);
    if (session_state != SESSION_NEW)
        return false;
    bool checking = say_hello(socket) && session_wants(GMC_SETTING_CHECK);
    if (checking)
        announce_gpus(devices);
    else
        channel_close();
    session_state = checking ? SESSION_CHECKING : SESSION_ASIDE;
    return session_checking();
}

bool session_start(void)
{
    if (session_state != SESSION_NEW)
        return session_checking();
    const char *socket = getenv(GMC_SOCKET_VARIABLE);
    if (!socket) {
        session_state = SESSION_ASIDE;
        return false;
    }
    int devices = 0;
    if (driver.cuDeviceGetCount(&devices))
        return false;
    stacks_init();
    if (connect_once(socket, devices)) {
        checked_process = getpid();
        session_precede_driver_exit();
        (void)at_quick_exit(before_abrupt_exit);
        if (session_wants(GMC_SETTING_AUDIT))
            audit_start();
        if (session_wants(GMC_SETTING_CORE_DUMPS))
            core_dump_enable();
    }
    return session_checking();
}

CUresult on_init(struct call *call, unsigned flags)
{
    CUresult result = FORWARD(cuInit)(flags);
    if (!result && session_start())
        torch_attach();
    return result;
}
