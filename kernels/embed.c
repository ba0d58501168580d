/* Build step: embed OUT.inc SLOW_PATH.cubin... Makes the compiled slow path fit to run inside other kernels, refuses
 * code that cannot, and writes it out as rows for slow_path_code.c. */
#include <stdio.h>
#include <string.h>

#include "gmemcheck/site.h"
#include "image/cubin.h"
#include "sass/arch.h"
#include "sass/flow.h"

enum { LARGEST_CUBIN = 4 << 20, USER_BANK = 3 };

/* Convergence barriers belong to the program, and a yield would let its other threads pass one of them. */
static bool must_go(const struct sass_insn *insn)
{
    return insn->opcode == SASS_BSSY || insn->opcode == SASS_BSYNC || insn->opcode == SASS_BREAK ||
           insn->opcode == SASS_YIELD || insn->opcode == SASS_BMOV_IN || insn->opcode == SASS_BMOV_OUT;
}

static sass_word as_nop(sass_word word)
{
    sass_word nop = word >> SASS_STALL.low << SASS_STALL.low | SASS_NOP;
    sass_set(&nop, SASS_FORM, SASS_B_IMMEDIATE);
    sass_set(&nop, SASS_GUARD, SASS_PT);
    sass_set(&nop, SASS_WRITE_BARRIER, SASS_NO_BARRIER);
    sass_set(&nop, SASS_READ_BARRIER, SASS_NO_BARRIER);
    return nop;
}

/* Before Hopper, arithmetic reads the bank too. */
static bool reads_constant(const struct sass_insn *insn)
{
    unsigned form = sass_get(insn->word, SASS_FORM);
    return insn->opcode == SASS_LDC ||
           (sass_has_fixed_latency(insn) && insn->unit != SASS_UNIT_CONTROL && insn->arch->traits->constant_operands &&
            (form == SASS_B_CONSTANT || form == SASS_C_CONSTANT));
}

static struct error *adapt(const struct sass_arch *arch, sass_word *word)
{
    static const struct sass_span UNIFORMS = {SASS_UR(0), SASS_URZ}, UNIFORM_PREDICATES = {SASS_UP(0), SASS_PREDICATES};
    struct sass_insn insn;
    sass_decode(arch, *word, &insn);
    if (insn.opcode == SASS_UNKNOWN || insn.opcode == SASS_WARPSYNC || insn.opcode == SASS_NANOSLEEP ||
        sass_flow(&insn) == SASS_FLOW_CALL_EXTERNAL || sass_flow(&insn) == SASS_FLOW_SWITCH)
        return error_create("opcode %#x cannot run inside another kernel", (unsigned)sass_get(*word, SASS_OPCODE));
    if (sass_writes(&insn, UNIFORMS) || sass_writes(&insn, UNIFORM_PREDICATES))
        return error_create("a uniform register is written");
    if (sass_writes(&insn, (struct sass_span){GMC_SITE_SAVED_REGISTERS, SASS_RZ - GMC_SITE_SAVED_REGISTERS}))
        return error_create("a register that callers do not save is written");
    if (must_go(&insn))
        *word = as_nop(*word);
    else if (reads_constant(&insn) && sass_get(*word, SASS_CONSTANT_BANK) == USER_BANK)
        sass_set(word, SASS_CONSTANT_BANK, 0);
    else if (reads_constant(&insn) && sass_get(*word, SASS_CONSTANT_BANK))
        return error_create("a constant bank of its own is read");
    return NULL;
}

static struct error *check_needs(const struct cubin *cubin)
{
    if (cubin->functions.count != 1 || cubin->functions.items->relocs.count)
        return error_create("it must be one function with no relocations");
    const struct cubin_function *function = cubin->functions.items;
    if (function->frame_size + sizeof(struct gmc_frame) > GMC_STACK_RESERVE)
        return error_create("its frame of %u bytes does not fit in GMC_STACK_RESERVE", function->frame_size);
    if (function->code_size > sizeof((struct gmc_state *)NULL)->code)
        return error_create("its %u bytes of code do not fit in the state", function->code_size);
    return NULL;
}

static struct error *write_array(const struct cubin *cubin, FILE *out)
{
    const struct cubin_function *function = cubin->functions.items;
    const struct sass_arch *arch = sass_arch_find(cubin->sm);
    if (!arch)
        return error_create("sm_%u is not supported", cubin->sm);
    (void)fprintf(out, "{%u, %u, (const unsigned char[]){\n", cubin->sm, function->code_size);
    for (uint32_t at = 0; at < function->code_size; at += SASS_WORD_BYTES) {
        sass_word word;
        memcpy(&word, function->code + at, sizeof word);
        TRY(error_context(adapt(arch, &word), "at %#x", at));
        for (unsigned i = 0; i < SASS_WORD_BYTES; i++)
            (void)fprintf(out, "%u,", (uint8_t)(word >> 8 * i));
        (void)fputc('\n', out);
    }
    (void)fputs("}},\n", out);
    return NULL;
}

static struct error *embed(const char *from, FILE *out)
{
    static _Alignas(16) uint8_t bytes[LARGEST_CUBIN];
    FILE *in = fopen(from, "rbe");
    if (!in)
        return error_create("cannot read it: %m");
    size_t size = fread(bytes, 1, sizeof bytes, in);
    (void)fclose(in);

    struct cubin *cubin = NULL;
    TRY(cubin_open(bytes, size, &cubin));
    struct error *err = check_needs(cubin);
    if (!err)
        err = write_array(cubin, out);
    cubin_close(cubin);
    return err;
}

int main(int argc, char **argv)
{
    FILE *out = argc > 2 ? fopen(argv[1], "we") : NULL;
    if (!out)
        return 2;
    struct error *err = NULL;
    for (int i = 2; i < argc && !err; i++)
        err = error_context(embed(argv[i], out), "%s", argv[i]);
    if (fclose(out) && !err)
        err = error_create("cannot write %s: %m", argv[1]);
    if (!err)
        return 0;
    (void)fprintf(stderr, "%s\n", err->message);
    (void)remove(argv[1]);
    error_destroy(err);
    return 1;
}
