/* Stands in for a process with the library in it, so that tests control every message and record, bad ones included.
 *
 *     scenarios IMAGE OFFSET STEP...
 *
 * IMAGE holds the kernels of kernels.cu, and OFFSET is that of the store in `fill`. A step is NAME or NAME=VALUE. */
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "speaker.h"

#define BLOCK_START UINT64_C(0x7e0000000000)
enum { BLOCK_SIZE = 4000, SHARED_START = 0x400 };

static struct speaker speaker;
static struct loaded loaded;
static const char *image_path;
static uint32_t store_offset, sm = SPEAKER_SM;
static struct gmc_fault draft;  /* what the next `record` step puts in the log */
static struct gmc_fault *fault; /* the last that it did */
static const char *value;       /* of the current step */

static uint64_t number(void)
{
    return strtoull(value, NULL, 0);
}

static void tell(const struct gmc_request *request)
{
    speaker_send(&speaker, request, -1);
}

static struct gmc_block make_block(void)
{
    return (struct gmc_block){.start = BLOCK_START,
                              .size = BLOCK_SIZE,
                              .died = GMC_NEVER,
                              .alloc_stack = speaker_stack(&speaker, NULL), // ALLOCATION
                              .kind = GMC_BLOCK_DEVICE};
}

static void step_hello(void)
{
    speaker_greet(&speaker);
    if (!(speaker.settings.flags & GMC_SETTING_CHECK))
        exit(0);
}

static void step_log(void)
{
    speaker_open_log(&speaker, sm);
}

static void step_load(void)
{
    uint32_t source = loaded.outcome == GMC_IMAGE_PTX ? loaded.module : 0;
    loaded = speaker_load(&speaker, *value ? value : image_path, sm, source);
}

/* One thread of `fill` stores just past the block. */
static void step_draft(void)
{
    const struct gmc_kernel_info *kernel = loaded_kernel(&loaded, "fill");
    draft = (struct gmc_fault){
        .module = loaded.module,
        .kernel = kernel->plan.function,
        .launch_stack = speaker_stack(&speaker, *value ? value : NULL), // LAUNCH
        .launch = 1,
        .function = kernel->plan.function,
        .offset = store_offset,
        .kind = GMC_FAULT_OUT_OF_BOUNDS,
        .access = GMC_ACCESS_WRITE,
        .size = sizeof(float),
        .thread = {232},
        .block_index = {3},
        .block = make_block(),
        .origin = {BLOCK_START, BLOCK_SIZE},
        .count = 1,
        .total = 1,
        .last_launch = 1,
    };
    draft.address = draft.lowest = draft.highest = BLOCK_START + BLOCK_SIZE;
    speaker.journal->counters.checked_launches++;
}

static void step_start(void)
{
    step_hello();
    step_log();
    step_load();
    step_draft();
}

static void step_unknown(void)
{
    static char host_memory[8];
    draft.kind = GMC_FAULT_UNKNOWN_ADDRESS;
    draft.block = (struct gmc_block){0};
    draft.origin.start = draft.origin.size = 0;
    draft.address = strcmp(value, "host") == 0 ? (uintptr_t)host_memory : BLOCK_START + (1 << 21);
}

static void step_heap_exhausted(void)
{
    draft.flags = GMC_FAULT_HEAP_EXHAUSTED;
    draft.block = (struct gmc_block){0};
    draft.address = draft.lowest = draft.highest = draft.origin.start = draft.origin.size = 0;
    speaker.journal->counters.heap_size = number();
}

static void step_verdict(void)
{
    tell(&(struct gmc_request){
        GMC_REQUEST_VERDICT,
        .verdict = {SPEAKER_LOG, speaker.faults - 1, strcmp(value, "valid") == 0, draft.address, make_block()}});
}

static void step_finding(void)
{
    const struct gmc_host_finding finding = {
        .kind = number(),
        .stack = speaker_stack(&speaker, NULL), // CALL
        .api = speaker_text(&speaker, "cuMemFree"),
        .result = 1,
        .result_name = speaker_text(&speaker, "CUDA_ERROR_INVALID_VALUE"),
        .result_description = speaker_text(&speaker, "invalid argument"),
        .address = BLOCK_START + 8,
        .size = BLOCK_SIZE,
        .block = make_block(),
    };
    tell(&(struct gmc_request){GMC_REQUEST_FINDING, .finding = finding});
}

