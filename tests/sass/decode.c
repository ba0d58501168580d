/* decode CUBIN: prints what the decoder, the graph and liveness say about each instruction, as one JSON array a line.
 */
#include "files.h"
#include "sass/access.h"
#include "sass/arch.h"
#include "sass/liveness.h"

static void print_span(struct sass_span span)
{
    static const unsigned FILES[] = {SASS_UP(0), SASS_P(0), SASS_UR(0), 0};
    static const char *const NAMES[] = {"UP", "P", "UR", "R"};
    size_t file = 0;
    while (span.first < FILES[file])
        file++;
    printf("[\"%s\",%u,%u]", NAMES[file], span.first - FILES[file], span.count);
}

static void print_spans(const struct sass_span *spans, unsigned count)
{
    printf(",[");
    for (unsigned i = 0; i < count; i++) {
        printf("%s", i ? "," : "");
        print_span(spans[i]);
    }
    printf("]");
}

static void print_accesses(const struct sass_insn *insn)
{
    static const char *const SPACES[] = {"global", "shared", "local", "constant", "generic"};
    static const char *const KINDS[] = {"read", "write", "atomic"};
    struct sass_accesses all = {0};
    if (insn->memory)
        sass_decode_accesses(insn, &all);
    printf(",[");
    for (const struct sass_access *access = all.items; access < all.items + all.count; access++) {
        printf("%s[\"%s\",\"%s\",%u,", access == all.items ? "" : ",", SPACES[access->space], KINDS[access->access],
               access->size);
        print_span(access->base);
        printf(",%u,", 1U << access->scale);
        print_span(access->uniform);
        printf(",%d,%u]", access->offset, access->condition);
    }
    printf("],%d", all.unsupported || insn->opcode == SASS_UNKNOWN);
}

/* Each register file as a hexadecimal mask. */
static void print_live(const struct sass_regset *live)
{
    static const unsigned ENDS[] = {0, SASS_UR(0), SASS_P(0), SASS_UP(0), SASS_REGISTERS};
    printf(",[");
    for (size_t file = 0; file + 1 < COUNT_OF(ENDS); file++) {
        printf("%s\"", file ? "," : "");
        for (unsigned reg = ENDS[file + 1]; reg > ENDS[file]; reg -= 4)
            putchar("0123456789abcdef"[live->bits[(reg - 4) / 64] >> ((reg - 4) % 64) & 15]);
        printf("\"");
    }
    printf("]");
}

static void print_insn(const struct sass_insn *insn, uint32_t at, const struct sass_regset *live_before)
{
    static const char *const FLOWS[] = {
        [SASS_FLOW_NEXT] = "next",          [SASS_FLOW_JOIN] = "next",     [SASS_FLOW_BRANCH] = "branch",
        [SASS_FLOW_SWITCH] = "switch",      [SASS_FLOW_CALL] = "call",     [SASS_FLOW_CALL_INDIRECT] = "call",
        [SASS_FLOW_CALL_EXTERNAL] = "call", [SASS_FLOW_RETURN] = "return", [SASS_FLOW_RETURN_EXTERNAL] = "return",
        [SASS_FLOW_EXIT] = "exit"};
    printf("[%u,%u,%d,%d", at, (unsigned)sass_get(insn->word, SASS_GUARD), insn->uniform_guard, insn->inexact);
    print_spans(insn->reads, insn->read_count);
    print_spans(insn->writes, insn->write_count);
    print_accesses(insn);
    printf(",%d,\"%s\",%d,", insn->out_of_scope, FLOWS[sass_flow(insn)], sass_is_conditional(insn));
    if (sass_target_kind(insn) == SASS_TARGET_NONE)
        printf("null");
    else
        printf("%lld", (long long)sass_target(insn, at));
    print_live(live_before);
    printf("]\n");
}

static void print_function(unsigned sm, const struct cubin_function *function)
{
    ARRAY(struct sass_entry) entries = {0};
    ARRAY_EACH (mark, function->marks)
        if (mark->kind == CUBIN_MARK_BRANCH_TARGET)
            ARRAY_PUSH(entries, {mark->offset / SASS_WORD_BYTES, mark->value / SASS_WORD_BYTES});
    ARRAY_EACH (clone, function->clones)
        ARRAY_PUSH(entries, {SASS_NO_BLOCK, clone->offset / SASS_WORD_BYTES});
    struct sass_graph graph;
    const char *problem = sass_graph_init(&graph, sass_arch_find(sm), function->code,
                                          function->code_size / SASS_WORD_BYTES, entries.items, entries.count);
    if (problem)
        errx(2, "%s: %s", function->name, problem);

    struct sass_regset everything = {0};
    sass_regset_add(&everything, (struct sass_span){0, SASS_REGISTERS});
    AUTO_FREE struct sass_regset *live_out = sass_live_out(&graph, &everything);
    printf("\"%s\"\n", function->name);
    for (uint32_t b = 0; b < graph.code_blocks; b++)
        for (uint32_t i = graph.blocks.items[b].end; i-- > graph.blocks.items[b].begin;) {
            sass_live_step(&graph.insns[i], &live_out[b]);
            print_insn(&graph.insns[i], i * SASS_WORD_BYTES, &live_out[b]);
        }
    sass_graph_deinit(&graph);
    free(entries.items);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: decode CUBIN");
    struct cubin_file opened = open_cubin_file(argv[1]);
    ARRAY_EACH (function, opened.cubin->functions)
        if (function->code_size)
            print_function(opened.cubin->sm, function);
    close_cubin_file(&opened);
    return 0;
}
