#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/descriptor.h"
#include "cli/help.h"
#include "cli/inspect.h"
#include "cli/output.h"
#include "cli/relay.h"
#include "cli/run.h"
#include "cli/self_test/runner.h"
#include "cli/self_test/self_test.h"
#include "cli/status.h"
#include "cli/xid.h"

/* Scripts look for a compute-sanitizer release in the version. */
static const char VERSION[] = "gmemcheck " GMEMCHECK_VERSION "\nTakes the options of compute-sanitizer 2026.1.0\n";

static void let_write_fail(int number, siginfo_t *info, void *context)
{
    (void)number;
    (void)context;
    (void)relay_unwatched(info);
}

/* Dying of the signal would read as the program's own crash. */
static void report_crash(int number, siginfo_t *info, void *context)
{
    (void)number;
    (void)context;
    if (relay_unwatched(info)) /* as from timeout -s ABRT */
        return;
    static const char MESSAGE[] = "gmemcheck: internal error: gmemcheck itself crashed, so the run was not checked\n";
    (void)!write(STDERR_FILENO, MESSAGE, sizeof MESSAGE - 1);
    _exit(STATUS_NOT_CHECKED);
}

/* Unlike ignoring a signal, handling it does not pass to the program. One that is not at its default is left so. */
static void handle(int number, void (*handler)(int, siginfo_t *, void *))
{
    struct sigaction action;
    if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_DFL)
        (void)sigaction(number, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_RESTART},
                        NULL);
}

static void handle_own_failures(void)
{
    static const int CRASHES[] = {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    for (size_t i = 0; i < COUNT_OF(CRASHES); i++)
        handle(CRASHES[i], report_crash);
    handle(SIGPIPE, let_write_fail);
    handle(SIGXFSZ, let_write_fail);
}

/* For the jobs that print without a report. */
static int flushed(int status)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    return output_failure(error_create("cannot write to standard output: %m"), STATUS_NOT_CHECKED);
}

static int do_job(const struct options *options)
{
    if (options->help)
        help_print();
    else if (options->version)
        (void)fputs(VERSION, stdout);
    else if (options->inspect)
        return flushed(inspect_file(options));
    else if (options->self_test)
        return flushed(self_test_run());
    else
        return options->read ? run_saved(options) : run_program(options);
    return flushed(0);
}

int main(int argc, char **argv)
{
    (void)argc;
    if (getenv(TRIAL_RECORD_VARIABLE))
        runner_main();
    descriptor_reserve_standard();
    handle_own_failures();
    struct options options;
    struct error *err = options_parse(argv, &options);
    int status = err ? output_failure(err, STATUS_NOT_CHECKED) : do_job(&options);
    options_deinit(&options);
    if (xid_is_starting()) /* exit() would run NVML's destructors under that thread. Every job has flushed its output */
        _exit(status);
    return status;
}