/* Named as nvcc names the stub of scale(float *, float). */
__attribute__((noinline)) static uint32_t __device_stub__Z5scalePff(void)
{
    volatile uint32_t stack = speaker_stack(&speaker, NULL);
    return stack;
}

static void step_failed_launch(void)
{
    const struct gmc_host_finding finding = {.kind = GMC_FINDING_API_ERROR,
                                             .stack = __device_stub__Z5scalePff(),
                                             .api = speaker_text(&speaker, "cuLaunchKernel"),
                                             .result = 1};
    tell(&(struct gmc_request){GMC_REQUEST_FINDING, .finding = finding});
}

static void step_dead_context(void)
{
    const struct gmc_host_finding finding = {
        .kind = GMC_FINDING_GPU_FAILURE,
        .result = number(),
        .result_name = speaker_text(&speaker, "CUDA_ERROR_OF_THE_TEST"),
        .detail = speaker_text(&speaker, "The GPU is at 97 C"),
        .log = SPEAKER_LOG,
        .module = draft.module,
        .kernel = draft.kernel,
        .launch = 4321,
        .size = 1,
    };
    tell(&(struct gmc_request){GMC_REQUEST_FINDING, .finding = finding});
}

static void step_unchecked(void)
{
    const struct gmc_request request = {GMC_REQUEST_UNCHECKED,
                                        .unchecked = {loaded.module, UINT32_MAX, speaker_text(&speaker, value)}};
    struct gmc_counters *counters = &speaker.journal->counters;
    ++*(speaker_ask(&speaker, &request, -1).excluded ? &counters->filtered_launches : &counters->unchecked_launches);
}

static void send_text(uint32_t kind)
{
    struct gmc_request request = {.kind = kind};
    snprintf(request.text, sizeof request.text, "%s", value);
    tell(&request);
}

static void step_show_settings(void)
{
    const struct gmc_settings *settings = &speaker.settings;
    printf("flags=%u api=%u padding=%" PRId64 " skip=%" PRIu64 " count=%" PRIu64 " synchronize=%" PRIu64 "\n",
           settings->flags, settings->api_errors, (int64_t)settings->padding, settings->launch_skip,
           settings->launch_count, settings->synchronize_every);
}

static void step_show_excluded(void)
{
    printf("excluded:%s%s\n", loaded_kernel(&loaded, "fill")->flags & GMC_KERNEL_EXCLUDED ? " fill" : "",
           loaded_kernel(&loaded, "scale")->flags & GMC_KERNEL_EXCLUDED ? " scale" : "");
}

static void step_reconnect(void)
{
    speaker_connect(&speaker);
    speaker_ask(&speaker, &(struct gmc_request){GMC_REQUEST_HELLO, .hello.version = GMC_PROTOCOL_VERSION}, -1);
}

static void step_small_log(void)
{
    void *mapping = NULL;
    speaker_send(&speaker, &(struct gmc_request){GMC_REQUEST_LOG, .log = {2, 0, sm}}, memory_file(4096, &mapping));
}

static void step_oversized_image(void)
{
    void *mapping = NULL;
    speaker_send(&speaker, &(struct gmc_request){GMC_REQUEST_IMAGE, .image = {number(), sm}},
                 memory_file(4096, &mapping));
}

/* Keeps the count moving, as a kernel in an endless loop would. */
static void step_spin(void)
{
    for (;; usleep(1000))
        fault->total = ++fault->count;
}

static void step_scramble_journal(void)
{
    uint32_t state = number();
    for (uint32_t *word = (uint32_t *)(speaker.journal + 1); (char *)word < (char *)speaker.journal + 4096; word++) {
        state = state * 1664525 + 1013904223;
        if (state >> 30 == 0)
            *word = state >> (state >> 8) % 32;
    }
}

