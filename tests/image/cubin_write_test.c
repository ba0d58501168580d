#include "support.h"

#include "edits.h"
#include "image/attributes.h"
#include "image/cubin_elf.h"
#include "image/image.h"

#ifdef HAS_BLACKWELL
#define BLACKWELL(...) __VA_ARGS__
#else
#define BLACKWELL(...)
#endif
#define MERCURY_BUILDS \
    "sm_100.cubin", "sm_100a.cubin", "sm_120.cubin", "sm_120f.cubin", "linked_100.cubin", "debug_120.cubin"

static const char *const BUILDS[] = {"sm_90.cubin", "sm_75.cubin",       "sm_80.cubin",  "sm_86.cubin",
                                     "debug.cubin", "relocatable.cubin", "linked.cubin", BLACKWELL(MERCURY_BUILDS)};

static struct cubin *write_and_open(const struct cubin *cubin, const struct cubin_edit *edits)
{
    int fd;
    size_t size;
    assert_ok(cubin_write(cubin, edits, &fd, &size));
    struct bytes bytes = read_descriptor(fd);
    close(fd);
    assert_int_equal(bytes.size, size);
    return adopt_cubin(bytes);
}

static struct cubin *rewrite(const struct cubin *cubin)
{
    struct cubin_edit *edits = edits_create(cubin);
    struct cubin *result = write_and_open(cubin, edits);
    edits_destroy(cubin, edits);
    return result;
}

static struct attribute find_attribute(const struct cubin *cubin, const char *function, enum attribute_id id)
{
    AUTO_FREE char *name = xasprintf(".nv.info.%s", function);
    struct cursor cursor = section_cursor(cubin_elf_section(cubin->elf, name));
    struct attribute attribute = {0};
    while (attribute.id != id)
        assert_true(attribute_next(&cursor, &attribute));
    return attribute;
}

TEST(no_edit_changes_no_section)
{
    AUTO_CUBIN struct cubin *before = load_cubin("parameters_90.cubin");
    AUTO_FREE struct cubin_edit *edits = xcalloc(before->functions.count, sizeof *edits);
    AUTO_CUBIN struct cubin *after = write_and_open(before, edits);
    assert_int_equal(after->elf->section_count, before->elf->section_count);
    for (size_t i = 0; i < before->elf->section_count; i++) {
        struct cursor old = section_cursor(&before->elf->sections[i]), new = section_cursor(&after->elf->sections[i]);
        assert_int_equal(new.left, old.left);
        assert_memory_equal(new.at, old.at, old.left);
    }
}

static void assert_function_edited(const struct cubin *cubin, const struct cubin_function *old,
                                   const struct cubin_function *new)
{
    assert_int_equal(new->code_size, 3 * old->code_size);
    assert_memory_equal(new->code + 2 * (size_t)old->code_size, old->code, old->code_size);
    assert_int_equal((new->code - cubin->bytes) % 128, 0);
    assert_int_equal(cubin->elf->symbols[new->symbol].entry.st_size, new->code_size);
    assert_int_equal(new->registers, EDIT_REGISTERS);
    uint32_t second_count = cubin->elf->sections[new->section].header.sh_info >> CUBIN_TEXT_SYMBOL_BITS;
    assert_int_equal(second_count, cubin->sm < 90 ? EDIT_REGISTERS : 0);
    if (old->is_kernel)
        assert_int_equal(new->stack_size, old->stack_size + EDIT_STACK_BYTES);
    for (size_t i = 0; i < old->clones.count; i++)
        assert_int_equal(new->clones.items[i].offset, old->clones.items[i].offset);

    assert_int_equal(new->relocs.count, 2 * old->relocs.count);
    for (size_t i = 0; i < new->relocs.count; i++) {
        const struct cubin_reloc *from = &old->relocs.items[i % old->relocs.count], *to = &new->relocs.items[i];
        assert_int_equal(to->offset, from->offset + (1 + i / old->relocs.count) * old->code_size);
        assert_int_equal(to->addend, from->addend);
        assert_string_equal(to->symbol, from->symbol);
    }
    assert_int_equal(new->marks.count, old->marks.count);
    for (size_t i = 0; i < old->marks.count; i++) {
        assert_int_equal(new->marks.items[i].offset, old->marks.items[i].offset + old->code_size);
        assert_int_equal(new->marks.items[i].value, old->marks.items[i].value);
    }
}

TEST(code_resources_relocations_and_marks_follow_the_edit)
{
    for (size_t i = 0; i < COUNT_OF(BUILDS); i++) {
        AUTO_CUBIN struct cubin *before = load_cubin(BUILDS[i]);
        AUTO_CUBIN struct cubin *after = rewrite(before);
        for (size_t f = 0; f < before->functions.count; f++)
            assert_function_edited(after, &before->functions.items[f], &after->functions.items[f]);
        struct attribute old = find_attribute(before, "stack", EIATTR_EXIT_INSTR_OFFSETS);
        struct attribute new = find_attribute(after, "stack", EIATTR_EXIT_INSTR_OFFSETS);
        assert_int_equal(attribute_word(&new, 0), attribute_word(&old, 0) + function_named(before, "stack")->code_size);
    }
}

