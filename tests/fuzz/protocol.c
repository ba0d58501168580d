/* All that a process can show the command: its journal, a fault log and its requests. The input is a list of pieces,
 * each a byte that gives its length in words, and then those words; what a piece leaves out is zero. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/descriptor.h"
#include "cli/output.h"
#include "cli/requests.h"
#include "image/cursor.h"

enum { LOG_ID = 1 };

static void require(struct error *err)
{
    if (err)
        abort();
}

static struct cursor next_piece(struct cursor *input)
{
    size_t size = cursor_uint(input, 1) * sizeof(uint32_t);
    return cursor_take(input, size < input->left ? size : input->left);
}

static int shared_memory(struct cursor piece, size_t size)
{
    int fd = memfd_create("shared", MFD_ALLOW_SEALING);
    if (ftruncate(fd, size) || write(fd, piece.at, piece.left) < 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK))
        abort();
    return fd;
}

static void deliver(struct process *process, struct channel_message message)
{
    error_destroy(requests_handle(process, &message, &(struct gmc_reply){0}));
    descriptor_close(&message.fd);
}

static void converse(struct session *session, struct cursor input)
{
    struct process process = {.session = session, .pid = getpid(), .journal.fd = -1};
    const struct gmc_request hello = {.kind = GMC_REQUEST_HELLO, .hello.version = GMC_PROTOCOL_VERSION};
    const struct gmc_request log = {.kind = GMC_REQUEST_LOG, .log = {.id = LOG_ID, .sm = 90}};
    deliver(&process, (struct channel_message){hello, shared_memory(next_piece(&input), GMC_JOURNAL_BYTES)});
    deliver(&process, (struct channel_message){log, shared_memory(next_piece(&input), sizeof(struct gmc_fault_log))});
    while (cursor_more(&input)) {
        struct channel_message message = {.fd = -1};
        struct cursor piece = next_piece(&input);
        cursor_read(&piece, &message.request,
                    piece.left < sizeof message.request ? piece.left : sizeof message.request);
        deliver(&process, message);
    }
    requests_end(&process);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* The self-test starts /proc/self/exe, which is the fuzzer. */
    char *arguments[] = {"gmemcheck", "--log-file=/dev/null", "--leak-check=full", "--auto-self-test=no", "program",
                         NULL};
    struct options options;
    struct filters *filters;
    struct output output;
    require(options_parse(arguments, &options));
    require(filters_create(&options, &filters));
    require(output_init(&options, NULL, &output));
    struct session session = {
        .options = &options, .filters = filters, .report = output.report, .host_symbols = host_symbols_create()};
    converse(&session, cursor_over(data, size));
    output_finish(&output, &options, &session.ending);
    host_symbols_destroy(session.host_symbols);
    output_deinit(&output);
    filters_destroy(filters);
    options_deinit(&options);
    return 0;
}
