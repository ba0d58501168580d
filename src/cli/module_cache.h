/* Recent modules by content, so that an image which many processes or contexts load is rewritten once. Thread-safe. */
#pragma once

#include "cli/module.h"

struct module_cache;

/* `filters` must outlive the cache. */
struct module_cache *module_cache_create(const struct filters *filters);
void module_cache_destroy(struct module_cache *cache);

struct module_request {
    int fd;
    uint64_t size;
    unsigned sm, rewrite_flags;
    struct module *source;
};

/* Reads an image and builds its module, or waits for the thread that is doing so. The caller gets a reference, and a
 * descriptor of its own for what module_build() returned. An image that is declined is no failure. */
struct error *module_cache_load(struct module_cache *cache, const struct module_request *request, struct module **ret,
                                int *ret_fd);
