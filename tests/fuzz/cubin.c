/* Whatever cubin_open() accepts must keep the promises in cubin.h, and be safe to write. */
#include <assert.h>
#include <unistd.h>

#include "../image/edits.h"

static void check_function(const struct cubin *cubin, const struct cubin_function *function)
{
    assert(function->code_size % CUBIN_INSN_BYTES == 0);
    assert(function->code + function->code_size <= cubin->bytes + cubin->size);
    ARRAY_EACH (reloc, function->relocs)
        assert(reloc->offset < function->code_size && reloc->variable < (int)cubin->variables.count &&
               reloc->function < (int)cubin->functions.count);
    ARRAY_EACH (mark, function->marks)
        assert(mark->offset < function->code_size && mark->offset % CUBIN_INSN_BYTES == 0);
    ARRAY_EACH (clone, function->clones)
        assert(clone->offset + clone->size <= function->code_size && clone->offset % CUBIN_INSN_BYTES == 0);
    ARRAY_EACH (param, function->params)
        assert(param->offset + param->size <= function->param_size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cubin *cubin = NULL;
    error_destroy(cubin_open(data, size, &cubin));
    if (!cubin)
        return 0;
    ARRAY_EACH (function, cubin->functions)
        check_function(cubin, function);
    struct cubin_edit *edits = edits_create(cubin);
    int fd;
    size_t written;
    struct error *err = cubin_write(cubin, edits, &fd, &written);
    if (!err) {
        assert(written < 64 * size + (1 << 16) * (cubin->variables.count + cubin->functions.count + 1));
        close(fd);
    }
    error_destroy(err);
    edits_destroy(cubin, edits);
    cubin_close(cubin);
    return 0;
}
