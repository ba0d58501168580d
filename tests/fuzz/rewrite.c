/* The whole way of a cubin through the rewriter. */
#include <unistd.h>

#include "instrument/instrument.h"

static struct error *rewrite(const struct cubin *cubin, bool force_spill)
{
    struct instrumented result;
    TRY(instrument_cubin(cubin, &(struct instrument_options){.force_spill = force_spill, .threads = 1}, &result));
    int fd;
    size_t size;
    struct error *err = cubin_write(cubin, result.edits, &fd, &size);
    if (!err)
        close(fd);
    instrumented_deinit(&result);
    return err;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cubin *cubin = NULL;
    error_destroy(cubin_open(data, size, &cubin));
    if (cubin) {
        error_destroy(rewrite(cubin, false));
        error_destroy(rewrite(cubin, true));
    }
    cubin_close(cubin);
    return 0;
}
