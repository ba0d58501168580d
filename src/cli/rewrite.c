#include "cli/rewrite.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#include "cli/descriptor.h"
#include "cli/sabotage.h"
#include "image/host_file.h"
#include "sass/arch.h"

static struct {
    pthread_mutex_t lock;
    pthread_cond_t room;
    size_t bytes;
} gate = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0};

static void gate_enter(size_t bytes)
{
    (void)pthread_mutex_lock(&gate.lock);
    while (gate.bytes && gate.bytes + bytes > REWRITE_BYTES_AT_ONCE)
        (void)pthread_cond_wait(&gate.room, &gate.lock);
    gate.bytes += bytes;
    (void)pthread_mutex_unlock(&gate.lock);
}

static void gate_leave(size_t bytes)
{
    (void)pthread_mutex_lock(&gate.lock);
    gate.bytes -= bytes;
    (void)pthread_cond_broadcast(&gate.room);
    (void)pthread_mutex_unlock(&gate.lock);
}

static bool test_switch(const char *name)
{
    const char *value = getenv(name);
    return value && strcmp(value, "1") == 0;
}

unsigned rewrite_flags_from_environment(void)
{
    return (test_switch("GMEMCHECK_TEST_FORCE_SPILL") ? REWRITE_FORCE_SPILL : 0) |
           (test_switch("GMEMCHECK_TEST_NO_OPTIMIZE") ? REWRITE_NO_OPTIMIZE : 0);
}

static struct error *dump(XXH64_hash_t name, const char *version, const void *bytes, size_t size)
{
    AUTO_FREE char *path =
        xasprintf("%s/%016" PRIx64 ".%s.cubin", getenv("GMEMCHECK_TEST_DUMP"), (uint64_t)name, version);
    FILE *file = fopen(path, "we");
    bool written = file && fwrite(bytes, 1, size, file) == size;
    return file && fclose(file) == 0 && written ? NULL : error_create("cannot write %s: %m", path);
}

static struct error *dump_rewritten(const struct cubin *cubin, const struct rewrite *rewrite)
{
    AUTO_FREE void *bytes = xcalloc(rewrite->size, 1);
    if (!descriptor_read(rewrite->fd, 0, bytes, rewrite->size))
        return error_create("cannot read the rewritten cubin back");
    return dump(XXH3_64bits(cubin->bytes, cubin->size), "rewritten", bytes, rewrite->size);
}

struct error *rewrite_open(const struct image *image, struct cubin **ret)
{
    if (getenv("GMEMCHECK_TEST_DUMP"))
        TRY(dump(XXH3_64bits(image->bytes, image->size), "original", image->bytes, image->size));
    return cubin_open(image->bytes, image->size, ret);
}

static struct error *rewrite_now(const struct cubin *cubin, unsigned flags, unsigned threads, struct rewrite *ret)
{
    const struct instrument_options options = {
        .force_spill = flags & REWRITE_FORCE_SPILL,
        .no_optimize = flags & REWRITE_NO_OPTIMIZE,
        .threads = threads,
    };
    TRY(instrument_cubin(cubin, &options, &ret->result));
    if (flags & REWRITE_DROP_CHECKS)
        sabotage_drop_checks(cubin, ret->result.edits);
    if (flags & REWRITE_BREAK_ENCODING)
        sabotage_encoding(cubin, ret->result.edits);
    TRY(cubin_write(cubin, ret->result.edits, &ret->fd, &ret->size));
    return getenv("GMEMCHECK_TEST_DUMP") ? dump_rewritten(cubin, ret) : NULL;
}

struct error *rewrite_cubin(const struct cubin *cubin, unsigned flags, unsigned threads, struct rewrite *ret)
{
    *ret = (struct rewrite){.fd = -1};
    gate_enter(cubin->size);
    struct error *err = rewrite_now(cubin, flags, threads, ret);
    gate_leave(cubin->size);
    return err;
}

void rewrite_deinit(struct rewrite *rewrite)
{
    instrumented_deinit(&rewrite->result);
    descriptor_close(&rewrite->fd);
}

static const char *family_name(unsigned sm)
{
    static const struct {
        unsigned from;
        const char *name;
    } FAMILIES[] = {{130, "new"},   {100, "Blackwell"}, {90, "Hopper"}, {89, "Ada"},     {80, "Ampere"},
                    {75, "Turing"}, {70, "Volta"},      {60, "Pascal"}, {50, "Maxwell"}, {0, "Kepler or older"}};
    size_t i = 0;
    while (sm < FAMILIES[i].from)
        i++;
    return FAMILIES[i].name;
}

struct error *rewrite_check_gpu(unsigned sm)
{
    if (instrument_supports(sm))
        return NULL;
    AUTO_FREE char *supported = xstrdup("");
    for (unsigned other = 0; other < IMAGE_SM_LIMIT; other++) {
        if (!instrument_supports(other) || sass_arch_find(other)->sm != other)
            continue;
        AUTO_FREE char *before = supported;
        supported = xasprintf("%s%ssm_%u (%s)", before, *before ? ", " : "", other, family_name(other));
    }
    return error_create(
        "unsupported GPU sm_%u (%s, compute capability %u.%u): gmemcheck supports %s, and their later minor versions",
        sm, family_name(sm), sm / 10, sm % 10, supported);
}
