/* The connection to one process. An image is rewritten on a thread of its own, so that other processes need not wait.
 */
#pragma once

#include <pthread.h>

#include "cli/channel.h"
#include "cli/process.h"

struct image_job {
    pthread_t thread;
    int done; /* an eventfd, readable when the thread has finished; -1 when there is no job */
    struct module_cache *cache;
    struct module_request request;
    uint32_t origin;
    struct error *error;
    struct module *module;
    int fd;
};

struct client {
    struct process process;
    int socket; /* -1 once it is closed */
    struct image_job job;
    bool returning; /* its process lost an earlier connection, and waits for client_resume() */
};

/* Takes the peer's socket. */
struct client *client_create(struct session *session, const struct channel_peer *peer);

/* Reports all that the process left behind. */
void client_destroy(struct client *client);

/* The descriptor to wait on before client_serve(), or -1. */
int client_descriptor(const struct client *client);
void client_serve(struct client *client);

/* Moves a returning client's socket to the process's earlier client, once that has read all of its own. `earlier` is
 * NULL if there is none. */
void client_resume(struct client *returning, struct client *earlier);

/* Reports the faults that have settled. */
void client_tick(struct client *client);

/* Whether the process has exited or called exec. One that merely closed its socket can still fault. */
bool client_has_ended(const struct client *client);
