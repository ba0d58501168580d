/* A stand-in for the rewriter: the new code is the old three times over, as if moved and then copied. */
#pragma once

#include <string.h>

#include "image/cubin.h"

enum { EDIT_PARAM_BYTES = 512, EDIT_STACK_BYTES = 320, EDIT_REGISTERS = 100 };

static inline struct cubin_edit edit_create(const struct cubin_function *function)
{
    size_t size = function->code_size, count = size / CUBIN_INSN_BYTES;
    struct cubin_edit edit = {.code = xcalloc(3, size),
                              .code_size = 3 * size,
                              .moved = xcalloc(count, sizeof(uint32_t)),
                              .copied = xcalloc(count, sizeof(uint32_t)),
                              .registers = EDIT_REGISTERS,
                              .extra_stack = EDIT_STACK_BYTES};
    for (size_t i = 0; i < 3; i++)
        memcpy(edit.code + i * size, function->code, size);
    for (size_t i = 0; i < count; i++) {
        edit.moved[i] = size + i * CUBIN_INSN_BYTES;
        edit.copied[i] = size + edit.moved[i];
    }
    if (function->is_kernel)
        edit.added_param = (struct cubin_param){ROUND_UP(function->param_size, 16), EDIT_PARAM_BYTES};
    return edit;
}

static inline struct cubin_edit *edits_create(const struct cubin *cubin)
{
    struct cubin_edit *edits = xcalloc(cubin->functions.count, sizeof *edits);
    for (size_t i = 0; i < cubin->functions.count; i++)
        edits[i] = edit_create(&cubin->functions.items[i]);
    return edits;
}

static inline void edits_destroy(const struct cubin *cubin, struct cubin_edit *edits)
{
    for (size_t i = 0; i < cubin->functions.count; i++) {
        free(edits[i].code);
        free(edits[i].moved);
        free(edits[i].copied);
    }
    free(edits);
}
