#include "harness.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_HEARD = 256, LIMIT_SECONDS = 120, OLDEST_SM = 75 };

/* In memory that both processes see. */
static struct {
    struct gmc_request requests[MAX_HEARD];
    size_t count, findings_checked;
    size_t counts[GMC_REQUEST_GPU + 1];
} * heard;

static int control[2]; /* the child's end, and the parent's */
static bool in_child;
static const struct gmc_journal *journal;

/* ---- The command's side ---- */

static int file_holding(const void *bytes, size_t size)
{
    int fd = memfd_create("test", 0);
    assert_int_equal(write(fd, bytes, size), size);
    return fd;
}

static int module_info(void)
{
    struct layout {
        struct gmc_module_info module;
        struct gmc_kernel_info kernels[KERNEL_COUNT];
        struct gmc_variable_info variable;
        struct gmc_param_info params[COUNT_OF(double_params)];
        struct gmc_pointer_rule pointers[2];
        struct gmc_bound_rule bounds[2];
        char names[KERNEL_COUNT][16], variable_name[8];
    } info = {
        .module = {KERNEL_COUNT, offsetof(struct layout, kernels), 1, offsetof(struct layout, variable)},
        .variable = {DOUBLE_VARIABLE_BYTES, offsetof(struct layout, variable_name), GMC_VARIABLE_GLOBAL,
                     DOUBLE_VARIABLE_PADDING, 0},
        .pointers = {{.offsets = {0}, .offset_count = 1}, {.variable = 0}},
        .bounds = {{4, 8, 0, .mask = 1}, {0, 4, .pointer = GMC_BOUND_SHARED}},
        .variable_name = "table",
    };
    memcpy(info.params, double_params, sizeof double_params);
    for (uint32_t i = 0; i < KERNEL_COUNT; i++) {
        bool recursive = i == KERNEL_RECURSIVE;
        snprintf(info.names[i], sizeof *info.names, "%s", double_kernel_names[i]);
        info.kernels[i] = (struct gmc_kernel_info){.plan = {.function = i,
                                                            .launch_offset = recursive ? 0 : DOUBLE_OWN_BYTES,
                                                            .launch_size = sizeof(struct double_added),
                                                            .shared_start = 1024,
                                                            .shared_static = 64,
                                                            .registers = DOUBLE_REGISTERS,
                                                            .stack_size = recursive ? UINT32_MAX : 0,
                                                            .unchecked = i == KERNEL_PARTIAL,
                                                            .pointer_count = 2,
                                                            .spare_ranges = 1,
                                                            .bound_count = 2},
                                                   .name = offsetof(struct layout, names) + i * sizeof *info.names,
                                                   .flags = i == KERNEL_EXCLUDED ? GMC_KERNEL_EXCLUDED : 0,
                                                   .param_count = recursive ? 0 : COUNT_OF(double_params),
                                                   .params = offsetof(struct layout, params),
                                                   .pointers = offsetof(struct layout, pointers),
                                                   .bounds = offsetof(struct layout, bounds)};
    }
    return file_holding(&info, sizeof info);
}

/* Returns how many descriptors go with the reply. */
static size_t answer_image(int fd, unsigned sm, struct gmc_reply *reply, int *fds)
{
    struct double_image image = {0};
    assert_true(pread(fd, &image, sizeof image, 0) > 0);
    reply->image.module = heard->counts[GMC_REQUEST_IMAGE];
    if (sm < OLDEST_SM) {
        reply->image.outcome = GMC_IMAGE_DECLINED;
        return 0;
    }
    if (memcmp(&image, ELFMAG, SELFMAG)) {
        reply->image.outcome = GMC_IMAGE_PTX;
        fds[0] = dup(fd);
        return 1;
    }
    reply->image.outcome = image.kind == IMAGE_TO_DECLINE ? GMC_IMAGE_DECLINED : GMC_IMAGE_REWRITTEN;
    if (image.kind == IMAGE_TO_DECLINE)
        return 0;
    assert_true(!image.header.e_flags || image.header.e_flags == sm);
    image.module = reply->image.module;
    image.kind = image.kind == IMAGE_TO_SPOIL ? IMAGE_SPOILED : IMAGE_REWRITTEN;
    fds[0] = file_holding(&image, sizeof image);
    fds[1] = module_info();
    return 2;
}

