#include "report/describe.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "report/advice.h"
#include "report/kinds.h"
#include "report/stacks.h"
#include "report/words.h"

#define FACT(...) ARRAY_PUSH(out->facts, xasprintf(__VA_ARGS__))

char *describe_call(const struct finding *finding)
{
    char *call = runtime_call(&finding->host);
    return call ? call : xstrdup(finding->api.call ? finding->api.call : "an unknown function");
}

/* The runtime's name for a driver error is the same in camel case, but for these. */
static const char *renamed_error(uint32_t code)
{
    static const struct {
        uint32_t code;
        const char *name;
    } renamed[] = {
        {2, "MemoryAllocation"},          {3, "InitializationError"},      {4, "CudartUnloading"},
        {200, "InvalidKernelImage"},      {201, "DeviceUninitialized"},    {205, "MapBufferObjectFailed"},
        {206, "UnmapBufferObjectFailed"}, {209, "NoKernelImageForDevice"}, {214, "ECCUncorrectable"},
        {216, "DeviceAlreadyInUse"},      {400, "InvalidResourceHandle"},  {500, "SymbolNotFound"},
        {708, "SetOnActiveProcess"},      {719, "LaunchFailure"},
    };
    for (size_t i = 0; i < COUNT_OF(renamed); i++) {
        if (renamed[i].code == code)
            return renamed[i].name;
    }
    return NULL;
}

char *describe_error(const struct finding *finding)
{
    static const char prefix[] = "CUDA_ERROR";
    const char *error = finding->api.error ? finding->api.error : "CUDA_ERROR_UNKNOWN";
    AUTO_FREE char *call = runtime_call(&finding->host);
    if (!call || strncmp(error, prefix, strlen(prefix)) != 0)
        return xstrdup(error);
    if (renamed_error(finding->api.code))
        return xasprintf("cudaError%s", renamed_error(finding->api.code));
    char *name = xcalloc(strlen(error) + 1, 1);
    char *end = stpcpy(name, "cudaError");
    for (const char *at = error + strlen(prefix); *at; at++) {
        if (*at != '_')
            *end++ = at[-1] == '_' ? *at : tolower((unsigned char)*at);
    }
    return name;
}

static char *access_title(const struct finding *finding, bool warning)
{
    const struct finding_access *access = &finding->access;
    enum gmc_space space = access->space == GMC_SPACE_GENERIC ? GMC_SPACE_GLOBAL : access->space;
    AUTO_FREE char *size = access->size ? xasprintf(" of size %s bytes", grouped(access->size).text) : xstrdup("");
    return xasprintf("%s __%s__ %s%s", warning ? kind_words(finding->kind) : "Invalid", SPACE_NAMES.items[space],
                     direction_word(finding), size);
}

static char *api_title(const struct finding *finding)
{
    AUTO_FREE char *call = describe_call(finding);
    AUTO_FREE char *error = describe_error(finding);
    return xasprintf("Program hit %s (error %" PRIu32 ") due to \"%s\" on CUDA API call to %s.", error,
                     finding->api.code, finding->api.message ? finding->api.message : "unknown error", call);
}

static char *title(const struct finding *finding, bool warning)
{
    switch (finding->kind) {
    case FINDING_INVALID_FREE:
        return xstrdup("Malloc/Free error encountered : Invalid pointer to free");
    case FINDING_DOUBLE_FREE:
        return xstrdup("Malloc/Free error encountered : Double free");
    case FINDING_MISMATCHED_FREE:
        return xstrdup("Malloc/Free error encountered : Wrong function to free");
    case FINDING_STACK_OVERFLOW:
        return xstrdup("Stack overflow");
    case FINDING_TRAP:
        return xstrdup("Kernel stopped by a trap");
    case FINDING_ASSERT:
        return xstrdup("Kernel stopped by a failed assert");
    case FINDING_EXCEPTION:
        return xasprintf("Hardware exception: %s", finding->api.message ? finding->api.message : "unknown kind");
    case FINDING_GPU_FAILURE:
        return xstrdup("The GPU failed, though every access was checked and valid");
    case FINDING_API_ERROR:
        return api_title(finding);
    case FINDING_LEAK:
        return xasprintf("Leaked %s bytes at 0x%" PRIx64 "%s", grouped(finding->counts.bytes).text,
                         finding->block.start, finding->block.kind == GMC_BLOCK_HEAP ? " on the device heap" : "");
    default:
        return access_title(finding, warning);
    }
}

