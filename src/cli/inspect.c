#include "cli/inspect.h"

#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>

#include "cli/output.h"
#include "cli/rewrite.h"
#include "cli/status.h"
#include "image/compat.h"
#include "image/host_file.h"
#include "report/words.h"
#include "symbols/demangle.h"

enum { MOST_THREADS = 32 };

struct tally {
    uint64_t cubins, kernels, accesses, unchecked, out_of_scope;
    uint64_t not_compiled, other_gpus, failed; /* images */
};

/* One image for one GPU. */
struct task {
    const struct embedded_image *image;
    unsigned sm;
    struct tally tally;
    ARRAY(char *) lines;
};

struct inspection {
    const struct options *options;
    struct host_file file;
    ARRAY(struct task) tasks;
    atomic_size_t next;
    unsigned threads_for_each;
};

static void list_unchecked(const struct options *options, struct task *task, const struct cubin *cubin,
                           const struct instrumented *result)
{
    ARRAY_EACH (accesses, result->unchecked) {
        AUTO_FREE char *name = demangle(cubin->functions.items[accesses->function].name, options->demangle,
                                        options->language == LANGUAGE_FORTRAN);
        ARRAY_PUSH(task->lines, xasprintf("UNCHECKED: %s, the first at %s+0x%" PRIx32 " (sm_%u): %s",
                                          counted(accesses->count, "access").text, name, accesses->first_offset,
                                          cubin->sm, accesses->reason));
        task->tally.unchecked += accesses->count;
    }
}

static struct error *inspect_cubin(const struct inspection *inspection, struct task *task, const struct image *image)
{
    struct cubin *cubin = NULL;
    TRY(rewrite_open(image, &cubin));
    if (!compat_is_accepted(cubin->sm, task->sm)) {
        task->tally.other_gpus = 1;
        cubin_close(cubin);
        return NULL;
    }
    struct rewrite rewrite = {.fd = -1};
    struct error *err = cubin_retarget(cubin, task->sm);
    if (!err)
        err = rewrite_cubin(cubin, rewrite_flags_from_environment(), inspection->threads_for_each, &rewrite);
    if (!err) {
        task->tally = (struct tally){.cubins = 1,
                                     .kernels = rewrite.result.kernels.count,
                                     .accesses = rewrite.result.accesses,
                                     .out_of_scope = rewrite.result.out_of_scope};
        list_unchecked(inspection->options, task, cubin, &rewrite.result);
    }
    rewrite_deinit(&rewrite);
    cubin_close(cubin);
    return err;
}

static struct error *unpack_and_inspect(const struct inspection *inspection, struct task *task)
{
    struct image image = {0};
    TRY(image_unpack(task->image->bytes, task->image->size, task->sm, &image));
    struct error *err = inspect_cubin(inspection, task, &image);
    image_deinit(&image);
    return err;
}

/* Large images are rewritten one at a time, so unpacking several at once would only take memory. */
static struct error *inspect_image(const struct inspection *inspection, struct task *task)
{
    static pthread_mutex_t large = PTHREAD_MUTEX_INITIALIZER;
    struct image_extent extent;
    enum image_status status = image_extent_within(task->image->bytes, task->image->size, task->sm, 0, &extent);
    task->tally.other_gpus = status == IMAGE_NO_CODE;
    task->tally.not_compiled = status == IMAGE_OK && extent.kind != IMAGE_CUBIN;
    if (task->tally.other_gpus || task->tally.not_compiled)
        return NULL;
    if (extent.unpacked_size <= REWRITE_BYTES_AT_ONCE)
        return unpack_and_inspect(inspection, task);
    (void)pthread_mutex_lock(&large);
    struct error *err = unpack_and_inspect(inspection, task);
    (void)pthread_mutex_unlock(&large);
    return err;
}

static void *work(void *argument)
{
    struct inspection *inspection = argument;
    for (size_t i = 0; (i = inspection->next++) < inspection->tasks.count;) {
        struct task *task = &inspection->tasks.items[i];
        struct error *err = inspect_image(inspection, task);
        task->tally.failed = err != NULL;
        if (err)
            ARRAY_PUSH(task->lines, xasprintf("ERROR: the image at byte %zu: %s", task->image->offset, err->message));
        error_destroy(err);
        host_file_release(task->image->bytes, task->image->size);
    }
    return NULL;
}

static void run_tasks(struct inspection *inspection)
{
    cpu_set_t allowed;
    size_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (size_t)CPU_COUNT(&allowed) : 1;
    size_t wanted = MIN(MIN(cores, MOST_THREADS), inspection->tasks.count);
    inspection->threads_for_each = (unsigned)(cores / MAX(wanted, 1));
    pthread_t helpers[MOST_THREADS];
    size_t started = 0;
    while (started + 1 < wanted && pthread_create(&helpers[started], NULL, work, inspection) == 0)
        started++;
    (void)work(inspection);
    while (started)
        (void)pthread_join(helpers[--started], NULL);
}

