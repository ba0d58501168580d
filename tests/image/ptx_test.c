#include "image/ptx.h"
#include "support.h"

static void expect(const char *text, const char *expected)
{
    AUTO_FREE char *padded = ptx_pad_shared(text);
    assert_non_null(padded);
    assert_string_equal(padded, expected);
}

TEST(ordinary_alignments_need_nothing)
{
    assert_null(ptx_pad_shared(".extern .shared .align 16 .b8 rest[];\n.shared .align 128 .b8 tile[4];\n"));
    assert_null(ptx_pad_shared("// .extern .shared .align 128 .b8 rest[];\n"));
    assert_null(ptx_pad_shared(""));
}

TEST(the_variables_of_each_function_end_at_the_alignment)
{
    expect(".extern .shared .align 128 .b8 rest[];\n"
           ".entry a() {\n"
           "\t.shared .align 8 .u64 barrier;\n"
           "\t// demoted variable\n"
           "\t.shared .align 4 .f32 tile[5]; // kept\r\n"
           "}\n"
           ".entry b() {\n"
           "\t.shared .align 4 .b8 whole[256];\n"
           "}",
           ".extern .shared .align 128 .b8 rest[];\n"
           ".entry a() {\n"
           "\t.shared .align 8 .b8 barrier[16];\n"
           "\t// demoted variable\n"
           "\t.shared .align 4 .b8 tile[112]; // kept\r\n"
           "}\n"
           ".entry b() {\n"
           "\t.shared .align 4 .b8 whole[256];\n"
           "}");
}

TEST(a_variable_of_the_module_ends_there_by_itself)
{
    expect(".weak .shared .align 2 .b8 a[6];\n.shared .align 2 .b8 b[70];\n.extern .shared .align 64 .b8 rest[];\n",
           ".weak .shared .align 2 .b8 a[64];\n.shared .align 2 .b8 b[128];\n.extern .shared .align 64 .b8 rest[];\n");
}

TEST(other_forms_are_left_alone)
{
    const char *text = ".extern .shared .align 64 .b8 rest[];\n.shared .align 4 .b8 a[2][3];\n.shared .u32 b;\n"
                       ".shared .align 4 .u32 c, d;\n.shared .align 4 .b8 e[99999999999999999999];\n.shared .align 4 .";
    expect(text, text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ordinary_alignments_need_nothing),
        cmocka_unit_test(the_variables_of_each_function_end_at_the_alignment),
        cmocka_unit_test(a_variable_of_the_module_ends_there_by_itself),
        cmocka_unit_test(other_forms_are_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