union control_message {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(GMC_MAX_DESCRIPTORS * sizeof(int))];
};

static void send_reply(int client, struct gmc_reply *reply, const int *fds, size_t count)
{
    union control_message rights = {.header = {CMSG_LEN(count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&rights.header), fds, count * sizeof(int));
    struct msghdr message = {.msg_iov = &(struct iovec){reply, sizeof *reply},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = count ? CMSG_SPACE(count * sizeof(int)) : 0};
    assert_int_equal(sendmsg(client, &message, MSG_NOSIGNAL), sizeof *reply);
    for (size_t i = 0; i < count; i++)
        close(fds[i]);
}

/* Returns false at the end of the connection. */
static bool serve_request(int client, const struct gmc_settings *settings)
{
    struct gmc_request request;
    union control_message rights = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&request, sizeof request},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = sizeof rights};
    if (recvmsg(client, &message, 0) != sizeof request)
        return false;
    int fd = -1, fds[GMC_MAX_DESCRIPTORS] = {0};
    if (message.msg_controllen)
        memcpy(&fd, CMSG_DATA(&rights.header), sizeof fd);
    heard->counts[request.kind]++;
    if (request.kind != GMC_REQUEST_FLUSH && heard->count < MAX_HEARD)
        heard->requests[heard->count++] = request;

    struct gmc_reply reply = {.kind = request.kind};
    if (request.kind == GMC_REQUEST_HELLO) {
        reply.settings = *settings;
        journal = fd < 0 ? journal : mmap(NULL, GMC_JOURNAL_BYTES, PROT_READ, MAP_SHARED, fd, 0);
    }
    size_t count = request.kind == GMC_REQUEST_IMAGE ? answer_image(fd, request.image.sm, &reply, fds) : 0;
    if (request.kind == GMC_REQUEST_HELLO || request.kind == GMC_REQUEST_IMAGE ||
        request.kind == GMC_REQUEST_UNCHECKED || request.kind == GMC_REQUEST_FLUSH)
        send_reply(client, &reply, fds, count);
    if (fd >= 0)
        close(fd);
    return true;
}

/* Requests go before the child's control messages, so an answer to one means that all before it were heard. */
static void serve(int listener, const struct gmc_settings *settings)
{
    struct pollfd polled[] = {{-1, POLLIN, 0}, {listener, POLLIN, 0}, {control[1], POLLIN, 0}};
    for (char order = 0; poll(polled, COUNT_OF(polled), -1) > 0;) {
        bool hang_up = polled[0].revents && !serve_request(polled[0].fd, settings);
        if (!polled[0].revents && polled[1].revents) {
            polled[0].fd = accept(listener, NULL, NULL);
        } else if (!polled[0].revents) {
            if (poll(polled, 1, 0))
                continue;
            if (read(control[1], &order, 1) != 1)
                break;
            hang_up = order == 's';
            assert_int_equal(write(control[1], &order, 1), 1);
        }
        if (hang_up) {
            close(polled[0].fd);
            polled[0].fd = -1;
        }
    }
}

static int listen_for_child(void)
{
    static int serial;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int length = snprintf(address.sun_path, sizeof address.sun_path, "@gmemcheck-test-%d-%d", getpid(), serial++);
    setenv(GMC_SOCKET_VARIABLE, address.sun_path, 1);
    address.sun_path[0] = '\0';
    int listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    assert_int_equal(bind(listener, (struct sockaddr *)&address, offsetof(struct sockaddr_un, sun_path) + length), 0);
    assert_int_equal(listen(listener, 4), 0);
    return listener;
}

