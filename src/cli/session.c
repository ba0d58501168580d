#include "cli/session.h"

#include <string.h>

#include "cli/filters.h"
#include "cli/procfs.h"

bool session_targets(const struct session *session, pid_t pid)
{
    if (session->options->target_processes != TARGET_ALL && pid != session->program)
        return false;
    if (!filters_name_processes(session->filters))
        return true;
    AUTO_FREE char *executable = procfs_executable(pid), *command = procfs_command(pid);
    return filters_match_process(session->filters, command ? basename(command) : "") ||
           (executable && filters_match_process(session->filters, basename(executable)));
}

static void report_error(struct session *session, enum report_note level, struct error *err)
{
    if (err)
        report_note(session->report, level, "%s", err->message);
    error_destroy(err);
}

void session_miss(struct session *session, struct error *err)
{
    report_error(session, session->options->allow_unchecked ? REPORT_WARNING : REPORT_FAILURE, err);
}

void session_fail(struct session *session, struct error *err)
{
    report_error(session, REPORT_FAILURE, err);
}
