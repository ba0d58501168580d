#include "harness.h"
#include "report/suppressions.h"

#define XML(records) "<?xml version=\"1.0\"?>\n<ComputeSanitizerOutput>" records "</ComputeSanitizerOutput>"
#define RECORD(kind, fields) XML("<record><kind>" kind "</kind>" fields "</record>")
#define FRAME(field, text) "<frame><" field ">" text "</" field "></frame>"
#define IN_DRIVER(function) \
    "<hostStack><frame><func>" function "</func><module>.*/libcuda.so.*</module></frame></hostStack>"

static const struct report_options OPTIONS = {.suppressions = (const char *[]){"rules", NULL}};

struct example {
    const char *rules;
    const struct finding *finding;
    bool suppressed;
};

static void check(const struct example *examples, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        write_file("rules", examples[i].rules);
        struct run run;
        run_start(&run, OPTIONS);
        report_add(run.report, examples[i].finding);
        free(run_finish(&run));
        if (run.verdict.errors + run.verdict.warnings != !examples[i].suppressed)
            fail_msg("wrong verdict for %s", examples[i].rules);
    }
}

TEST(one_line_rules)
{
    static const struct example examples[] = {
        {"out-of-bounds", &OVERRUN, true},
        {"misaligned", &OVERRUN, false},
        {"cross-allocation", &CROSS_ALLOCATION, true},
        {"* kernel=scale", &OVERRUN, true},
        {"* kernel=scal", &OVERRUN, false},
        {"* kernel=sc*", &OVERRUN, true},
        {"* kernel=_Z5scalePfi", &OVERRUN, true},
        {"* kernel=\"scale(float*, int)\"", &OVERRUN, true},
        {"* kernel=*", &API_ERROR, false},
        {"* function=store_term", &NO_LINES, true},
        {"* function=main", &OVERRUN, false}, /* a launch's stack is not the finding's own */
        {"leak function=main", &LEAK, true},
        {"* file=scale.cu", &OVERRUN, true},
        {"* file=ale.cu", &OVERRUN, false},
        {"* file=sim/*", &OVERRUN, true},
        {"* file=scale.cu:12", &OVERRUN, true},
        {"* file=scale.cu:1", &OVERRUN, false},
        {"* library=sim", &OVERRUN, true},
        {"* library=libc.so", &API_ERROR, true},
        {"* kernel=scale file=other.cu", &OVERRUN, false},
        {"\xef\xbb\xbf# why\r\n\r\n\tout-of-bounds\tkernel = 'scale'  # known\r\n", &OVERRUN, true},
        {"leak\rout-of-bounds\r", &OVERRUN, true},
        {"leak\n\xef\xbb\xbfout-of-bounds\n", &OVERRUN, true},
        {"leak kernel=scale\nout-of-bounds kernel=scale\nmisaligned kernel=scale", &OVERRUN, true},
        {"", &OVERRUN, false},
    };
    check(examples, COUNT_OF(examples));
}

TEST(a_kernel_belongs_to_the_library_that_launched_it)
{
    const struct finding finding = {
        .device = STACK({.function = "gemm"}),
        .host = STACK({.module = "libcudart.so.13"}, {.module = "/lib/libvendor.so.1"}, {.module = "libframework.so"}),
    };
    const struct example examples[] = {{"* library=libvendor.so", &finding, true},
                                       {"* library=libframework.so", &finding, false}};
    check(examples, COUNT_OF(examples));
}

TEST(template_arguments_may_be_left_off)
{
    const struct finding finding = {.kernel = "void ns::scale<float>(float*)", .kernel_symbol = "_ZN2ns5scaleIfEEvPT_"};
    const struct example examples[] = {
        {"* kernel=ns::scale", &finding, true},        {"* kernel=*::scale", &finding, true},
        {"* kernel=ns::scale<float>", &finding, true}, {"* kernel=ns::scale<int>", &finding, false},
        {"* kernel=ns::sca", &finding, false},         {"* kernel=[mn]s::scal?", &finding, true},
    };
    check(examples, COUNT_OF(examples));
}

