/* What the command does for each request of a process, but for images, which take a thread of their own. */
#pragma once

#include "cli/channel.h"
#include "cli/process.h"

struct gmc_settings requests_settings(const struct options *options);

/* Sets reply->kind if a reply is due, and may take the message's descriptor. Fails if the request is malformed. */
struct error *requests_handle(struct process *process, struct channel_message *message, struct gmc_reply *reply);

/* Reports all that the process left behind, adds its counts to the run's, and frees what it holds. */
void requests_end(struct process *process);
