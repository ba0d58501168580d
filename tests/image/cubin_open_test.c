#include "support.h"

#include "image/attributes.h"
#include "image/cubin_elf.h"

static const char *const BUILDS[] = {"sm_90.cubin", "sm_80.cubin", "debug.cubin", "relocatable.cubin", "linked.cubin"};

TEST(kernels_have_their_parameters_and_limits)
{
    for (size_t i = 0; i < COUNT_OF(BUILDS); i++) {
        AUTO_CUBIN struct cubin *cubin = load_cubin(BUILDS[i]);
        const struct cubin_function *kernel = function_named(cubin, "variables");
        const struct cubin_param params[] = {{0, 8}, {8, 2}, {16, 8}};
        assert_int_equal(cubin->sm, strcmp(BUILDS[i], "sm_80.cubin") ? 90 : 80);
        assert_int_equal(cubin->relocatable, !strcmp(BUILDS[i], "relocatable.cubin"));
        assert_true(kernel->is_kernel);
        assert_int_equal(kernel->params.count, COUNT_OF(params));
        assert_memory_equal(kernel->params.items, params, sizeof params);
        assert_int_equal(kernel->param_base, cubin->sm == 90 ? 0x210 : 0x160);
        assert_int_equal(kernel->param_size, 24);
        assert_int_equal(kernel->max_threads, 96);
        assert_in_range(kernel->registers, 8, 64);
        assert_int_equal(kernel->shared_size, 60 + (cubin->has_reserved_shared ? 0x400 : 0));
        assert_in_range(function_named(cubin, "stack")->stack_size, 400, 416);
        assert_int_equal(cubin->imports.count, 1);
        assert_string_equal(cubin->imports.items[0], "vprintf");
    }
}

TEST(variables_have_their_kind_and_size)
{
    for (size_t i = 0; i < COUNT_OF(BUILDS); i++) {
        AUTO_CUBIN struct cubin *cubin = load_cubin(BUILDS[i]);
        assert_int_equal(variable_named(cubin, "zeroed")->size, 40);
        assert_int_equal(variable_named(cubin, "initialised")->kind, CUBIN_VARIABLE_GLOBAL);
        assert_int_equal(variable_named(cubin, "managed")->kind, CUBIN_VARIABLE_MANAGED);
        assert_int_equal(variable_named(cubin, "table")->kind, CUBIN_VARIABLE_CONSTANT);
        assert_int_equal(cubin->constant_size, 36);
    }
}

static void rename_symbol(struct bytes bytes, const char *from, const char *to)
{
    for (char *at; (at = memmem(bytes.data, bytes.size, from, strlen(from) + 1));)
        memcpy(at, to, strlen(to) + 1);
}

TEST(variables_with_one_name_are_marked)
{
    struct bytes bytes = read_file("sm_90.cubin");
    rename_symbol(bytes, "aligned", "zeroed");
    AUTO_CUBIN struct cubin *cubin = adopt_cubin(bytes);
    assert_true(variable_named(cubin, "zeroed")->has_namesake);
    assert_false(variable_named(cubin, "initialised")->has_namesake);
}

/* CUDA 11.8 to 12.6 have the same layout, and no symbol that says so. */
TEST(shared_sections_count_the_reserved_part_from_sm_90_on)
{
    struct bytes bytes = read_file("sm_90.cubin");
    rename_symbol(bytes, ".nv.reservedSmem.offset0", "other");
    AUTO_CUBIN struct cubin *hopper = adopt_cubin(bytes), *ampere = load_cubin("sm_80.cubin");
    assert_true(hopper->has_reserved_shared);
    assert_false(ampere->has_reserved_shared);
}

