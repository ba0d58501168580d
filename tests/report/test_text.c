#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "harness.h"
#include "report/source.h"

#define TEXT(...) ((struct report_options){.text = {__VA_ARGS__}})

TEST(every_kind_reads_as_expected)
{
    struct run run;
    run_start(&run, (struct report_options){.leak_check = true});
    add_every_kind(run.report);
    report_add_repeats(run.report, 0, 2376, 102);
    run.ending = (struct report_ending){.exit_status = 3, .processes = 2, .launches = 48211, .filtered_launches = 1};
    AUTO_FREE char *text = run_finish(&run);
    assert_expected("every_kind.expected", text);
    assert_int_equal(run.verdict.errors, 22);
    assert_int_equal(run.verdict.warnings, 1);
    assert_false(run.verdict.incomplete);
}

TEST(foreign_text_stays_text)
{
    AUTO_FREE char *text = run_one(TEXT(0), &HOSTILE);
    assert_expected("hostile.expected", text);
    assert_lacks(text, "ERROR SUMMARY: 0 errors");
}

TEST(a_clean_run_is_three_lines_or_none)
{
    struct run run;
    run_start(&run, TEXT(.banner = "CUDA-MEMCHECK"));
    AUTO_FREE char *text = run_finish(&run);
    assert_string_equal(text, "========= CUDA-MEMCHECK\n"
                              "========= COVERAGE SUMMARY: 3 launches checked\n"
                              "========= ERROR SUMMARY: 0 errors\n");
    run_start(&run, TEXT(.quiet = true));
    report_note(run.report, REPORT_WARNING, "unseen");
    AUTO_FREE char *quiet = run_finish(&run);
    assert_string_equal(quiet, "");
}

TEST(an_unchecked_kernel_is_no_pass)
{
    for (int allowed = 0; allowed < 2; allowed++) {
        struct run run;
        run_start(&run, (struct report_options){.allow_unchecked = allowed});
        struct report_unchecked unchecked = {"k()", "/lib/libk.so", "unknown instruction", 2, 1};
        report_add_unchecked(run.report, &unchecked);
        report_add_unchecked(run.report, &unchecked);
        run.ending.unchecked_launches = 2;
        AUTO_FREE char *text = run_finish(&run);
        assert_contains(text,
                        "GMEMCHECK\n========= UNCHECKED: 2 accesses in kernel k() of libk.so: unknown instruction\n"
                        "========= COVERAGE SUMMARY: 1 launch checked, 2 launches with unchecked accesses\n");
        assert_int_equal(run.verdict.incomplete, !allowed);
        assert_int_equal(strstr(text, "ERROR SUMMARY: 0 errors") != NULL, allowed);
    }
}

TEST(a_failure_is_told_once_even_when_quiet)
{
    struct run run;
    run_start(&run, TEXT(.quiet = true));
    report_note(run.report, REPORT_FAILURE, "the log is %s", "full");
    report_note(run.report, REPORT_FAILURE, "the log is full");
    run.ending.signal = 9;
    AUTO_FREE char *text = run_finish(&run);
    assert_string_equal(text, "========= Internal Sanitizer Error: the log is full\n"
                              "========= NOTE: Target application returned an error: signal 9 (Killed) ended it\n"
                              "========= ERROR SUMMARY: 0 found, but the run was not fully checked\n");
    assert_true(run.verdict.incomplete);
}

TEST(the_print_limit_hides_but_counts)
{
    struct run run;
    run_start(&run, TEXT(.print_limit = 1));
    report_add(run.report, &CROSS_ALLOCATION);
    add_every_kind(run.report);
    AUTO_FREE char *text = run_finish(&run);
    assert_contains(text, "scale.cu:12");
    assert_lacks(text, "scale.cu:14");
    assert_contains(text, "ERROR SUMMARY: 22 errors\n========= ERROR SUMMARY: 21 errors were not printed.");
}

TEST(the_line_table_hint_comes_once)
{
    struct finding second = NO_LINES;
    second.access.direction = GMC_ACCESS_READ;
    struct run run;
    run_start(&run, TEXT(0));
    report_add(run.report, &NO_LINES);
    report_add(run.report, &second);
    AUTO_FREE char *text = run_finish(&run);
    assert_expected("no_lines.expected", text);
    AUTO_FREE char *fortran = run_one(TEXT(.fortran = true), &NO_LINES);
    assert_contains(fortran, "-gpu=lineinfo (nvfortran)");
    assert_contains(fortran, "by thread (233,1,1) in block (4,1,1)");
}