static struct error *parse_arch(const char *text, unsigned *ret)
{
    const char *digits = strncmp(text, "sm_", 3) == 0 ? text + 3 : text;
    size_t length = strspn(digits, "0123456789");
    const char *suffix = digits + length;
    *ret = (unsigned)strtoul(digits, NULL, 10);
    if (length < 2 || length > 3 || *ret >= IMAGE_SM_LIMIT || (*suffix && (suffix[1] || !strchr("af", *suffix))))
        return error_create("--arch takes a name such as sm_90, not '%s'", text);
    return rewrite_check_gpu(*ret);
}

/* One task for each supported GPU that the image has a cubin for. If it has none, one that finds out what it has. */
static void plan_for_every_gpu(struct inspection *inspection, const struct embedded_image *image)
{
    bool built[IMAGE_SM_LIMIT];
    embedded_image_architectures(image, built);
    size_t before = inspection->tasks.count;
    unsigned fallback = 0;
    for (unsigned sm = 0; sm < IMAGE_SM_LIMIT; sm++) {
        if (!instrument_supports(sm))
            continue;
        struct image_extent extent;
        if (built[sm])
            ARRAY_PUSH(inspection->tasks, {.image = image, .sm = sm});
        else if (!fallback || (inspection->tasks.count == before &&
                               image_extent_within(image->bytes, image->size, fallback, 0, &extent) == IMAGE_NO_CODE))
            fallback = sm;
    }
    if (inspection->tasks.count == before)
        ARRAY_PUSH(inspection->tasks, {.image = image, .sm = fallback});
    host_file_release(image->bytes, image->size);
}

static struct error *plan_tasks(struct inspection *inspection)
{
    unsigned sm = 0;
    if (inspection->options->arch)
        TRY(parse_arch(inspection->options->arch, &sm));
    if (!inspection->file.images.count)
        return error_create("%s has no device code", inspection->options->inspect);
    ARRAY_EACH (image, inspection->file.images) {
        if (sm)
            ARRAY_PUSH(inspection->tasks, {.image = image, .sm = sm});
        else
            plan_for_every_gpu(inspection, image);
    }
    return NULL;
}

static void add_tally(struct tally *sum, const struct tally *more)
{
    sum->cubins += more->cubins;
    sum->kernels += more->kernels;
    sum->accesses += more->accesses;
    sum->unchecked += more->unchecked;
    sum->out_of_scope += more->out_of_scope;
    sum->not_compiled += more->not_compiled;
    sum->other_gpus += more->other_gpus;
    sum->failed += more->failed;
}

/* Prints and frees the tasks' lines, in file order. */
static struct tally print_tasks(struct inspection *inspection)
{
    struct tally sum = {0};
    ARRAY_EACH (task, inspection->tasks) {
        ARRAY_EACH (line, task->lines) {
            AUTO_FREE char *text = printable(*line);
            (void)puts(text);
            free(*line);
        }
        free(task->lines.items);
        add_tally(&sum, &task->tally);
    }
    return sum;
}

static void print_summary(const struct tally *sum, const char *gpu)
{
    if (sum->not_compiled)
        printf("NOTE: not inspected: %s with only PTX or LTO IR for %s. PTX is compiled and checked when a program "
               "loads it\n",
               counted(sum->not_compiled, "image").text, gpu);
    if (sum->other_gpus)
        printf("NOTE: not inspected: %s with no code that %s can run\n", counted(sum->other_gpus, "image").text, gpu);
    if (sum->out_of_scope)
        printf(
            "NOTE: out of scope: %s (textures and surfaces, matrix descriptors, prefetches, hoisted constant loads)\n",
            counted(sum->out_of_scope, "instruction").text);
    if (!sum->cubins && !sum->failed)
        printf("ERROR: nothing was inspected, since the file has no machine code for %s\n", gpu);
    printf("INSPECT SUMMARY: %" PRIu64 " kernels, %" PRIu64 " accesses, %" PRIu64 " unchecked\n", sum->kernels,
           sum->accesses, sum->unchecked);
}

int inspect_file(const struct options *options)
{
    struct inspection inspection = {.options = options};
    struct error *err = host_file_open(options->inspect, &inspection.file);
    if (err)
        return output_failure(err, STATUS_NOT_CHECKED);
    err = plan_tasks(&inspection);
    struct tally sum = {0};
    if (!err) {
        run_tasks(&inspection);
        sum = print_tasks(&inspection);
        AUTO_FREE char *gpu = xasprintf("sm_%u", inspection.tasks.items[0].sm);
        print_summary(&sum, options->arch ? gpu : "a supported GPU");
    }
    free(inspection.tasks.items);
    host_file_close(&inspection.file);
    if (err)
        return output_failure(err, STATUS_NOT_CHECKED);
    return sum.cubins && !sum.unchecked && !sum.failed ? 0 : STATUS_NOT_CHECKED;
}
