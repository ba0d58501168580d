/* A rewritten kernel's arguments, in the form that the program chose, with room for the added one. */
#pragma once

#include "preload/modules.h"

/* It points into itself, so it cannot be copied. */
struct arguments {
    void **params, **extra; /* for the driver */
    uint8_t *bytes;         /* all arguments, as they lie in the parameter bank */
    uint32_t own_size;      /* of the program's */
    struct gmc_launch *added;

    void *allocated;
    size_t total_size;
    void *extra_storage[5];
    _Alignas(16) uint8_t storage[3072];
};

/* Returns false, with nothing to release, if the driver will refuse them. */
bool arguments_init(struct arguments *arguments, const struct kernel *kernel, void **params, void **extra);
void arguments_deinit(struct arguments *arguments);

/* The added argument in a set that the driver holds, or NULL. */
const void *arguments_added(const struct kernel *kernel, void **params, void **extra);
