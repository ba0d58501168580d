#include "preload/rewrite.h"

#include <link.h>
#include <string.h>

#include "base/memory.h"
#include "preload/call.h"
#include "preload/channel.h"
#include "preload/context.h"
#include "preload/journal.h"

struct answer {
    uint32_t outcome, module;
    struct mapped files[GMC_MAX_DESCRIPTORS];
};

struct origin_search {
    uintptr_t address;
    uint32_t path;
};

static int match_object(struct dl_phdr_info *info, size_t size, void *argument)
{
    (void)size;
    struct origin_search *search = argument;
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum; segment++) {
        if (segment->p_type != PT_LOAD || search->address - info->dlpi_addr - segment->p_vaddr >= segment->p_memsz)
            continue;
        AUTO_FREE char *path = realpath(*info->dlpi_name ? info->dlpi_name : "/proc/self/exe", NULL);
        search->path = journal_text(path);
        return 1;
    }
    return 0;
}

static uint32_t origin_of(const struct image *image)
{
    struct origin_search search = {(uintptr_t)image->bytes, journal_text(image->path)};
    if (!search.path)
        dl_iterate_phdr(match_object, &search);
    return search.path;
}

static struct answer ask(struct gmc_request request, const void *bytes, size_t size)
{
    struct answer answer = {.outcome = GMC_IMAGE_DECLINED};
    struct gmc_reply reply;
    int fds[GMC_MAX_DESCRIPTORS];
    AUTO_CLOSE int fd = memfd_holding(bytes, size);
    request.image.size = size;
    if (fd < 0 || !channel_ask(&request, fd, &reply, fds))
        return answer;
    for (size_t i = 0; i < COUNT_OF(fds); i++) {
        answer.files[i] = mapped_open(fds[i]);
        close_indirect(&fds[i]);
    }
    size_t expected = reply.image.outcome == GMC_IMAGE_REWRITTEN ? 2 : 1;
    answer.module = reply.image.module;
    if (answer.files[0].bytes && answer.files[expected - 1].bytes)
        answer.outcome = reply.image.outcome;
    return answer;
}

/* The program's options, and line information unless it has asked for some itself. */
static struct jit_options with_line_info(const struct jit_options *given)
{
    struct jit_options options = {given->count, xcalloc(given->count + 1, sizeof *options.keys),
                                  xcalloc(given->count + 1, sizeof *options.values)};
    bool settled = false;
    for (unsigned i = 0; i < given->count; i++) {
        options.keys[i] = given->keys[i];
        options.values[i] = given->keys[i] == CU_JIT_GENERATE_LINE_INFO ? (void *)1 : given->values[i];
        settled |= options.values[i] &&
                   (options.keys[i] == CU_JIT_GENERATE_LINE_INFO || options.keys[i] == CU_JIT_GENERATE_DEBUG_INFO);
    }
    if (!settled) {
        options.keys[options.count] = CU_JIT_GENERATE_LINE_INFO;
        options.values[options.count++] = (void *)1;
    }
    return options;
}

static void options_deinit(struct jit_options *options)
{
    free(options->keys);
    free(options->values);
}
#define AUTO_OPTIONS __attribute__((cleanup(options_deinit)))

/* Some options are outputs too, such as the length of a log. */
static void return_outputs(const struct jit_options *used, const struct jit_options *given)
{
    for (unsigned i = 0; i < given->count; i++) {
        if (given->keys[i] != CU_JIT_GENERATE_LINE_INFO && given->values[i] != used->values[i])
            given->values[i] = used->values[i];
    }
}

/* PTX that the program links itself gets line information too. The driver may write to an input's own options at any
 * time until the link ends, so those are left as they are. */
static struct jit_options options_for_input(CUjitInputType type, struct jit_options given)
{
    static _Thread_local CUjit_option key = CU_JIT_GENERATE_LINE_INFO;
    static _Thread_local void *value = (void *)1;
    return type == CU_JIT_INPUT_PTX && !given.count ? (struct jit_options){1, &key, &value} : given;
}

CUresult on_link_data(struct call *call, CUlinkState link, CUjitInputType type, void *bytes, size_t size,
                      const char *name, unsigned count, CUjit_option *keys, void **values)
{
    struct jit_options options = options_for_input(type, (struct jit_options){count, keys, values});
    return FORWARD(cuLinkAddData_v2)(link, type, bytes, size, name, options.count, options.keys, options.values);
}

