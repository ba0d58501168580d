#include "cli/run.h"

#include <sys/utsname.h>
#include <unistd.h>

#include "cli/channel.h"
#include "cli/descriptor.h"
#include "cli/environment.h"
#include "cli/output.h"
#include "cli/program.h"
#include "cli/server.h"
#include "cli/status.h"

struct run {
    const struct options *options;
    struct filters *filters;
    char *path;
    int listener;
    struct output output;
    struct trial *trial; /* NULL but in the self-test, whose `output` is ready and has only a report */
    struct child child;
    int status; /* to exit with if starting fails */
};

static void print_session_details(const struct run *run)
{
    struct utsname system = {0};
    (void)uname(&system);
    report_note(run->output.report, REPORT_NOTE, "gmemcheck %s runs %s as process %d on %s (%s %s, %s)",
                GMEMCHECK_VERSION, run->path, run->child.pid, system.nodename, system.sysname, system.release,
                system.machine);
}

/* Everything that can be refused is, before the program starts. */
static struct error *start(struct run *run)
{
    const struct options *options = run->options;
    AUTO_FREE char *socket_name = NULL;
    TRY(filters_create(options, &run->filters));
    TRY(program_find(options->command[0], &run->path, &run->status));
    TRY(channel_listen(&run->listener, &socket_name));
    TRY(environment_prepare(options, socket_name));
    if (!run->trial)
        TRY(output_init(options, run->path, &run->output));
    TRY(child_start(run->path, options->command, &run->child, &run->status));
    if (options->print_session_details)
        print_session_details(run);
    return NULL;
}

static void note_coverage(const struct session *session)
{
    const struct report_ending *ending = &session->ending;
    if (!ending->processes && session->options->require_cuda_init)
        report_note(session->report, REPORT_NO_CUDA, "%s; --require-cuda-init no allows this",
                    session->passed_over ? "the target-process options left out every process that used CUDA"
                                         : "no process used CUDA through gmemcheck's hooks, so nothing was checked");
    if (ending->launches && ending->launches == ending->filtered_launches)
        report_note(session->report, REPORT_WARNING, "the filters left out every launch, so no kernel was checked");
}

static struct report_ending check(struct run *run)
{
    struct session session = {
        .options = run->options,
        .filters = run->filters,
        .report = run->output.report,
        .modules = module_cache_create(run->filters),
        .host_symbols = host_symbols_create(),
        .program = run->child.pid,
        .trial = run->trial,
        .ending.ignore_exit_status = !run->options->check_exit_code,
    };
    server_run(&session, &run->child, descriptor_take(&run->listener));
    note_coverage(&session);
    const struct child *child = &run->child;
    session.ending.exit_status = (uint32_t)child->exit_status;
    session.ending.signal = (uint32_t)(child->signal || child->exit_status ? child->signal : child->interruption);
    session.ending.ignore_exit_status |= session.stopped;
    ARRAY_EACH (met, session.gpus_met)
        free(*met);
    free((void *)session.gpus_met.items);
    host_symbols_destroy(session.host_symbols);
    module_cache_destroy(session.modules);
    return session.ending;
}

static void run_deinit(struct run *run)
{
    descriptor_close(&run->listener);
    filters_destroy(run->filters);
    free(run->path);
}

int run_program(const struct options *options)
{
    struct run run = {.options = options, .listener = -1, .status = STATUS_NOT_CHECKED};
    struct error *err = start(&run);
    struct report_ending ending = err ? (struct report_ending){0} : check(&run);
    int status = err ? output_failure(err, run.status) : output_finish(&run.output, options, &ending);
    output_deinit(&run.output);
    run_deinit(&run);
    if (status == STATUS_SIGNAL + SIGINT)
        child_share_interrupt(&run.child);
    return status;
}

struct error *run_trial(struct trial *trial, struct report *report, struct report_ending *ret)
{
    struct options options;
    char *words[] = {"gmemcheck", "--nvtx=no", "/proc/self/exe", NULL};
    struct run run = {.options = &options, .listener = -1, .output.report = report, .trial = trial};
    struct error *err = options_parse(words, &options) ?: start(&run);
    if (!err)
        *ret = check(&run);
    run_deinit(&run);
    options_deinit(&options);
    return err;
}

int run_saved(const struct options *options)
{
    struct output output;
    struct report_ending ending = {0};
    struct error *err = output_init(options, NULL, &output);
    if (!err)
        err = report_replay(output.report, options->read, &ending);
    int status = err ? output_failure(err, STATUS_NOT_CHECKED) : output_finish(&output, options, &ending);
    output_deinit(&output);
    return status;
}
