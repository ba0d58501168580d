#include "cli/client.h"

#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/descriptor.h"
#include "cli/fault_log.h"
#include "cli/procfs.h"
#include "cli/requests.h"
#include "cli/rewrite.h"
#include "cli/self_test/trial.h"

enum { REQUESTS_IN_A_TURN = 64 };

struct client *client_create(struct session *session, const struct channel_peer *peer)
{
    struct client *client = xcalloc(1, sizeof *client);
    client->process = (struct process){.session = session, .pid = peer->pid, .journal.fd = -1};
    client->socket = peer->socket;
    client->job.done = -1;
    return client;
}

int client_descriptor(const struct client *client)
{
    if (client->returning)
        return -1;
    return client->job.done >= 0 ? client->job.done : client->socket;
}

static void *run_job(void *argument)
{
    struct image_job *job = argument;
    job->error = module_cache_load(job->cache, &job->request, &job->module, &job->fd);
    (void)eventfd_write(job->done, 1);
    return NULL;
}

static struct error *start_job(struct client *client, struct channel_message *message)
{
    const struct gmc_request *request = &message->request;
    struct image_job *job = &client->job;
    struct trial *trial = client->process.session->trial;
    *job = (struct image_job){
        .done = eventfd(0, EFD_CLOEXEC),
        .cache = client->process.session->modules,
        .request = {message->fd, request->image.size, request->image.sm,
                    trial ? trial_next_flags(trial) : rewrite_flags_from_environment(),
                    process_module(&client->process, request->image.source)},
        .origin = request->image.origin ? request->image.origin
                                        : process_module_origin(&client->process, request->image.source),
        .fd = -1,
    };
    if (job->done < 0)
        return error_create("cannot start a rewrite: %m");
    int problem = pthread_create(&job->thread, NULL, run_job, job);
    if (problem) {
        descriptor_close(&job->done);
        return error_create("cannot start a rewrite: %s", strerror(problem));
    }
    (void)descriptor_take(&message->fd);
    return NULL;
}

static struct error *finish_job(struct client *client)
{
    struct process *process = &client->process;
    struct image_job *job = &client->job;
    (void)pthread_join(job->thread, NULL);
    descriptor_close(&job->done);
    descriptor_close(&job->request.fd);
    TRY(job->error);

    AUTO_CLOSE int image_fd = job->fd;
    AUTO_CLOSE int info_fd = -1;
    const struct module *module = job->module;
    process_add_module(process, job->module, job->origin);
    if (job->request.source && job->request.source != module)
        process_drop_module(process, job->request.source->id);
    if (module->unreadable)
        report_note(process->session->report, REPORT_WARNING, "cannot read an image that the program loads: %s",
                    module->declined->message);
    if (module->outcome == GMC_IMAGE_REWRITTEN)
        TRY(descriptor_holding(module->info.bytes, module->info.size, &info_fd));
    const struct gmc_reply reply = {.kind = GMC_REQUEST_IMAGE, .image = {module->outcome, module->id}};
    return channel_reply(client->socket, &reply, image_fd, info_fd);
}

static struct error *handle(struct client *client, struct channel_message *message)
{
    if (message->request.kind == GMC_REQUEST_IMAGE && client->process.is_target)
        return start_job(client, message);
    client->returning = message->request.kind == GMC_REQUEST_HELLO && message->fd < 0 && !client->process.is_target;
    if (client->returning)
        return NULL;
    struct gmc_reply reply = {0};
    TRY(requests_handle(&client->process, message, &reply));
    if (reply.kind)
        TRY(channel_reply(client->socket, &reply, -1, -1));
    if (!client->process.is_target)
        descriptor_close(&client->socket);
    return NULL;
}

static struct error *serve(struct client *client)
{
    if (client->job.done >= 0)
        return finish_job(client);
    for (int i = 0; i < REQUESTS_IN_A_TURN && client->socket >= 0 && client_descriptor(client) == client->socket; i++) {
        struct channel_message message;
        enum channel_status status = channel_receive(client->socket, &message);
        if (status == CHANNEL_MALFORMED)
            return error_create("it sent a message of the wrong size");
        if (status == CHANNEL_LOST_DESCRIPTOR)
            return error_create("gmemcheck has too many open files; raise ulimit -n");
        if (status == CHANNEL_CLOSED)
            descriptor_close(&client->socket);
        if (status != CHANNEL_MESSAGE)
            break;
        struct error *err = handle(client, &message);
        descriptor_close(&message.fd);
        TRY(err);
    }
    return NULL;
}

/* Hanging up lets the process run on, and its logs are still watched. */
static void hang_up_on(struct client *client, struct error *err)
{
    if (err)
        descriptor_close(&client->socket);
    session_fail(client->process.session, error_context(err, "cannot check process %d", client->process.pid));
}

void client_serve(struct client *client)
{
    hang_up_on(client, serve(client));
}

void client_resume(struct client *returning, struct client *earlier)
{
    if (earlier && earlier->socket >= 0) {
        (void)shutdown(earlier->socket, SHUT_RD);
        return;
    }
    returning->returning = false;
    if (!earlier) {
        hang_up_on(returning, error_create("it sent no journal"));
        return;
    }
    earlier->socket = descriptor_take(&returning->socket);
    const struct gmc_reply reply = {.kind = GMC_REQUEST_HELLO,
                                    .settings = requests_settings(earlier->process.session->options)};
    hang_up_on(earlier, channel_reply(earlier->socket, &reply, -1, -1));
}

void client_tick(struct client *client)
{
    if (client->process.session->trial) /* it needs final counts, however slow the GPU is */
        return;
    ARRAY_EACH (log, client->process.logs)
        fault_log_scan(*log, FAULTS_RUNNING);
}

bool client_has_ended(const struct client *client)
{
    struct stat journal;
    return client->socket < 0 &&
           (fstat(client->process.journal.fd, &journal) != 0 || !procfs_maps_file(client->process.pid, &journal));
}

void client_destroy(struct client *client)
{
    if (client->job.done >= 0)
        client_serve(client);
    descriptor_close(&client->socket);
    requests_end(&client->process);
    free(client);
}
