#include "cli/server.h"

#include <poll.h>

#include "cli/client.h"
#include "cli/clock.h"
#include "cli/descriptor.h"
#include "cli/procfs.h"
#include "cli/strays.h"

enum {
    TICK_MS = 50,
    /* Looking for strays takes longer in a large job, and is spaced out to this many times what it took. */
    SEARCH_MS = 200,
    SEARCH_REST = 100,
    /* Once the program and all that used CUDA have ended, how long orphans have to start using it. A daemon delays us
     * by this much. It is longer where the run would otherwise fail, for having checked nothing. */
    ORPHAN_GRACE_MS = 2000,
    FIRST_USE_GRACE_MS = 5000,
    LATECOMER_GRACE_MS = 30000, /* for those that have CUDA code */
    /* After an interruption, how long the remaining processes have to end. */
    INTERRUPT_GRACE_MS = 2000,
};

enum { SLOT_SIGNALS, SLOT_LISTENER, SLOT_CLIENTS };

struct server {
    struct session *session;
    struct child *child;
    int listener;
    ARRAY(struct client *) clients;
    uint64_t ticked_at, idle_since, interrupted_at; /* 0 until then */
    uint64_t next_search;
};

/* Returns whether anyone was waiting. */
static bool accept_one(struct server *server)
{
    struct channel_peer peer;
    struct error *err = channel_accept(server->listener, &peer);
    if (err)
        descriptor_close(&server->listener); /* so that those who wait are refused, and run on */
    session_fail(server->session, err);
    if (peer.socket < 0)
        return false;
    if (peer.same_user) {
        ARRAY_PUSH(server->clients, client_create(server->session, &peer));
        return true;
    }
    /* A stranger must not be able to fail the run. */
    if (procfs_is_descendant(peer.pid))
        session_fail(server->session, error_create("cannot check process %d: it runs as another user", peer.pid));
    descriptor_close(&peer.socket);
    return true;
}

static void wait_and_serve(struct server *server)
{
    size_t count = server->clients.count;
    AUTO_FREE struct pollfd *slots = xcalloc(SLOT_CLIENTS + count, sizeof *slots);
    slots[SLOT_SIGNALS] = (struct pollfd){.fd = server->child->signals, .events = POLLIN};
    slots[SLOT_LISTENER] = (struct pollfd){.fd = server->listener, .events = POLLIN};
    for (size_t i = 0; i < count; i++)
        slots[SLOT_CLIENTS + i] = (struct pollfd){.fd = client_descriptor(server->clients.items[i]), .events = POLLIN};
    if (poll(slots, SLOT_CLIENTS + count, TICK_MS) <= 0)
        return;
    for (size_t i = 0; i < count; i++)
        if (slots[SLOT_CLIENTS + i].revents)
            client_serve(server->clients.items[i]);
    if (slots[SLOT_LISTENER].revents)
        (void)accept_one(server);
    if (slots[SLOT_SIGNALS].revents)
        child_handle_signals(server->child);
}

static struct client *find_target(const struct server *server, pid_t pid)
{
    for (size_t i = server->clients.count; i-- > 0;) {
        struct client *client = server->clients.items[i];
        if (client->process.is_target && client->process.pid == pid)
            return client;
    }
    return NULL;
}

static void tend_clients(struct server *server, uint64_t now)
{
    bool tick = now - server->ticked_at >= TICK_MS;
    if (tick)
        server->ticked_at = now;
    ARRAY_EACH (client, server->clients)
        if ((*client)->returning)
            client_resume(*client, find_target(server, (*client)->process.pid));
    size_t kept = 0;
    ARRAY_EACH (client, server->clients) {
        if ((tick || server->child->ended) && client_has_ended(*client)) {
            client_destroy(*client);
            continue;
        }
        if (tick)
            client_tick(*client);
        server->clients.items[kept++] = *client;
    }
    server->clients.count = kept;
}

static void search_for_strays(struct server *server, uint64_t now)
{
    if (now < server->next_search)
        return;
    strays_check(server->session);
    server->next_search = now + SEARCH_MS + SEARCH_REST * (clock_ms() - now);
}

/* A wrapper that a signal ends may leave the CUDA processes behind, and we would wait for them for ever. */
static void interrupt_clients(struct server *server, uint64_t now)
{
    server->interrupted_at = now;
    ARRAY_EACH (client, server->clients)
        if ((*client)->process.pid > 0 && procfs_is_descendant((*client)->process.pid))
            (void)kill((*client)->process.pid, server->child->interruption);
}

static bool awaits_latecomer(struct server *server, uint64_t now)
{
    AUTO_FREE char *name = strays_find_latecomer(server->session);
    bool waits = name && now - server->idle_since < LATECOMER_GRACE_MS;
    if (waits)
        report_note(server->session->report, REPORT_NOTE, "waiting for %s to start using CUDA", name);
    else if (name)
        session_miss(server->session, error_create("%s has CUDA code, and was left running before it used any; have "
                                                   "the program wait for it",
                                                   name));
    return waits;
}

static bool is_over(struct server *server, uint64_t now)
{
    const struct child *child = server->child;
    if (!child->ended)
        return false;
    if (!server->idle_since || server->clients.count)
        server->idle_since = now;
    if (child->interruption && !server->interrupted_at)
        interrupt_clients(server, now);
    if (server->interrupted_at)
        return !server->clients.count || now - server->interrupted_at >= INTERRUPT_GRACE_MS;
    bool needs_first = !server->session->ending.processes && server->session->options->require_cuda_init;
    uint64_t grace = needs_first ? FIRST_USE_GRACE_MS : ORPHAN_GRACE_MS;
    if (server->clients.count ||
        (child->has_orphans && (now - server->idle_since < grace || awaits_latecomer(server, now))))
        return false;
    return server->listener < 0 || !accept_one(server);
}

void server_run(struct session *session, struct child *child, int listener)
{
    struct server server = {.session = session, .child = child, .listener = listener};
    while (!is_over(&server, clock_ms())) {
        wait_and_serve(&server);
        tend_clients(&server, clock_ms());
        search_for_strays(&server, clock_ms());
    }
    descriptor_close(&server.listener);
    ARRAY_EACH (client, server.clients)
        client_destroy(*client);
    free(server.clients.items);
    if (child->has_orphans && !child->interruption)
        report_note(session->report, REPORT_NOTE,
                    "the program left processes running that have not used CUDA; they are not checked from here on");
}