// clang-format off
#define STEPS(STEP)                                                                                                   \
    STEP("sm", sm = number())                                                                                         \
    STEP("connect", speaker_connect(&speaker))                                                                        \
    STEP("hello", step_hello())                                                                                       \
    STEP("log", step_log())                                                                                           \
    STEP("load", step_load())                                                                                         \
    STEP("draft", step_draft())                                                                                       \
    STEP("start", step_start())                                                                                       \
    STEP("kind", draft.kind = number())                                                                               \
    STEP("space", draft.space = number())                                                                             \
    STEP("offset", draft.offset = number())                                                                           \
    STEP("function", draft.function = draft.kernel = number())                                                        \
    STEP("module", draft.module = number())                                                                           \
    STEP("address", draft.address = number())                                                                         \
    STEP("window", draft.block = ((struct gmc_block){.start = SHARED_START, .size = number()}))                       \
    STEP("block-kind", draft.block.kind = number())                                                                   \
    STEP("unknown", step_unknown())                                                                                   \
    STEP("heap-exhausted", step_heap_exhausted())                                                                     \
    STEP("record", fault = speaker_record(&speaker, &draft))                                                          \
    STEP("total", (fault->total = number(), fault->last_launch = 9))                                                  \
    STEP("lost", speaker.log->lost = 1)                                                                               \
    STEP("spin", step_spin())                                                                                         \
    STEP("flush", speaker_flush(&speaker))                                                                            \
    STEP("verdict", step_verdict())                                                                                   \
    STEP("finding", step_finding())                                                                                   \
    STEP("failed-launch", step_failed_launch())                                                                       \
    STEP("dead-context", step_dead_context())                                                                         \
    STEP("unchecked", step_unchecked())                                                                               \
    STEP("unload", tell(&(struct gmc_request){GMC_REQUEST_UNLOAD, .unload = {loaded.module}}))                        \
    STEP("end-log", tell(&(struct gmc_request){GMC_REQUEST_LOG_END, .log = {.id = SPEAKER_LOG}}))                     \
    STEP("notice", send_text(GMC_REQUEST_NOTICE))                                                                     \
    STEP("failure", send_text(GMC_REQUEST_FAILURE))                                                                   \
    STEP("request", tell(&(struct gmc_request){.kind = number()}))                                                    \
    STEP("short-message", send(speaker.socket, "abc", 3, 0))                                                          \
    STEP("small-log", step_small_log())                                                                               \
    STEP("oversized-image", step_oversized_image())                                                                   \
    STEP("scramble-journal", step_scramble_journal())                                                                 \
    STEP("close", close(speaker.socket))                                                                              \
    STEP("reconnect", step_reconnect())                                                                               \
    STEP("user", require(setuid(number()) == 0, "setuid"))                                                            \
    STEP("show-settings", step_show_settings())                                                                       \
    STEP("show-excluded", step_show_excluded())                                                                       \
    STEP("show-module", printf("outcome=%u module=%u\n", loaded.outcome, loaded.module))                              \
    STEP("say", puts(value))                                                                                          \
    STEP("await", close(open(value, O_RDONLY)))                                                                       \
    STEP("release", close(open(value, O_WRONLY)))                                                                     \
    STEP("await-hangup", recv(speaker.socket, &(char){0}, 1, 0))                                                      \
    STEP("pause", pause())                                                                                            \
    STEP("signal", raise(number()))                                                                                   \
    STEP("exit", exit(number()))
// clang-format on

static void take_step(char *word)
{
    const char *name = strsep(&word, "=");
    value = word ? word : "";
#define STEP(label, action)         \
    if (strcmp(name, label) == 0) { \
        (void)(action);             \
        return;                     \
    }
    STEPS(STEP)
    require(false, name);
}

int main(int argc, char **argv)
{
    require(argc >= 3, "usage: scenarios IMAGE OFFSET STEP...");
    setlinebuf(stdout);
    image_path = argv[1];
    store_offset = strtoul(argv[2], NULL, 0);
    for (int i = 3; i < argc; i++)
        take_step(argv[i]);
    return 0;
}