static bool is_known(const struct finding_block *block)
{
    return block->size > 0 || (block->kind != GMC_BLOCK_NONE && block->start != 0);
}

/* `noun` names an ordinary allocation. */
static char *block_phrase(const struct finding *finding, const struct finding_block *block, const char *noun)
{
    static const char *const windows[] = {
        [GMC_SPACE_GLOBAL] = NULL,
        [GMC_SPACE_SHARED] = "the block's shared memory",
        [GMC_SPACE_LOCAL] = "the function's stack",
        [GMC_SPACE_CONSTANT] = "the constant bank",
        [GMC_SPACE_GENERIC] = NULL,
    };
    AUTO_FREE char *variable = NULL;
    if (block->name && (block->kind == GMC_BLOCK_VARIABLE || block->kind == GMC_BLOCK_NONE))
        noun = variable = xasprintf("`%s`", block->name);
    else if (block->kind == GMC_BLOCK_NONE && windows[finding->access.space])
        noun = windows[finding->access.space];
    return xasprintf("%s at 0x%" PRIx64 " of size %s bytes", noun, block->start, grouped(block->size).text);
}

/* The distance is compute-sanitizer's, which counts the first byte past the end as 1. */
static void describe_position(struct description *out, const struct finding *finding, const struct finding_block *block,
                              const char *noun)
{
    uint64_t address = finding->access.address;
    uint64_t end = block->start + block->size;
    AUTO_FREE char *phrase = block_phrase(finding, block, noun);
    if (address < block->start)
        FACT("and is %s bytes before %s", grouped(block->start - address).text, phrase);
    else if (address >= end)
        FACT("and is %s bytes after %s", grouped(address - end + 1).text, phrase);
    else
        FACT("and is inside %s", phrase);
}

/* "-4", "4,000": `value` is an offset that may have wrapped below zero. */
static struct phrase signed_number(int64_t value)
{
    struct phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%s%.32s", value < 0 ? "-" : "",
             grouped(value < 0 ? -(uint64_t)value : (uint64_t)value).text);
    return phrase;
}

static void describe_offset(struct description *out, const struct finding *finding, const struct finding_block *block)
{
    uint64_t size = finding->access.size;
    int64_t offset = (int64_t)(finding->access.address - block->start);
    bool straddles = (uint64_t)offset < block->size && size > block->size - (uint64_t)offset;
    /* Local memory, and shared memory without names, hold several arrays. */
    bool one_array = block->kind != GMC_BLOCK_NONE || block->name;
    bool elements = one_array && !finding->api.call && size > 1 && size <= 16 && offset % (int64_t)size == 0 &&
                    block->size % size == 0;
    if (straddles)
        FACT("It starts at offset %s and runs %s past the end", signed_number(offset).text,
             counted(size - (block->size - offset), "byte").text);
    else if (elements)
        FACT("That is offset %s, or index %s in an array of %s of %" PRIu64 " bytes", signed_number(offset).text,
             signed_number(offset / (int64_t)size).text, counted(block->size / size, "element").text, size);
    else
        FACT("That is offset %s", signed_number(offset).text);
}

static void describe_memory(struct description *out, const struct finding_block *block)
{
    static const char *const memory[GMC_BLOCK_HEAP + 1] = {
        [GMC_BLOCK_MANAGED] = "managed memory",
        [GMC_BLOCK_PINNED] = "pinned host memory",
        [GMC_BLOCK_REGISTERED] = "registered host memory",
        [GMC_BLOCK_STREAM_ORDERED] = "from a stream-ordered pool",
        [GMC_BLOCK_MAPPING] = "a virtual memory mapping",
        [GMC_BLOCK_IMPORTED] = "imported from another process or API",
        [GMC_BLOCK_SUBALLOCATION] = "a block that an allocator handed out from its pool",
        [GMC_BLOCK_HEAP] = "on the device heap",
    };
    if (memory[block->kind])
        FACT("The allocation is %s", memory[block->kind]);
    if (block->name && block->kind != GMC_BLOCK_VARIABLE && block->kind != GMC_BLOCK_NONE)
        FACT("Its name is `%s`", block->name);
}

