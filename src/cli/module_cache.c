#include "cli/module_cache.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "cli/descriptor.h"
#include "cli/table.h"

enum { CACHE_BYTES = 256 << 20 };

struct entry {
    XXH128_hash_t key;
    struct module *module;
    bool built;
    int fd;
    size_t bytes;
    UT_hash_handle hh;
};

struct module_cache {
    const struct filters *filters;
    pthread_mutex_t lock;
    pthread_cond_t built;
    struct entry *entries; /* least recently used first */
    size_t bytes;
};

struct module_cache *module_cache_create(const struct filters *filters)
{
    struct module_cache *cache = xcalloc(1, sizeof *cache);
    *cache = (struct module_cache){filters, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL, 0};
    return cache;
}

static void entry_destroy(struct entry *entry)
{
    module_release(entry->module);
    descriptor_close(&entry->fd);
    free(entry);
}

void module_cache_destroy(struct module_cache *cache)
{
    if (cache)
        TABLE_CLEAR(cache->entries, entry_destroy);
    free(cache);
}

/* A private copy, since the program could change the file under us. */
static struct error *read_image(const struct module_request *request, uint8_t **ret)
{
    struct stat info;
    if (request->size > IMAGE_MAX_BYTES)
        return error_create("an image of %" PRIu64 " bytes is over the limit of %zu", request->size, IMAGE_MAX_BYTES);
    if (fstat(request->fd, &info) != 0 || !S_ISREG(info.st_mode) || (uint64_t)info.st_size < request->size)
        return error_create("an image is not as long as its request says");
    AUTO_FREE uint8_t *bytes = xreallocarray(NULL, request->size, 1);
    if (!descriptor_read(request->fd, 0, bytes, request->size))
        return error_create("an image cannot be read");
    *ret = TAKE(bytes);
    return NULL;
}

/* Each entry holds a descriptor, so their number is limited too. */
static void trim(struct module_cache *cache)
{
    enum { MOST_ENTRIES = 1024 };
    size_t limit = (size_t)sysconf(_SC_OPEN_MAX) / 4;
    limit = limit < MOST_ENTRIES ? limit : MOST_ENTRIES;
    struct entry *entry = NULL;
    struct entry *next = NULL;
    HASH_ITER (hh, cache->entries, entry, next) {
        if (!next || (cache->bytes <= CACHE_BYTES && HASH_COUNT(cache->entries) <= limit))
            break;
        if (entry->built) {
            HASH_DEL(cache->entries, entry);
            cache->bytes -= entry->bytes;
            entry_destroy(entry);
        }
    }
}

/* Lets go of the lock while it works. */
static struct entry *build_entry(struct module_cache *cache, XXH128_hash_t key, struct module *module)
{
    struct entry *entry = xcalloc(1, sizeof *entry);
    entry->key = key;
    entry->module = module;
    HASH_ADD(hh, cache->entries, key, sizeof key, entry);

    (void)pthread_mutex_unlock(&cache->lock);
    entry->fd = module_build(module, cache->filters);
    struct stat info = {0};
    (void)fstat(entry->fd, &info);
    (void)pthread_mutex_lock(&cache->lock);

    entry->built = true;
    entry->bytes = module->packed_size + module->info.size + (size_t)info.st_size;
    cache->bytes += entry->bytes;
    (void)pthread_cond_broadcast(&cache->built);
    return entry;
}

static struct entry *await_entry(struct module_cache *cache, XXH128_hash_t key)
{
    for (;;) {
        struct entry *entry = NULL;
        HASH_FIND(hh, cache->entries, &key, sizeof key, entry);
        if (!entry || entry->built)
            return entry;
        (void)pthread_cond_wait(&cache->built, &cache->lock);
    }
}

struct error *module_cache_load(struct module_cache *cache, const struct module_request *request, struct module **ret,
                                int *ret_fd)
{
    AUTO_FREE uint8_t *bytes = NULL;
    TRY(read_image(request, &bytes));
    XXH128_hash_t key =
        XXH3_128bits_withSeed(bytes, request->size, (uint64_t)request->rewrite_flags << 32 | request->sm);

    (void)pthread_mutex_lock(&cache->lock);
    struct entry *entry = await_entry(cache, key);
    if (!entry)
        entry = build_entry(
            cache, key,
            module_create(TAKE(bytes), request->size, request->sm, request->rewrite_flags, request->source));
    HASH_DEL(cache->entries, entry);
    HASH_ADD(hh, cache->entries, key, sizeof key, entry);

    struct error *err = NULL;
    *ret_fd = entry->fd < 0 ? -1 : fcntl(entry->fd, F_DUPFD_CLOEXEC, 0);
    if (entry->fd >= 0 && *ret_fd < 0)
        err = error_create("cannot pass an image on: %m");
    else
        *ret = module_retain(entry->module);
    trim(cache);
    (void)pthread_mutex_unlock(&cache->lock);
    return err;
}