TEST(optimised_code_has_clones_and_address_slots)
{
    AUTO_CUBIN struct cubin *cubin = load_cubin("sm_90.cubin");
    const struct cubin_function *kernel = function_named(cubin, "variables");
    assert_int_equal(kernel->clones.count, 1);
    assert_string_equal(kernel->clones.items[0].name, "callee");
    int slots = 0;
    ARRAY_EACH (slot, cubin->address_slots)
        slots += slot->variable == variable_named(cubin, "zeroed") - cubin->variables.items;
    assert_int_equal(slots, 1);
}

TEST(debug_code_has_real_calls_and_shared_variables)
{
    AUTO_CUBIN struct cubin *cubin = load_cubin("debug.cubin");
    const struct cubin_function *kernel = function_named(cubin, "variables");
    assert_false(function_named(cubin, "callee")->is_kernel);
    int calls = 0;
    ARRAY_EACH (reloc, kernel->relocs)
        calls += reloc->function == (int)function_index(cubin, "callee");
    assert_int_equal(calls, 1);
    assert_int_equal(kernel->shared.count, 1);
    assert_int_equal(kernel->shared.items[0].offset, 0x400);
    assert_int_equal(kernel->shared.items[0].size, 60);
}

TEST(attributes_become_marks)
{
    AUTO_CUBIN struct cubin *cubin = load_cubin("sm_90.cubin");
    const struct cubin_function *widened = function_named(cubin, "widened");
    assert_int_equal(widened->marks.count, 1);
    assert_int_equal(widened->marks.items[0].kind, CUBIN_MARK_USED_BYTES);
    assert_int_equal(widened->marks.items[0].value, 0xfff);
    const struct cubin_function *jump = function_named(cubin, "jump_table");
    assert_int_equal(jump->marks.count, 5);
    ARRAY_EACH (mark, jump->marks)
        assert_true(mark->kind == CUBIN_MARK_BRANCH_TARGET && mark->value > mark->offset);
}

static Elf64_Ehdr *header_of(const struct cubin *cubin)
{
    return (Elf64_Ehdr *)cubin->bytes;
}

static Elf64_Shdr *section_header(const struct cubin *cubin, const char *name)
{
    return (Elf64_Shdr *)(cubin->bytes + header_of(cubin)->e_shoff) +
           (cubin_elf_section(cubin->elf, name) - cubin->elf->sections);
}

static void *contents(const struct cubin *cubin, const char *name)
{
    return (void *)cubin_elf_section(cubin->elf, name)->bytes;
}

static uint32_t *payload(const struct cubin *cubin, const char *section, enum attribute_id id)
{
    struct cursor cursor = section_cursor(cubin_elf_section(cubin->elf, section));
    struct attribute attribute = {0};
    while (attribute.id != id)
        assert_true(attribute_next(&cursor, &attribute));
    return (uint32_t *)attribute.payload;
}

TEST(the_older_abi_and_extended_section_counts_are_read)
{
    AUTO_CUBIN struct cubin *cubin = load_cubin("sm_90.cubin");
    Elf64_Ehdr *header = header_of(cubin);
    header->e_ident[EI_ABIVERSION] = 7;
    header->e_flags = 0x5a055a;
    ((Elf64_Shdr *)(cubin->bytes + header->e_shoff))->sh_size = header->e_shnum;
    header->e_shnum = 0;
    struct cubin *changed = NULL;
    assert_ok(cubin_open(cubin->bytes, cubin->size, &changed));
    assert_int_equal(changed->sm, 90);
    assert_int_equal(changed->functions.count, cubin->functions.count);
    cubin_close(changed);
}

TEST(a_text_section_need_not_name_its_symbol)
{
    AUTO_CUBIN struct cubin *cubin = load_cubin("sm_90.cubin");
    section_header(cubin, ".text.variables")->sh_info = 0;
    struct cubin *changed = NULL;
    assert_ok(cubin_open(cubin->bytes, cubin->size, &changed));
    assert_int_equal(function_named(changed, "variables")->registers, function_named(cubin, "variables")->registers);
    cubin_close(changed);
}

