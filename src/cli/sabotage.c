#include "cli/sabotage.h"

#include <string.h>

#include "sass/emit.h"

void sabotage_drop_checks(const struct cubin *cubin, struct cubin_edit *edits)
{
    ARRAY_EACH (function, cubin->functions) {
        struct cubin_edit *edit = &edits[function - cubin->functions.items];
        if (!edit->code)
            continue;
        edit->code_size = function->code_size;
        edit->code = memcpy(xreallocarray(edit->code, edit->code_size, 1), function->code, edit->code_size);
        for (uint32_t at = 0; at < function->code_size; at += CUBIN_INSN_BYTES)
            edit->moved[at / CUBIN_INSN_BYTES] = at;
        free(TAKE(edit->copied));
    }
}

static void break_comparisons(const struct cubin_function *function, struct cubin_edit *edit)
{
    enum { ORDER = 7 }; /* of the field; the bit above it is about NaN */
    AUTO_FREE bool *original = xcalloc(edit->code_size / CUBIN_INSN_BYTES, sizeof *original);
    for (uint32_t i = 0; i < function->code_size / CUBIN_INSN_BYTES; i++)
        original[edit->moved[i] / CUBIN_INSN_BYTES] = true;
    for (uint32_t at = 0; at < edit->code_size; at += CUBIN_INSN_BYTES) {
        sass_word word;
        memcpy(&word, edit->code + at, sizeof word);
        unsigned opcode = sass_get(word, SASS_OPCODE), comparison = sass_get(word, SASS_COMPARISON);
        if (original[at / CUBIN_INSN_BYTES] || (opcode != SASS_ISETP && opcode != SASS_DSETP) ||
            (comparison & ORDER) != SASS_GT)
            continue;
        sass_set(&word, SASS_COMPARISON, comparison & ~(unsigned)ORDER);
        memcpy(edit->code + at, &word, sizeof word);
    }
}

void sabotage_encoding(const struct cubin *cubin, struct cubin_edit *edits)
{
    for (size_t i = 0; i < cubin->functions.count; i++)
        if (edits[i].code && !strcmp(cubin->functions.items[i].name, "argument_read"))
            break_comparisons(&cubin->functions.items[i], &edits[i]);
}