TEST(xml_rules)
{
    static const struct example examples[] = {
        {RECORD("Api", ""), &API_ERROR, true},
        {RECORD("Api", ""), &OVERRUN, false},
        {RECORD("Initcheck", ""), &OVERRUN, false},
        {RECORD("Api", "<what><api>cudaMalloc</api><error>cudaErrorMemoryAllocation</error><result>2</result></what>"),
         &API_ERROR, true},
        {RECORD("Api", "<what><result>20</result></what>"), &API_ERROR, false},
        {RECORD("Api", "<what><api>Malloc</api></what>"), &API_ERROR, false},
        {RECORD("Api", "<what><api>\n <!-- any --> cuda(Malloc|Free)\n</api></what>"), &API_ERROR, true},
        {RECORD("Api", "<what><api><![CDATA[cudaFree]]></api></what>"), &API_ERROR, false},
        {RECORD("Api", "<what><api><![CDATA[cuda\\w+]]></api></what>"), &API_ERROR, true},
        {RECORD("Api", "<what><colour>red</colour></what>"), &API_ERROR, false},
        {RECORD("Api", "<hostStack><saveLocation>error</saveLocation>" FRAME("module", ".*/libcuda.so.*")
                           FRAME("func", "cudaMalloc") FRAME("func", "main") "</hostStack>"),
         &API_ERROR, true},
        {RECORD("Api", IN_DRIVER("cuGetProcAddress.*")), &API_ERROR, false},
        {RECORD("Api", IN_DRIVER("cuMemAllocHost")), &API_ERROR, false},
        {RECORD("Api", IN_DRIVER("cuMemAlloc_v2")), &API_ERROR, true},
        {RECORD("Api", IN_DRIVER("cuMem.*")), &API_ERROR, true},
        {RECORD("Api", "<what><api>cudaMallocs?</api></what>"), &API_ERROR, true},
        {RECORD("Api", "<what><api>cudaFree|cudaMalloc</api></what>"), &API_ERROR, true},
        {RECORD("Precise", "<where func='other'/>"), &OVERRUN, false},
        {RECORD("Precise", "<where line='12'/>"), &OVERRUN, true},
        {RECORD("Api", "") "\n" RECORD("Leak", ""), &LEAK, true},
        {RECORD("Api", "") "\n\xef\xbb\xbf" RECORD("Leak", "") "\n<!-- end -->\n", &LEAK, true},
        {RECORD("Api", "") "\n# R&D: a < b\n* kernel=fill<int>\nleak\n", &LEAK, true},
        {RECORD("Api", "<hostStack>" FRAME("func", "_start") "</hostStack>"), &API_ERROR, false},
        {RECORD("Precise", "<where><func>scale(float*, int)</func><line>12</line></where>"), &OVERRUN, true},
        {RECORD("Precise", "<deviceStack>" FRAME("func", "store.*") "</deviceStack>"), &NO_LINES, true},
        {RECORD("Precise", "<deviceStack>" FRAME("func", "scale.*") "</deviceStack>"), &NO_LINES, false},
        {RECORD("Leak", "<what><text>Leaked 4,000 bytes at 0x1234</text></what>"), &LEAK, true},
        {"\xef\xbb\xbf\r\n" RECORD("Leak", "\r\n"), &LEAK, true},
    };
    check(examples, COUNT_OF(examples));
}

