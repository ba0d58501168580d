/* What the tests of images and symbols share. They run in the folder that holds their fixtures. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#include "image/cubin.h"

#define TEST(name) static void name(__attribute__((unused)) void **state)

struct bytes {
    uint8_t *data; /* followed by a NUL */
    size_t size;
};

static inline void assert_ok(struct error *err)
{
    if (err)
        fail_msg("%s", err->message);
}

static inline void assert_error(struct error *err, const char *part)
{
    if (!err || !strstr(err->message, part))
        fail_msg("expected an error with \"%s\", and got: %s", part, err ? err->message : "none");
    error_destroy(err);
}

static inline struct bytes read_descriptor(int fd)
{
    struct stat status;
    assert_int_equal(fstat(fd, &status), 0);
    struct bytes bytes = {xcalloc(status.st_size + 1, 1), status.st_size};
    assert_int_equal(pread(fd, bytes.data, bytes.size, 0), bytes.size);
    return bytes;
}

static inline struct bytes read_file(const char *path)
{
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    struct bytes bytes = read_descriptor(fileno(file));
    assert_int_equal(fclose(file), 0);
    return bytes;
}

/* Takes over the bytes; release_cubin() frees both. */
static inline struct cubin *adopt_cubin(struct bytes bytes)
{
    struct cubin *cubin = NULL;
    assert_ok(cubin_open(bytes.data, bytes.size, &cubin));
    return cubin;
}

static inline void release_cubin(struct cubin **cubin)
{
    free((void *)(*cubin)->bytes);
    cubin_close(*cubin);
}
#define AUTO_CUBIN __attribute__((cleanup(release_cubin)))

static inline struct cubin *load_cubin(const char *path)
{
    return adopt_cubin(read_file(path));
}

static inline uint32_t function_index(const struct cubin *cubin, const char *name)
{
    ARRAY_EACH (function, cubin->functions)
        if (!strcmp(function->name, name))
            return function - cubin->functions.items;
    fail_msg("no function %s", name);
    abort();
}

static inline const struct cubin_function *function_named(const struct cubin *cubin, const char *name)
{
    return &cubin->functions.items[function_index(cubin, name)];
}

static inline const struct cubin_variable *variable_named(const struct cubin *cubin, const char *name)
{
    ARRAY_EACH (variable, cubin->variables)
        if (!strcmp(variable->name, name))
            return variable;
    fail_msg("no variable %s", name);
    abort();
}