TEST(an_exception_says_whose_stack_it_shows)
{
    struct finding finding = {.kind = FINDING_EXCEPTION, .api.call = "cuCtxSynchronize", .host = OVERRUN.host};
    AUTO_FREE char *unknown = run_one(TEXT(0), &finding);
    assert_contains(unknown, "entry point at error\n");
    finding.kernel = OVERRUN.kernel;
    AUTO_FREE char *known = run_one(TEXT(0), &finding);
    assert_contains(known, "entry point at kernel launch time\n");
}

TEST(a_far_allocation_is_not_blamed)
{
    struct finding finding = OVERRUN;
    finding.access.address = 0x123456789a00;
    AUTO_FREE char *wild = run_one(TEXT(0), &finding);
    assert_contains(wild, "is out of bounds\n=========     and is not near any allocation\n");
    assert_contains(wild, "the pointer was never set");
    assert_lacks(wild, "was made at");
    finding.origin = finding.block;
    AUTO_FREE char *traced = run_one(TEXT(0), &finding);
    assert_contains(traced, "bytes before the nearest allocation");
}

TEST(an_unsigned_index_below_zero_is_named)
{
    struct finding finding = {.kind = FINDING_OUT_OF_BOUNDS,
                              .access = {.address = 0x7f0000000000 + 4 * (uint64_t)UINT32_MAX, .size = 4},
                              .origin = {.kind = GMC_BLOCK_DEVICE, .start = 0x7f0000000000, .size = 4000}};
    AUTO_FREE char *wrapped = run_one(TEXT(0), &finding);
    assert_contains(wrapped, "an unsigned 32-bit index went below zero");
    finding.access.address -= 1 << 30;
    AUTO_FREE char *other = run_one(TEXT(0), &finding);
    assert_lacks(other, "Likely cause");
}

TEST(a_pointer_passed_to_a_kernel_has_no_direction)
{
    struct finding finding = {.kind = FINDING_USE_BEFORE_ALLOC, .api.call = "cuLaunchKernel"};
    AUTO_FREE char *text = run_one(TEXT(0), &finding);
    assert_contains(text, "========= Invalid __global__ access\n");
}

TEST(a_framework_s_frames_give_way_to_the_script)
{
#define PACKAGED(name, library, ...) {.function = (name), .module = "/env/site-packages/" library, __VA_ARGS__}
    AUTO_FREE char *long_name = xasprintf("%0200d", 0);
    struct finding finding = {
        .kind = FINDING_API_ERROR,
        .host = STACK(PACKAGED("__pyx_f_launch", "a.so", .file = "a.cpp", .line = 9000), PACKAGED(long_name, "a.so"),
                      PACKAGED("b", "b.so"), PACKAGED("c", "a.so"), PACKAGED("d", "c.so"),
                      {.function = "main", .file = "train.py", .line = 3, .source = "step()"},
                      {.function = "<module>", .file = "train.py", .line = 8}),
    };
    AUTO_FREE char *text = run_one(TEXT(0), &finding);
    assert_contains(text, "3 | step()\n");
    assert_contains(text, "000... in a.so\n=========         ... 2 more frames like it\n");
    assert_contains(text, "<module> in train.py:8\n");
    AUTO_FREE char *full = run_one(TEXT(.full_backtrace = true), &finding);
    assert_contains(full, long_name);
}

