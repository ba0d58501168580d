/* judge CUBIN [PREFIX]: judges ptxas's code, then what each mode of the rewriter makes of it, which it also writes to
 * PREFIX<mode>.cubin. Prints the problems, and the totals last. */
#include <sys/mman.h>
#include <unistd.h>

#include "files.h"
#include "judges.h"

static const struct mode {
    const char *name;
    struct instrument_options options;
} MODES[] = {
    {"normal", {.threads = 1}},
    {"force_spill", {.force_spill = true, .threads = 1}},
    {"no_optimize", {.no_optimize = true, .threads = 1}},
};

struct totals {
    size_t instructions, valid_tried, valid_passed, problems;
};

static void write_rewritten(const struct cubin *cubin, const struct cubin_edit *edits, const char *path)
{
    int fd;
    size_t size;
    must(cubin_write(cubin, edits, &fd, &size), path);
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        err(2, "%s", path);
    write_file(path, bytes, size);
    munmap(bytes, size);
    close(fd);
}

static void judge_mode(const struct cubin *cubin, const struct listing *sources, const struct mode *mode,
                       const char *prefix, struct totals *totals)
{
    struct instrumented result;
    must(instrument_cubin(cubin, &mode->options, &result), mode->name);
    totals->problems += result.unchecked.count;
    ARRAY_EACH (unchecked, result.unchecked)
        printf("%s+%#x is unchecked: %s\n", cubin->functions.items[unchecked->function].name, unchecked->first_offset,
               unchecked->reason);
    for (size_t i = 0; i < cubin->functions.count; i++) {
        struct listing listing;
        judge_rewritten(&listing, &sources[i], &result, &mode->options, mode->name);
        totals->valid_tried += listing.valid_tried;
        totals->valid_passed += listing.valid_passed;
        totals->problems += listing.problems;
        listing_deinit(&listing);
    }
    if (prefix) {
        AUTO_FREE char *path = xasprintf("%s%s.cubin", prefix, mode->name);
        write_rewritten(cubin, result.edits, path);
    }
    instrumented_deinit(&result);
}

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 3)
        errx(2, "usage: judge CUBIN [PREFIX]");
    struct cubin_file opened = open_cubin_file(argv[1]);
    const struct cubin *cubin = opened.cubin;
    AUTO_FREE struct listing *sources = xcalloc(cubin->functions.count, sizeof *sources);
    struct totals totals = {0};
    for (size_t i = 0; i < cubin->functions.count; i++) {
        judge_original(&sources[i], cubin, i, "original");
        totals.instructions += sources[i].count;
        totals.problems += sources[i].problems;
    }
    for (const struct mode *mode = MODES; mode < MODES + COUNT_OF(MODES); mode++)
        judge_mode(cubin, sources, mode, argv[2], &totals);
    printf("%zu functions, %zu instructions, %zu valid addresses tried, %zu passed at once\n", cubin->functions.count,
           totals.instructions, totals.valid_tried, totals.valid_passed);
    for (size_t i = 0; i < cubin->functions.count; i++)
        listing_deinit(&sources[i]);
    close_cubin_file(&opened);
    return totals.problems != 0;
}