TEST(bad_rules_name_their_place_and_cause)
{
    static const char *const cases[][2] = {
        {"\nleaks", "in rules: line 2: found 'leaks' in place of a kind: *, out-of-bounds,"},
        {"leak kernal=a", "found 'kernal' in place of kernel="},
        {"leak kernel=f(int, int)", "quote a value that has spaces"},
        {"leak kernel=", "kernel= has no value"},
        {"leak kernel=\"a", "no closing quote"},
        {"*", "would suppress everything"},
        {"<other/>", "no <ComputeSanitizerOutput>"},
        {"<ComputeSanitizerOutput><record><kind>Api</kind>", "bad XML"},
        {XML("<record></kind>"), "bad XML"},
        {XML("<!-- caf\xe9 -->"), "not UTF-8 text"},
        {XML("") "\nleaks", "after the XML: line 2: found 'leaks'"},
        {XML("<record><what/></record>"), "record 1: it has no <kind>"},
        {RECORD("Api", "<a><a><a><a/></a></a></a>"), "nested more than 4 deep"},
    };
    struct report *report = NULL;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_file("rules", cases[i][0]);
        assert_error(report_create(&OPTIONS, &report), cases[i][1]);
    }
    struct buffer buffer;
    fputs("<record", buffer_open(&buffer));
    for (int i = 0; i <= SUPPRESSIONS_MAX_ATTRIBUTES; i++)
        fprintf(buffer.stream, " a%d='1'", i);
    AUTO_FREE char *attributes = buffer_close(&buffer);
    write_file("rules", attributes);
    assert_error(report_create(&OPTIONS, &report), "more than 20000 equals signs");
    remove("rules");
    assert_error(report_create(&OPTIONS, &report), "No such file");
}

TEST(unused_rules_are_named)
{
    write_file("rules", "out-of-bounds\n\nleak\n* file=scale.cu\n");
    AUTO_FREE char *text = run_one(OPTIONS, &OVERRUN);
    assert_contains(text, "SUPPRESSION SUMMARY: 1 finding suppressed, 1 rule unused\n=========     unused: rules:3\n"
                          "========= ERROR SUMMARY: 0 errors");
    assert_lacks(text, "Invalid");
}

TEST(misspelt_records_are_unused_and_those_of_other_tools_are_not)
{
    write_file("rules", XML("<record><kind>precise</kind></record><record><kind>Prec.*</kind></record>"
                            "<Record><kind>Precise</kind></Record><record><kind>Hazard</kind></record>"));
    AUTO_FREE char *text = run_one(OPTIONS, &OVERRUN);
    assert_contains(text, "0 findings suppressed, 3 rules unused");
}

TEST(generated_rules_may_be_appended_to_an_open_line)
{
    free(run_one((struct report_options){.gen_suppressions = "rules"}, &OVERRUN));
    AUTO_FREE char *generated = read_file("rules");
    AUTO_FREE char *joined = xasprintf("leak kernel=a%s", generated);
    check(&(struct example){joined, &OVERRUN, true}, 1);
}

static char *run_all(struct report_options options)
{
    struct run run;
    run_start(&run, options);
    add_every_kind(run.report);
    report_add(run.report, &HOSTILE);
    return run_finish(&run);
}

TEST(what_was_written_suppresses_the_next_run)
{
    const struct report_options writers[] = {{.gen_suppressions = "rules"}, {.xml = "rules"}};
    for (size_t i = 0; i < COUNT_OF(writers); i++) {
        free(run_all(writers[i]));
        AUTO_FREE char *text = run_all(OPTIONS);
        assert_contains(text, "24 findings suppressed, 0 rules unused\n========= ERROR SUMMARY: 0 errors");
        AUTO_FREE char *other = run_one(OPTIONS, &NO_LINES);
        assert_contains(other, "ERROR SUMMARY: 1 error\n");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_line_rules),
        cmocka_unit_test(a_kernel_belongs_to_the_library_that_launched_it),
        cmocka_unit_test(template_arguments_may_be_left_off),
        cmocka_unit_test(xml_rules),
        cmocka_unit_test(bad_rules_name_their_place_and_cause),
        cmocka_unit_test(unused_rules_are_named),
        cmocka_unit_test(misspelt_records_are_unused_and_those_of_other_tools_are_not),
        cmocka_unit_test(generated_rules_may_be_appended_to_an_open_line),
        cmocka_unit_test(what_was_written_suppresses_the_next_run),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