static bool in_segment(const Elf64_Phdr *segment, const Elf64_Shdr *section)
{
    return segment->p_offset <= section->sh_offset &&
           section->sh_offset + section->sh_size <= segment->p_offset + segment->p_filesz;
}

TEST(segments_cover_the_same_sections)
{
    for (size_t i = 0; i < COUNT_OF(BUILDS); i++) {
        AUTO_CUBIN struct cubin *before = load_cubin(BUILDS[i]);
        AUTO_CUBIN struct cubin *after = rewrite(before);
        const struct cubin_elf *old = before->elf, *new = after->elf;
        assert_int_equal(new->segment_count, old->segment_count);
        for (size_t s = 0; s < new->section_count; s++)
            for (size_t p = 0; p < old->segment_count && section_cursor(&old->sections[s]).left; p++)
                assert_int_equal(in_segment(&new->segments[p], &new->sections[s].header),
                                 in_segment(&old->segments[p], &old->sections[s].header));
    }
}

/* The parameter records of a kernel, as bytes. */
static size_t parameter_records(const struct cubin *cubin, const char *kernel, uint8_t *ret)
{
    AUTO_FREE char *name = xasprintf(".nv.info.%s", kernel);
    struct cursor cursor = section_cursor(cubin_elf_section(cubin->elf, name));
    uint8_t *end = ret;
    for (struct attribute attribute; attribute_next(&cursor, &attribute);)
        if (attribute.id == EIATTR_KPARAM_INFO || attribute.id == EIATTR_KPARAM_INFO_V2)
            end = mempcpy(end, attribute.payload - 4, 4 + attribute.value);
    return end - ret;
}

static void assert_same_parameters(const struct cubin *ours, const struct cubin *ptxas, const char *kernel)
{
    uint8_t our_records[256], their_records[256];
    size_t size = parameter_records(ptxas, kernel, their_records);
    assert_int_equal(parameter_records(ours, kernel, our_records), size);
    assert_memory_equal(our_records, their_records, size);
    assert_int_equal(find_attribute(ours, kernel, EIATTR_CBANK_PARAM_SIZE).value,
                     find_attribute(ptxas, kernel, EIATTR_CBANK_PARAM_SIZE).value);

    AUTO_FREE char *bank = xasprintf(".nv.constant0.%s", kernel);
    struct attribute our_bank = find_attribute(ours, kernel, EIATTR_PARAM_CBANK);
    struct attribute their_bank = find_attribute(ptxas, kernel, EIATTR_PARAM_CBANK);
    assert_string_equal(ours->elf->sections[ours->elf->symbols[attribute_word(&our_bank, 0)].section].name, bank);
    assert_int_equal(attribute_word(&our_bank, 1), attribute_word(&their_bank, 1));
    assert_int_equal(cubin_elf_section(ours->elf, bank)->header.sh_size,
                     cubin_elf_section(ptxas->elf, bank)->header.sh_size);
}

TEST(the_added_parameter_is_declared_as_ptxas_would)
{
    const char *const architectures[] = {"75", "80", "86", "90", BLACKWELL("100", "100a", "120", "120f")};
    for (size_t i = 0; i < COUNT_OF(architectures); i++) {
        AUTO_FREE char *original = xasprintf("parameters_%s.cubin", architectures[i]);
        AUTO_FREE char *added = xasprintf("added_%s.cubin", architectures[i]);
        AUTO_CUBIN struct cubin *before = load_cubin(original);
        AUTO_CUBIN struct cubin *ours = rewrite(before);
        AUTO_CUBIN struct cubin *ptxas = load_cubin(added);
        assert_true(ptxas->functions.count >= 3);
        ARRAY_EACH (kernel, ptxas->functions)
            assert_same_parameters(ours, ptxas, kernel->name);
    }
}

TEST(a_parameter_past_the_limit_is_refused)
{
    AUTO_CUBIN struct cubin *cubin = load_cubin("added_80.cubin");
    struct cubin_edit *edits = edits_create(cubin);
    assert_error(cubin_write(cubin, edits, &(int){0}, &(size_t){0}), "reaches_limit has no room");
    edits_destroy(cubin, edits);
}

static const struct cubin_section *section_of(const struct cubin *cubin, const struct cubin_variable *variable)
{
    return &cubin->elf->sections[cubin->elf->symbols[variable->symbol].section];
}

static void assert_padded(const struct cubin *cubin, const struct cubin_variable *variable, uint64_t size)
{
    assert_int_equal(variable->size, size);
    uint64_t end = variable->offset + size;
    assert_true(end <= section_of(cubin, variable)->header.sh_size);
    ARRAY_EACH (other, cubin->variables)
        if (section_of(cubin, other) == section_of(cubin, variable) && other->offset > variable->offset)
            assert_true(other->offset >= end);
}

