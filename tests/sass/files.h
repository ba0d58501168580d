/* Whole files, for the test tools. They stop at any error. */
#pragma once

#include <err.h>
#include <stdio.h>

#include "image/cubin.h"
#include "image/host_file.h"

static inline void must(struct error *error, const char *path)
{
    if (error)
        errx(2, "%s: %s", path, error->message);
}

struct cubin_file {
    struct host_file file;
    struct cubin *cubin;
};

static inline struct cubin_file open_cubin_file(const char *path)
{
    struct cubin_file opened = {0};
    must(host_file_open(path, &opened.file), path);
    must(cubin_open(opened.file.mapping, opened.file.size, &opened.cubin), path);
    return opened;
}

static inline void close_cubin_file(struct cubin_file *opened)
{
    cubin_close(opened->cubin);
    host_file_close(&opened->file);
}

static inline void write_file(const char *path, const void *bytes, size_t size)
{
    FILE *out = fopen(path, "wbe");
    if (!out || fwrite(bytes, 1, size, out) != size || fclose(out))
        err(2, "%s", path);
}
