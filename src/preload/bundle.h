/* An image, rewritten for each kind of GPU that it may run on. The caller holds no lock. */
#pragma once

#include "preload/context.h"
#include "preload/rewrite.h"

struct bundle {
    ARRAY(struct rewritten) parts; /* at least one; the first has a cubin if any has */
    void *fatbin;                  /* holds them all, if there are several */
};

/* For a context's GPU, or for every GPU if `context` is NULL. */
struct bundle bundle_create(const struct image *image, const struct context *context);
void bundle_deinit(struct bundle *bundle);

/* What to give the driver, or NULL if the image must be loaded as it is. */
const void *bundle_bytes(const struct bundle *bundle);
/* Leaves it with nothing to give. `reason` is static text. */
void bundle_decline(struct bundle *bundle, const char *reason);
