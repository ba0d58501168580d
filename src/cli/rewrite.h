/* From a cubin to its checked twin. Any thread may call these; large rewrites wait their turn, to bound memory. */
#pragma once

#include "image/image.h"
#include "instrument/instrument.h"

struct rewrite {
    struct instrumented result;
    int fd; /* a memfd with the new cubin */
    size_t size;
};

/* cubin_open(), after saving the bytes if a test asks for that. */
struct error *rewrite_open(const struct image *image, struct cubin **ret);

/* `threads` is 0 for one on each core. `ret` needs rewrite_deinit() even after a failure. */
struct error *rewrite_cubin(const struct cubin *cubin, unsigned threads, struct rewrite *ret);
void rewrite_deinit(struct rewrite *rewrite);

/* Fails, naming the GPU and those that would do, unless its code can be rewritten. */
struct error *rewrite_check_gpu(unsigned sm);
