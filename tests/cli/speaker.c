#include "speaker.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(GMC_MAX_DESCRIPTORS * sizeof(int))];
};

void require(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "speaker: failed: %s\n", what);
    _exit(90);
}

int memory_file(size_t size, void **ret_mapping)
{
    int fd = memfd_create("speaker", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    require(fd >= 0 && ftruncate(fd, (off_t)size) == 0, "memfd");
    *ret_mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    require(*ret_mapping != MAP_FAILED, "mmap");
    return fd;
}

void speaker_connect(struct speaker *speaker)
{
    const char *name = getenv(GMC_SOCKET_VARIABLE);
    require(name && name[0] == '@', "an abstract socket");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s", name + 1);
    speaker->socket = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    socklen_t length = offsetof(struct sockaddr_un, sun_path) + strlen(name);
    require(connect(speaker->socket, (struct sockaddr *)&address, length) == 0, "connect");
}

void speaker_send(const struct speaker *speaker, const struct gmc_request *request, int fd)
{
    union control control = {.header = {CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
    struct iovec data = {(void *)request, sizeof *request};
    struct msghdr packet = {.msg_iov = &data, .msg_iovlen = 1, .msg_control = &control};
    packet.msg_controllen = fd < 0 ? 0 : CMSG_SPACE(sizeof fd);
    require(sendmsg(speaker->socket, &packet, MSG_NOSIGNAL) == sizeof *request, "send");
}

static struct gmc_reply receive(const struct speaker *speaker, uint32_t kind, int fds[GMC_MAX_DESCRIPTORS])
{
    struct gmc_reply reply = {0};
    union control control = {0};
    struct iovec data = {&reply, sizeof reply};
    struct msghdr packet = {
        .msg_iov = &data, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    require(recvmsg(speaker->socket, &packet, 0) == sizeof reply && reply.kind == kind, "a reply");
    if (packet.msg_controllen)
        memcpy(fds, CMSG_DATA(&control.header), control.header.cmsg_len - CMSG_LEN(0));
    return reply;
}

struct gmc_reply speaker_ask(const struct speaker *speaker, const struct gmc_request *request, int fd)
{
    int fds[GMC_MAX_DESCRIPTORS];
    speaker_send(speaker, request, fd);
    return receive(speaker, request->kind, fds);
}

static void *append(struct speaker *speaker, uint32_t kind, size_t size, uint32_t *ret_id)
{
    struct gmc_entry *entry = (void *)((char *)speaker->journal + speaker->journal->used);
    *entry = (struct gmc_entry){kind, (size + 7) / 8 * 8};
    *ret_id = speaker->journal->used / 8;
    speaker->journal->used += entry->size;
    return entry;
}

/* The tests' programs are position-independent, so the bias is where they start. */
static void describe_self(struct speaker *speaker)
{
    Dl_info self;
    char *path = realpath("/proc/self/exe", NULL);
    require(path && dladdr((void *)describe_self, &self), "dladdr");
    uint32_t id = 0;
    struct gmc_object_entry *object = append(speaker, GMC_ENTRY_OBJECT, sizeof *object + strlen(path) + 1, &id);
    object->start = object->bias = (uintptr_t)self.dli_fbase;
    object->end = object->start + (1 << 24);
    memcpy(object->path, path, strlen(path) + 1);
    free(path);
}

void speaker_greet(struct speaker *speaker)
{
    speaker_connect(speaker);
    int fd = memory_file(GMC_JOURNAL_BYTES, (void **)&speaker->journal);
    speaker->journal->used = sizeof *speaker->journal;
    describe_self(speaker);
    const struct gmc_request hello = {GMC_REQUEST_HELLO, .hello = {GMC_PROTOCOL_VERSION, .program = "scenarios"}};
    speaker->settings = speaker_ask(speaker, &hello, fd).settings;
    close(fd);
}

void speaker_open_log(struct speaker *speaker, uint32_t sm)
{
    int fd = memory_file(sizeof *speaker->log, (void **)&speaker->log);
    speaker->faults = 0;
    speaker_send(speaker, &(struct gmc_request){GMC_REQUEST_LOG, .log = {SPEAKER_LOG, 0, sm}}, fd);
    close(fd);
}

void speaker_flush(const struct speaker *speaker)
{
    speaker_ask(speaker, &(struct gmc_request){.kind = GMC_REQUEST_FLUSH}, -1);
}

struct loaded speaker_load(struct speaker *speaker, const char *path, uint32_t sm, uint32_t source)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat info;
    require(fstat(fd, &info) == 0, path);
    uint32_t origin = source ? 0 : speaker_text(speaker, path);
    speaker_send(speaker, &(struct gmc_request){GMC_REQUEST_IMAGE, .image = {info.st_size, sm, source, origin}}, fd);
    close(fd);
    struct loaded loaded = {.fds = {-1, -1}};
    struct gmc_reply reply = receive(speaker, GMC_REQUEST_IMAGE, loaded.fds);
    loaded.outcome = reply.image.outcome;
    loaded.module = reply.image.module;
    if (fstat(loaded.fds[1], &info) == 0)
        loaded.info = mmap(NULL, info.st_size, PROT_READ, MAP_PRIVATE, loaded.fds[1], 0);
    return loaded;
}

const struct gmc_kernel_info *loaded_kernel(const struct loaded *loaded, const char *name)
{
    require(loaded->info, "a rewritten module");
    const char *base = (const char *)loaded->info;
    const struct gmc_kernel_info *kernels = (const void *)(base + loaded->info->kernels);
    uint32_t i = 0;
    while (i < loaded->info->kernel_count && !strstr(base + kernels[i].name, name))
        i++;
    require(i < loaded->info->kernel_count, name);
    return &kernels[i];
}

uint32_t speaker_text(struct speaker *speaker, const char *text)
{
    uint32_t id = 0;
    struct gmc_text_entry *entry = append(speaker, GMC_ENTRY_TEXT, sizeof *entry + strlen(text) + 1, &id);
    memcpy(entry->text, text, strlen(text) + 1);
    return id;
}

__attribute__((noinline)) uint32_t speaker_stack(struct speaker *speaker, const char *script)
{
    struct gmc_python_frame frame = {script ? speaker_text(speaker, script) : 0, speaker_text(speaker, "step"), 7};
    uint32_t id = 0;
    struct gmc_stack_entry *stack =
        append(speaker, GMC_ENTRY_STACK, sizeof *stack + sizeof(uint64_t) + sizeof frame, &id);
    stack->address_count = 1;
    stack->python_count = script != NULL;
    stack->addresses[0] = (uintptr_t)__builtin_return_address(0);
    memcpy(&stack->addresses[1], &frame, sizeof frame);
    return id;
}

struct gmc_fault *speaker_record(struct speaker *speaker, const struct gmc_fault *fault)
{
    struct gmc_fault *shared = &speaker->log->faults[speaker->faults++];
    *shared = *fault;
    __atomic_store_n(&shared->ready, 1, __ATOMIC_RELEASE);
    return shared;
}