static const char *pointee(const struct cubin *cubin, const char *pointer)
{
    const struct cubin_section *table = cubin_elf_section(cubin->elf, ".rela.nv.global.init");
    Elf64_Rela reloc;
    for (struct cursor cursor = section_cursor(table); section_next_reloc(table, &cursor, &reloc);)
        if (reloc.r_offset == variable_named(cubin, pointer)->offset)
            return cubin->elf->symbols[ELF64_R_SYM(reloc.r_info)].name;
    return "nothing";
}

TEST(globals_are_padded_and_keep_their_values)
{
    const char *const builds[] = {"sm_90.cubin", "sm_75.cubin",  "sm_86.cubin",
                                  "debug.cubin", "linked.cubin", BLACKWELL(MERCURY_BUILDS)};
    for (size_t i = 0; i < COUNT_OF(builds); i++) {
        AUTO_CUBIN struct cubin *before = load_cubin(builds[i]);
        AUTO_CUBIN struct cubin *after = rewrite(before);
        ARRAY_EACH (variable, before->variables) {
            assert_int_equal(variable->padding >= 256, variable->kind != CUBIN_VARIABLE_CONSTANT);
            assert_padded(after, variable_named(after, variable->name), variable->size + variable->padding);
        }
        assert_int_equal(variable_named(after, "aligned")->offset % 512, 0);
        const struct cubin_variable *values = variable_named(after, "initialised");
        assert_memory_equal(section_of(after, values)->bytes + values->offset, ((int[]){1, 2, 3, 4, 5, 6, 7}), 28);
        assert_string_equal(pointee(after, "pointer"), "initialised");
        assert_string_equal(pointee(after, "second_pointer"), "zeroed");
    }
}

TEST(globals_that_a_linker_will_place_are_not_padded)
{
    AUTO_CUBIN struct cubin *cubin = load_cubin("relocatable.cubin");
    assert_int_equal(variable_named(cubin, "zeroed")->padding, 0);
}

#ifdef HAS_BLACKWELL
TEST(mercury_code_is_left_out)
{
    const char *const builds[] = {MERCURY_BUILDS};
    AUTO_CUBIN struct cubin *plain = load_cubin("sm_90.cubin");
    for (size_t i = 0; i < COUNT_OF(builds); i++) {
        AUTO_CUBIN struct cubin *before = load_cubin(builds[i]);
        AUTO_CUBIN struct cubin *after = rewrite(before);
        assert_non_null(cubin_elf_section(before->elf, ".nv.merc.symtab"));
        for (size_t s = 1; s < after->elf->section_count; s++) {
            assert_string_equal(after->elf->sections[s].name, before->elf->sections[s].name);
            assert_null(strstr(after->elf->sections[s].name, "merc"));
        }
        assert_int_equal(after->elf->header.e_flags & 0xff, plain->elf->header.e_flags & 0xff);
        assert_int_equal(after->elf->header.e_flags >> 8, before->elf->header.e_flags >> 8);
    }
}

TEST(code_is_retargeted_only_where_it_is_fit)
{
    AUTO_CUBIN struct cubin *before = load_cubin("sm_120.cubin");
    assert_error(cubin_retarget(before, 100), "sm_100 cannot run");
    assert_ok(cubin_retarget(before, 121));
    AUTO_CUBIN struct cubin *after = rewrite(before);
    assert_int_equal(after->sm, 121);

    struct bytes fatbin = read_file("doubles.fatbin");
    struct image image;
    assert_ok(image_unpack(fatbin.data, fatbin.size, 103, &image));
    assert_int_equal(image.kind, IMAGE_PTX);
    image_deinit(&image);
    struct cubin *cubin = NULL;
    assert_ok(image_unpack(fatbin.data, fatbin.size, 100, &image));
    assert_ok(cubin_open(image.bytes, image.size, &cubin));
    assert_error(cubin_retarget(cubin, 103), "must translate it for sm_103");
    cubin_close(cubin);
    image_deinit(&image);
    free(fatbin.data);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_edit_changes_no_section),
        cmocka_unit_test(code_resources_relocations_and_marks_follow_the_edit),
        cmocka_unit_test(segments_cover_the_same_sections),
        cmocka_unit_test(the_added_parameter_is_declared_as_ptxas_would),
        cmocka_unit_test(a_parameter_past_the_limit_is_refused),
        cmocka_unit_test(globals_are_padded_and_keep_their_values),
        cmocka_unit_test(globals_that_a_linker_will_place_are_not_padded),
#ifdef HAS_BLACKWELL
        cmocka_unit_test(mercury_code_is_left_out),
        cmocka_unit_test(code_is_retargeted_only_where_it_is_fit),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
