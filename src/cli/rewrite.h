/* From a cubin to its checked twin. Any thread may call these; large rewrites wait their turn, to bound memory. */
#pragma once

#include "image/image.h"
#include "instrument/instrument.h"

/* Cubins that are being rewritten at once may add up to this. A larger one goes alone. */
enum { REWRITE_BYTES_AT_ONCE = 64 << 20 };

struct rewrite {
    struct instrumented result;
    int fd; /* a memfd with the new cubin */
    size_t size;
};

/* What tests may ask for. */
enum rewrite_flag {
    REWRITE_FORCE_SPILL = 1,
    REWRITE_NO_OPTIMIZE = 2,
    REWRITE_DROP_CHECKS = 4,    /* keep the original code, as a driver that generates it anew would */
    REWRITE_BREAK_ENCODING = 8, /* get one field of an inserted instruction wrong */
};

/* The first two flags, from the variables that the test suite sets. */
unsigned rewrite_flags_from_environment(void);

/* cubin_open(), after saving the bytes if a test asks for that. */
struct error *rewrite_open(const struct image *image, struct cubin **ret);

/* `threads` is 0 for one on each core. `ret` needs rewrite_deinit() even after a failure. */
struct error *rewrite_cubin(const struct cubin *cubin, unsigned flags, unsigned threads, struct rewrite *ret);
void rewrite_deinit(struct rewrite *rewrite);

/* Fails, naming the GPU and those that would do, unless its code can be rewritten. */
struct error *rewrite_check_gpu(unsigned sm);