static void describe_origin(struct description *out, const struct finding *finding)
{
    const struct finding_block *origin = &finding->origin;
    if (finding->argument)
        FACT("The pointer came from argument %" PRIu32 " of the kernel", finding->argument);
    if (!is_known(origin) || !is_known(&finding->block) || origin->start == finding->block.start)
        return;
    AUTO_FREE char *phrase = block_phrase(finding, origin, "the allocation");
    FACT("The pointer belongs to %s, where this would be offset %s", phrase,
         signed_number((int64_t)(finding->access.address - origin->start)).text);
}

static void describe_surroundings(struct description *out, const struct finding *finding)
{
    const struct finding_block *block = is_known(&finding->block) ? &finding->block : &finding->origin;
    const char *noun = block == &finding->origin                   ? "the pointer's own allocation"
                       : finding->kind == FINDING_USE_AFTER_FREE   ? "the freed allocation"
                       : finding->kind == FINDING_CROSS_ALLOCATION ? "another allocation"
                                                                   : "the nearest allocation";
    if (finding->kind == FINDING_USE_AFTER_SCOPE) {
        FACT("and is in the stack frame of a function that has returned");
    } else if (finding->access.host_memory) {
        FACT("and is in ordinary host memory, which this GPU cannot reach");
    } else if (is_null_access(finding)) {
        FACT("and is %s", finding->access.address ? "a small offset from a null pointer" : "a null pointer");
    } else if (block->kind == GMC_BLOCK_POOL) {
        FACT("and is in an allocator's pool, outside every block that it has handed out");
    } else if (is_known(block) && !is_wild_access(finding)) {
        describe_position(out, finding, block, noun);
        describe_offset(out, finding, block);
        describe_memory(out, block);
    } else if (finding->kind == FINDING_OUT_OF_BOUNDS && is_global_access(finding)) {
        FACT("and is not near any allocation");
    }
}

static void describe_extent(struct description *out, const struct finding *finding)
{
    const struct finding_counts *counts = &finding->counts;
    AUTO_FREE char *launch = finding->launch ? xasprintf(" in launch %s", grouped(finding->launch).text) : xstrdup("");
    if (counts->accesses > 1 && counts->highest > counts->lowest)
        FACT("%s like this%s, from 0x%" PRIx64 " to 0x%" PRIx64, counted(counts->accesses, "access").text, launch,
             counts->lowest, counts->highest);
    else if (counts->accesses > 1)
        FACT("%s like this%s, all to that address", counted(counts->accesses, "access").text, launch);
    else if (counts->accesses == 1)
        FACT("1 access like this%s", launch);
    else if (finding->launch)
        FACT("It happened%s", launch);
}

static void describe_access(struct description *out, const struct finding *finding)
{
    static const char *const verdicts[FINDING_KIND_COUNT] = {
        [FINDING_OUT_OF_BOUNDS] = "out of bounds",       [FINDING_MISALIGNED] = "misaligned",
        [FINDING_USE_AFTER_FREE] = "a use after free",   [FINDING_USE_BEFORE_ALLOC] = "a use before allocation",
        [FINDING_USE_AFTER_SCOPE] = "a use after scope", [FINDING_CROSS_ALLOCATION] = "a cross-allocation access",
    };
    const struct finding_access *access = &finding->access;
    FACT("Access to 0x%" PRIx64 " is %s", access->address, verdicts[finding->kind]);
    describe_surroundings(out, finding);
    if (finding->kind == FINDING_MISALIGNED && access->alignment)
        FACT("It needs %" PRIu32 "-byte alignment, and is %s past a multiple of %" PRIu32, access->alignment,
             counted(access->address % access->alignment, "byte").text, access->alignment);
    describe_origin(out, finding);
    if (finding->heap_exhausted && is_null_access(finding))
        FACT("A malloc or new in a kernel had returned NULL: the device heap%s%s is exhausted",
             finding->limit ? " of " : "", finding->limit ? counted(finding->limit, "byte").text : "");
    describe_extent(out, finding);
}

static void describe_free(struct description *out, const struct finding *finding)
{
    const struct finding_block *block = &finding->block;
    uint64_t address = finding->access.address;
    if (finding->kind == FINDING_DOUBLE_FREE)
        FACT("Address 0x%" PRIx64 " was freed before, so this is a double free", address);
    else if (finding->kind == FINDING_MISMATCHED_FREE)
        FACT("Address 0x%" PRIx64 " needs another function, so this is an invalid free", address);
    else
        FACT("Address 0x%" PRIx64 " does not start an allocation, so this is an invalid free", address);
    if (!is_known(block))
        return;
    if (address == block->start) {
        FACT("The allocation's size is %s", counted(block->size, "byte").text);
    } else {
        describe_position(out, finding, block, "the nearest allocation");
        FACT("That is offset %s", signed_number((int64_t)(address - block->start)).text);
    }
    describe_memory(out, block);
}