#define ASSERT_REFUSED(file, damage, message)                                       \
    do {                                                                            \
        AUTO_CUBIN struct cubin *c = load_cubin(file);                              \
        damage;                                                                     \
        assert_error(cubin_open(c->bytes, c->size, &(struct cubin *){0}), message); \
    } while (0)

TEST(damaged_structure_is_refused_by_name)
{
    const char *file = "linked.cubin";
    ASSERT_REFUSED(file, header_of(c)->e_machine = EM_X86_64, "not a cubin");
    ASSERT_REFUSED(file, header_of(c)->e_ident[EI_ABIVERSION] = 9, "ABI version 9");
    ASSERT_REFUSED(file, section_header(c, ".text.stack")->sh_size = UINT64_MAX, "outside the cubin");
    ASSERT_REFUSED(file, section_header(c, ".text.stack")->sh_size -= 1, "whole instructions");
    ASSERT_REFUSED(file, ((Elf64_Sym *)contents(c, ".symtab"))[function_named(c, "stack")->symbol].st_shndx = 0,
                   "no function symbol");
    ASSERT_REFUSED(file, section_header(c, ".text.stack")->sh_name = 1 << 30, "no valid name");
    ASSERT_REFUSED(file, section_header(c, ".nv.global")->sh_size = 1, "lies outside .nv.global");
    ASSERT_REFUSED(file, ((Elf64_Sym *)contents(c, ".symtab"))[1].st_shndx = 9999, "does not exist");
    ASSERT_REFUSED(file, ((Elf64_Rela *)contents(c, ".rela.text.variables"))->r_offset = 1 << 20, "is outside");
    ASSERT_REFUSED(file, ((Elf64_Rela *)contents(c, ".rela.text.variables"))->r_info = -1, "does not exist");
}

TEST(damaged_attributes_are_refused_by_name)
{
    const char *file = "sm_90.cubin";
    ASSERT_REFUSED(file, section_header(c, ".nv.info")->sh_size -= 2, "cut short");
    ASSERT_REFUSED(file, payload(c, ".nv.info", EIATTR_REGCOUNT)[1] = 256, "256 registers");
    ASSERT_REFUSED(file, payload(c, ".nv.info.stack", EIATTR_KPARAM_INFO)[1] = 60000, "parameter 60000");
    ASSERT_REFUSED(file, payload(c, ".nv.info.stack", EIATTR_KPARAM_INFO)[2] = -1, "outside its parameter space");
    ASSERT_REFUSED(file, payload(c, ".nv.info.widened", EIATTR_UNUSED_LOAD_BYTE_OFFSET)[0] = 8, "no instruction");
    ASSERT_REFUSED(file, payload(c, ".nv.info.jump_table", EIATTR_INDIRECT_BRANCH_TARGETS)[3] = -16, "no instruction");
}

TEST(every_truncation_is_refused)
{
    struct bytes whole = read_file("sm_90.cubin");
    for (size_t size = 0; size < whole.size; size += 7) {
        AUTO_FREE uint8_t *part = memcpy(xcalloc(size, 1), whole.data, size);
        assert_error(cubin_open(part, size, &(struct cubin *){0}), "truncated");
    }
    free(whole.data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kernels_have_their_parameters_and_limits),
        cmocka_unit_test(variables_have_their_kind_and_size),
        cmocka_unit_test(variables_with_one_name_are_marked),
        cmocka_unit_test(shared_sections_count_the_reserved_part_from_sm_90_on),
        cmocka_unit_test(optimised_code_has_clones_and_address_slots),
        cmocka_unit_test(debug_code_has_real_calls_and_shared_variables),
        cmocka_unit_test(attributes_become_marks),
        cmocka_unit_test(the_older_abi_and_extended_section_counts_are_read),
        cmocka_unit_test(a_text_section_need_not_name_its_symbol),
        cmocka_unit_test(damaged_structure_is_refused_by_name),
        cmocka_unit_test(damaged_attributes_are_refused_by_name),
        cmocka_unit_test(every_truncation_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
