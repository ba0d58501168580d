#include "report/kinds.h"

#include <string.h>

#include "report/results.h"

#define KINDS(KIND)                                                             \
    KIND(FINDING_OUT_OF_BOUNDS, "out-of-bounds", "out of bounds")               \
    KIND(FINDING_MISALIGNED, "misaligned", "misaligned")                        \
    KIND(FINDING_USE_AFTER_FREE, "use-after-free", "use after free")            \
    KIND(FINDING_USE_BEFORE_ALLOC, "use-before-alloc", "use before allocation") \
    KIND(FINDING_USE_AFTER_SCOPE, "use-after-scope", "use after scope")         \
    KIND(FINDING_CROSS_ALLOCATION, "cross-allocation", "cross-allocation")      \
    KIND(FINDING_INVALID_FREE, "invalid-free", "invalid free")                  \
    KIND(FINDING_DOUBLE_FREE, "double-free", "double free")                     \
    KIND(FINDING_MISMATCHED_FREE, "mismatched-free", "mismatched free")         \
    KIND(FINDING_STACK_OVERFLOW, "stack-overflow", "stack overflow")            \
    KIND(FINDING_TRAP, "trap", "trap")                                          \
    KIND(FINDING_ASSERT, "assert", "assert")                                    \
    KIND(FINDING_EXCEPTION, "exception", "hardware exception")                  \
    KIND(FINDING_GPU_FAILURE, "gpu-failure", "GPU failure")                     \
    KIND(FINDING_API_ERROR, "api-error", "API error")                           \
    KIND(FINDING_LEAK, "leak", "leak")

#define AS_NAME(kind, name, words) [kind] = (name),
#define AS_WORDS(kind, name, words) [kind] = (words),
#define NAMES(...)                                                                         \
    {                                                                                      \
        (const char *const[]){__VA_ARGS__}, COUNT_OF(((const char *const[]){__VA_ARGS__})) \
    }

const struct names KIND_NAMES = NAMES(KINDS(AS_NAME));

const struct names SPACE_NAMES =
    NAMES([GMC_SPACE_GLOBAL] = "global", [GMC_SPACE_SHARED] = "shared", [GMC_SPACE_LOCAL] = "local",
          [GMC_SPACE_CONSTANT] = "constant", [GMC_SPACE_GENERIC] = "generic");

const struct names DIRECTION_NAMES =
    NAMES([GMC_ACCESS_READ] = "read", [GMC_ACCESS_WRITE] = "write", [GMC_ACCESS_ATOMIC] = "atomic");

const struct names BLOCK_NAMES = NAMES(
    [GMC_BLOCK_NONE] = "window", [GMC_BLOCK_DEVICE] = "device", [GMC_BLOCK_MANAGED] = "managed",
    [GMC_BLOCK_PINNED] = "pinned", [GMC_BLOCK_REGISTERED] = "registered", [GMC_BLOCK_STREAM_ORDERED] = "stream-ordered",
    [GMC_BLOCK_MAPPING] = "mapping", [GMC_BLOCK_IMPORTED] = "imported", [GMC_BLOCK_VARIABLE] = "variable",
    [GMC_BLOCK_SUBALLOCATION] = "suballocation", [GMC_BLOCK_POOL] = "pool", [GMC_BLOCK_DRIVER] = "driver",
    [GMC_BLOCK_HEAP] = "heap");

const struct names STATUS_NAMES =
    NAMES([STATUS_ERROR] = "error", [STATUS_WARNING] = "warning", [STATUS_SUPPRESSED] = "suppressed",
          [STATUS_BASELINE] = "baseline", [STATUS_LIBRARY_CACHE] = "library-cache", [STATUS_IGNORED] = "ignored");

const struct names NOTE_NAMES = NAMES([REPORT_INFO] = "info", [REPORT_NOTE] = "note", [REPORT_WARNING] = "warning",
                                      [REPORT_FAILURE] = "failure", [REPORT_NO_CUDA] = "no-cuda");

int names_find(const struct names *names, const char *name)
{
    for (size_t i = 0; i < names->count; i++) {
        if (strcmp(names->items[i], name) == 0)
            return (int)i;
    }
    return -1;
}

const char *finding_kind_name(enum finding_kind kind)
{
    return KIND_NAMES.items[kind];
}

const char *kind_words(enum finding_kind kind)
{
    static const char *const words[] = {KINDS(AS_WORDS)};
    return words[kind];
}

bool kind_is_access(enum finding_kind kind)
{
    return kind <= FINDING_CROSS_ALLOCATION;
}

bool kind_is_free(enum finding_kind kind)
{
    return kind >= FINDING_INVALID_FREE && kind <= FINDING_MISMATCHED_FREE;
}

bool is_host_misuse(const struct finding *finding)
{
    return finding->kind == FINDING_API_ERROR ||
           (finding->api.call && (kind_is_access(finding->kind) || kind_is_free(finding->kind)));
}

bool has_launch_stack(const struct finding *finding)
{
    return !is_host_misuse(finding) && (!finding->api.call || finding->kernel);
}

const char *direction_word(const struct finding *finding)
{
    return finding->api.call && finding->access.size == 0 ? "access" : DIRECTION_NAMES.items[finding->access.direction];
}