static void describe_facts(struct description *out, const struct finding *finding)
{
    if (is_host_misuse(finding) && finding->kind != FINDING_API_ERROR) {
        AUTO_FREE char *call = describe_call(finding);
        FACT("by the host, in a call to %s", call);
    }
    if (kind_is_access(finding->kind)) {
        describe_access(out, finding);
        return;
    }
    if (kind_is_free(finding->kind))
        describe_free(out, finding);
    if (finding->kind == FINDING_STACK_OVERFLOW && finding->limit)
        FACT("Each thread has %s of stack%s%s", counted(finding->limit, "byte").text,
             finding->needed ? ", and this one needed " : "", finding->needed ? grouped(finding->needed).text : "");
    if (finding->kind == FINDING_GPU_FAILURE && finding->api.error)
        FACT("The driver returned %s (error %" PRIu32 ")", finding->api.error, finding->api.code);
    if (finding->kind == FINDING_LEAK && finding->counts.total > 1)
        FACT("in %s from the same place; the address is the first one's",
             counted(finding->counts.total, "allocation").text);
    if (finding->kind == FINDING_LEAK && finding->block.kind != GMC_BLOCK_HEAP)
        describe_memory(out, &finding->block);
    if (finding->launch)
        FACT("It happened in launch %s", grouped(finding->launch).text);
}

struct description describe(const struct finding *finding, bool warning)
{
    struct description description = {.title = title(finding, warning)};
    struct description *out = &description;
    describe_facts(out, finding);
    if (finding->detail)
        FACT("%s%s", finding->kind == FINDING_ASSERT ? "The condition is " : "", finding->detail);
    if (finding->ended_kernel && finding->kind != FINDING_TRAP && finding->kind != FINDING_ASSERT)
        FACT("The kernel was ended here, so later CUDA calls fail");
    advise(finding, &out->advice);
    return description;
}

void description_deinit(struct description *description)
{
    free(description->title);
    ARRAY_EACH (line, description->facts)
        free(*line);
    ARRAY_EACH (line, description->advice)
        free(*line);
    free(description->facts.items);
    free(description->advice.items);
}

char *describe_briefly(const struct finding *finding)
{
    const struct finding_frame *frame = blamed_frame(finding);
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    fputs(kind_words(finding->kind), out);
    if (kind_is_access(finding->kind))
        fprintf(out, " %s", direction_word(finding));
    if (frame && frame->file && frame->line)
        fprintf(out, " at %s:%" PRIu32, base_name(frame->file), frame->line);
    else if (frame && frame->function)
        fprintf(out, " in %s", frame->function);
    else if (finding->kernel)
        fprintf(out, " in %s", finding->kernel);
    return buffer_close(&buffer);
}

const char *describe_line_tables(const struct finding *finding, bool fortran)
{
    const struct finding_frame *frame = best_frame(&finding->device);
    const struct finding_frame *owner = owner_of_kernel(finding);
    if (!frame || (owner && frame_is_library(owner)) || (frame->file && frame->line && strcmp(frame->file, "PTX") != 0))
        return NULL;
    if (fortran || is_fortran(finding))
        return "compile with -g (gfortran) or -gpu=lineinfo (nvfortran)";
    if (stack_has(&finding->host, frame_is_python))
        return "compile with -lineinfo (nvcc, NVRTC, CuPy's options) or lineinfo=True (Numba)";
    return "compile with -lineinfo, which leaves the optimized code as it is";
}

char *describe_unchecked(const struct report_unchecked *unchecked)
{
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    if (unchecked->accesses)
        fprintf(out, "%s in ", counted(unchecked->accesses, "access").text);
    fprintf(out, "%s%s", unchecked->kernel ? "kernel " : "a kernel", unchecked->kernel ? unchecked->kernel : "");
    if (unchecked->module)
        fprintf(out, " of %s", base_name(unchecked->module));
    if (unchecked->reason)
        fprintf(out, ": %s", unchecked->reason);
    return buffer_close(&buffer);
}