void scenario_test(void **argument)
{
    const struct scenario *scenario = *argument;
    struct gmc_settings settings = {.flags = GMC_SETTING_CHECK | GMC_SETTING_HOST_STACKS | GMC_SETTING_NVTX |
                                             GMC_SETTING_USE_BEFORE_ALLOC | GMC_SETTING_USE_AFTER_FREE,
                                    .api_errors = GMC_API_ERRORS_REAL,
                                    .padding = GMC_AUTOMATIC,
                                    .quarantine = GMC_AUTOMATIC};
    if (scenario->configure)
        scenario->configure(&settings);
    heard = mmap(NULL, sizeof *heard, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    journal = NULL;
    int listener = listen_for_child(), status = 0;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, control), 0);
    fflush(NULL);
    pid_t child = fork();
    if (!child) {
        in_child = true;
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        signal(SIGSEGV, SIG_DFL);
        alarm(LIMIT_SECONDS);
        close(listener);
        scenario->run();
        exit(0);
    }
    close(control[0]);
    serve(listener, &settings);
    close(control[1]);
    close(listener);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    if (scenario->after)
        scenario->after();
    expect_no_finding();
    assert_int_equal(heard_count(GMC_REQUEST_FAILURE), scenario->failures);
}

/* ---- What was heard ---- */

static void tell_command(char order)
{
    assert_true(!in_child || (write(control[0], &order, 1) == 1 && read(control[0], &order, 1) == 1));
}

void stop_command(void)
{
    tell_command('s');
}

size_t heard_count(enum gmc_request_kind kind)
{
    tell_command('c');
    return heard->counts[kind];
}

const struct gmc_request *heard_last(enum gmc_request_kind kind)
{
    assert_true(heard_count(kind));
    size_t index = heard->count - 1;
    while (heard->requests[index].kind != kind)
        index--;
    return &heard->requests[index];
}

const struct gmc_host_finding *expect_finding(enum gmc_finding_kind kind)
{
    assert_int_equal(heard_count(GMC_REQUEST_FINDING), ++heard->findings_checked);
    const struct gmc_host_finding *finding = &heard_last(GMC_REQUEST_FINDING)->finding;
    assert_int_equal(finding->kind, kind);
    return finding;
}

void expect_no_finding(void)
{
    assert_int_equal(heard_count(GMC_REQUEST_FINDING), heard->findings_checked);
}

/* The child has it only where the library mapped it. */
const struct gmc_journal *the_journal(void)
{
    char line[512];
    FILE *maps = journal ? NULL : fopen("/proc/self/maps", "r");
    while (maps && fgets(line, sizeof line, maps)) {
        if (strstr(line, "gmemcheck-journal") && strstr(line, "rw-s"))
            journal = (void *)strtoull(line, NULL, 16);
    }
    if (maps)
        fclose(maps);
    assert_non_null(journal);
    return journal;
}

static const void *entry_of(uint32_t id, enum gmc_entry_kind kind)
{
    const struct gmc_entry *entry = (const void *)((const uint64_t *)the_journal() + id);
    assert_in_range(id, 1, journal->used / 8 - 1);
    assert_int_equal(entry->kind, kind);
    return entry;
}

const char *text_of(uint32_t id)
{
    return ((const struct gmc_text_entry *)entry_of(id, GMC_ENTRY_TEXT))->text;
}

bool stack_passes_through(uint32_t id, const char *file)
{
    const struct gmc_stack_entry *stack = entry_of(id, GMC_ENTRY_STACK);
    const struct gmc_object_entry *object = (const void *)(journal + 1);
    for (; (const void *)object < (const void *)stack;
         object = (const void *)((const char *)object + object->entry.size)) {
        if (object->entry.kind != GMC_ENTRY_OBJECT || strcmp(basename(object->path), file))
            continue;
        for (uint32_t i = 0; i < stack->address_count; i++) {
            if (stack->addresses[i] >= object->start && stack->addresses[i] < object->end)
                return true;
        }
    }
    return false;
}