CUresult on_link_file(struct call *call, CUlinkState link, CUjitInputType type, const char *path, unsigned count,
                      CUjit_option *keys, void **values)
{
    struct jit_options options = options_for_input(type, (struct jit_options){count, keys, values});
    return FORWARD(cuLinkAddFile_v2)(link, type, path, options.count, options.keys, options.values);
}

/* The driver's linker is the only way to get at the cubin that it makes. Returns false if it fails. */
static bool link_and_ask(struct gmc_request request, const struct jit_options *given, struct answer *answer)
{
    AUTO_OPTIONS struct jit_options options = with_line_info(given);
    CUjitInputType type = answer->outcome == GMC_IMAGE_PTX ? CU_JIT_INPUT_PTX : CU_JIT_INPUT_CUBIN;
    AUTO_UNMAP struct mapped source = answer->files[0];
    CUlinkState link = NULL;
    void *cubin = NULL;
    size_t size = 0;
    bool linked = !driver.cuLinkCreate_v2(options.count, options.keys, options.values, &link) &&
                  !driver.cuLinkAddData_v2(link, type, source.bytes, source.size, "module", 0, NULL, NULL) &&
                  !driver.cuLinkComplete(link, &cubin, &size);
    request.image.source = answer->module;
    *answer = linked ? ask(request, cubin, size) : (struct answer){GMC_IMAGE_DECLINED, answer->module, {{0}}};
    if (link)
        driver.cuLinkDestroy(link);
    if (answer->outcome == GMC_IMAGE_REWRITTEN)
        return_outputs(&options, given);
    return linked;
}

/* A library may be loaded before there is a context, but the linker needs one, and compiles for its GPU. */
static bool compile(struct gmc_request request, CUdevice device, const struct jit_options *options,
                    struct answer *answer)
{
    CUcontext context = NULL;
    CUdevice current = 0;
    driver.cuCtxGetCurrent(&context);
    if (!context || driver.cuCtxGetDevice(&current) || driver_sm(current) != request.image.sm)
        context = context_borrow(device);
    if (!context) {
        mapped_close(&answer->files[0]);
        return false;
    }
    DRIVER_SCOPE(context);
    return link_and_ask(request, options, answer);
}

bool rewrite_forces_ptx(void)
{
    const char *force = getenv("CUDA_FORCE_PTX_JIT");
    return force && !strcmp(force, "1");
}

enum image_status rewrite_find_code(const struct image *image, unsigned sm, struct image_extent *ret)
{
    return image->size ? image_extent_within(image->bytes, image->size, sm, rewrite_forces_ptx(), ret)
                       : image_extent_find(image->bytes, sm, rewrite_forces_ptx(), ret);
}

struct rewritten rewrite_image(const struct image *image, CUdevice device)
{
    unsigned sm = driver_sm(device);
    struct image_extent extent;
    enum image_status status = rewrite_find_code(image, sm, &extent);
    if (status)
        return (struct rewritten){.reason = image_status_text(status)};

    struct gmc_request request = {.kind = GMC_REQUEST_IMAGE, .image = {.sm = sm, .origin = origin_of(image)}};
    struct answer answer = ask(request, extent.bytes, extent.size);
    bool compiles = answer.outcome == GMC_IMAGE_PTX || answer.outcome == GMC_IMAGE_RELOCATABLE;
    if (compiles && !compile(request, device, &image->options, &answer))
        return (struct rewritten){.id = answer.module, .reason = "the driver's linker could not make a cubin of it"};
    if (answer.outcome == GMC_IMAGE_REWRITTEN)
        return (struct rewritten){
            .id = answer.module, .compiled = compiles, .cubin = answer.files[0], .info = answer.files[1]};
    mapped_close(&answer.files[0]);
    mapped_close(&answer.files[1]);
    return (struct rewritten){.id = answer.module,
                              .reason = answer.module ? NULL : "its image could not be handed to gmemcheck"};
}

void rewritten_deinit(struct rewritten *rewritten)
{
    if (rewritten->id)
        channel_send(&(struct gmc_request){.kind = GMC_REQUEST_UNLOAD, .unload.module = rewritten->id}, -1);
    mapped_close(&rewritten->cubin);
    mapped_close(&rewritten->info);
}