TEST(options_shape_the_stacks)
{
    static const struct {
        struct report_text_options options;
        const char *present, *absent;
    } cases[] = {
        {{0}, "Host Frame: main in scale.cu:55 [0x8f37] in sim\n", "cudaLaunchKernel"},
        {{.full_backtrace = true}, "Host Frame: _start", "/home"},
        {{.full_backtrace = true, .host_frames = 2}, "cudaLaunchKernel [", "main"},
        {{.full_paths = true}, "in /home/ann/sim/scale.cu:12", "in sim\n"},
        {{.backtrace = REPORT_BACKTRACE_DEVICE}, "scale.cu:12", "Host Frame"},
        {{.demangle = REPORT_DEMANGLE_NO}, "at _Z5scalePfi+0xc0", "float*"},
        {{.demangle = REPORT_DEMANGLE_SIMPLE}, "at scale+0xc0", "float*"},
        {{.prefix = ">"}, "\n>     at scale", "====="},
        {{.level = REPORT_LEVEL_FATAL}, "ERROR SUMMARY: 1 error\n", "Invalid"},
        {{.colour = REPORT_COLOUR_ALWAYS}, "========= \033[1;31mInvalid", "\033[0m========="},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *text = run_one((struct report_options){.text = cases[i].options}, &OVERRUN);
        assert_contains(text, cases[i].present);
        assert_lacks(text, cases[i].absent);
    }
}

static struct error *run_on(FILE *stream, struct report_verdict *verdict)
{
    struct report *report = NULL;
    assert_ok(report_create(&TEXT(.stream = stream), &report));
    report_add(report, &OVERRUN);
    struct error *err = report_finish(report, &(struct report_ending){0}, verdict);
    report_destroy(report);
    fclose(stream);
    return err;
}

static bool terminal_gets_colour(void)
{
    AUTO_FREE char *text = run_one(TEXT(.terminal = true), &OVERRUN);
    return strchr(text, '\033');
}

TEST(a_terminal_gets_colour_unless_asked_not_to)
{
    setenv("TERM", "xterm", 1);
    unsetenv("NO_COLOR");
    assert_true(terminal_gets_colour());
    setenv("NO_COLOR", "1", 1);
    assert_false(terminal_gets_colour());
}

TEST(a_full_disk_is_an_error)
{
    struct report_verdict verdict;
    assert_error(run_on(fopen("/dev/full", "w"), &verdict), "cannot write the report: No space left");
    assert_int_equal(verdict.errors, 1);
}

static void assert_source(const char *path, uint32_t line, const char *expected)
{
    struct source_file last = {0};
    free(source_line(&last, path, 1));
    AUTO_FREE char *text = source_line(&last, path, line);
    source_file_deinit(&last);
    assert_string_equal(text ? text : "(none)", expected);
}

TEST(source_is_quoted_from_any_text_file)
{
    AUTO_FREE char *text = xasprintf("\xef\xbb\xbf"
                                     "first\r\n\r\n\t a\tb \r\n%0159d\xc3\xa9 more\nlast",
                                     0);
    AUTO_FREE char *cut = xasprintf("%0159d ...", 0);
    write_file("a.cu", text);
    const char *expected[] = {"(none)", "first", "(none)", "a b", cut, "last", "(none)"};
    for (uint32_t line = 0; line < COUNT_OF(expected); line++)
        assert_source("a.cu", line, expected[line]);
    assert_int_equal(mkfifo("pipe.cu", 0600), 0);
    assert_source("pipe.cu", 1, "(none)");
    assert_source("missing.cu", 1, "(none)");

    struct finding finding = {.kind = FINDING_TRAP, .device = STACK({.function = "k", .file = "a.cu", .line = 3})};
    AUTO_FREE char *report = run_one(TEXT(0), &finding);
    assert_contains(report, "=========         3 | a b\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_reads_as_expected),
        cmocka_unit_test(foreign_text_stays_text),
        cmocka_unit_test(a_clean_run_is_three_lines_or_none),
        cmocka_unit_test(an_unchecked_kernel_is_no_pass),
        cmocka_unit_test(a_failure_is_told_once_even_when_quiet),
        cmocka_unit_test(the_print_limit_hides_but_counts),
        cmocka_unit_test(the_line_table_hint_comes_once),
        cmocka_unit_test(an_exception_says_whose_stack_it_shows),
        cmocka_unit_test(a_far_allocation_is_not_blamed),
        cmocka_unit_test(a_pointer_passed_to_a_kernel_has_no_direction),
        cmocka_unit_test(a_framework_s_frames_give_way_to_the_script),
        cmocka_unit_test(options_shape_the_stacks),
        cmocka_unit_test(a_terminal_gets_colour_unless_asked_not_to),
        cmocka_unit_test(a_full_disk_is_an_error),
        cmocka_unit_test(source_is_quoted_from_any_text_file),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
