#include <string.h>

#include "harness.h"
#include "report/identity.h"
#include "report/stacks.h"

TEST(repeats_are_one_report_with_a_total)
{
    struct finding again = OVERRUN;
    again.process++;
    again.launch = 9;
    again.access.address += 1 << 20;
    again.host = API_ERROR.host;
    struct run run;
    run_start(&run, (struct report_options){0});
    size_t group = report_add(run.report, &OVERRUN);
    assert_int_equal(report_add(run.report, &again), group);
    AUTO_FREE char *text = run_finish(&run);
    assert_contains(text, "out of bounds write at scale.cu:12: 48 times, last in launch 9\n");
    assert_int_equal(run.verdict.errors, 1);
}

TEST(another_instruction_kind_or_caller_is_another_report)
{
    struct finding_frame frames[] = {NO_LINES.device.frames[0], NO_LINES.device.frames[1]};
    struct finding finding = NO_LINES;
    finding.device.frames = frames;
    struct run run;
    run_start(&run, (struct report_options){0});
    assert_int_equal(report_add(run.report, &finding), 0);
    frames[0].offset += 16;
    assert_int_equal(report_add(run.report, &finding), 1);
    frames[1].offset += 16;
    assert_int_equal(report_add(run.report, &finding), 2);
    finding.kind = FINDING_MISALIGNED;
    assert_int_equal(report_add(run.report, &finding), 3);
    free(run_finish(&run));
}

TEST(cross_allocation_follows_its_option)
{
    AUTO_FREE char *error = run_one((struct report_options){.cross_allocation = REPORT_CROSS_ERROR}, &CROSS_ALLOCATION);
    assert_contains(error, "========= Invalid __global__ write");
    assert_contains(error, "ERROR SUMMARY: 1 error\n");
    AUTO_FREE char *off = run_one((struct report_options){.cross_allocation = REPORT_CROSS_OFF}, &CROSS_ALLOCATION);
    assert_lacks(off, "cross-allocation");
    assert_contains(off, "ERROR SUMMARY: 0 errors");
}

TEST(leaks_come_last_and_largest_first)
{
    struct finding large = LEAK;
    large.block.size = 9000;
    large.block.allocated = API_ERROR.host;
    struct run run;
    run_start(&run, (struct report_options){.leak_check = true, .text.print_limit = 1});
    report_add(run.report, &LEAK);
    report_add(run.report, &large);
    report_add(run.report, &LEAK);
    AUTO_FREE char *text = run_finish(&run);
    assert_contains(text, "Leaked 9,000 bytes");
    assert_contains(text, "LEAK SUMMARY: 17000 bytes leaked in 3 allocations\n========= ERROR SUMMARY: 2 errors");
}

TEST(only_a_library_s_own_allocation_is_its_cache)
{
    const struct finding_frame runtime = {.function = "cudaMalloc", .module = "/lib/libcudart.so.13"};
    const struct finding_frame user = {.function = "grow(int)", .file = "a.cu", .line = 1, .module = "app"};
    const struct finding_frame torch = {.module = "/env/libtorch_cuda.so"};
    const struct {
        struct finding_stack stack;
        bool cache;
    } cases[] = {
        {STACK(runtime, torch, user), true},
        {STACK(runtime, {.module = "app"}, {.function = "cufftPlan1d", .module = "app"}, user), true},
        {STACK(runtime, user, torch), false},
        {STACK(runtime, {.function = "cublasHelper(int)", .module = "app"}), false},
        {STACK({.function = "ncclMemAlloc", .module = "libnccl.so.2"}, user), false},
        {{0}, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(is_library_cache(&cases[i].stack), cases[i].cache);
}

TEST(a_user_s_frame_is_not_taken_for_the_runtime)
{
    const struct finding_stack stack =
        STACK({.module = "app"}, {.function = "cudaMalloc"}, {.function = "cudaSafeMalloc(int)"}, {.function = "main"});
    struct finding_stack part = user_part(&stack, NULL);
    assert_int_equal(part.count, 2);
    assert_string_equal(part.frames[0].function, "cudaSafeMalloc(int)");
    assert_false(frame_is_toolkit(&(struct finding_frame){.file = "/home/ann/cuda-sim/include/k.cuh"}));
}

TEST(a_kernel_s_host_function_is_hidden_without_its_name)
{
    static const struct {
        const char *stub, *above;
        bool hidden;
    } cases[] = {
        {"__device_stub__Z5scalePfi(float*, int)", "scale(float*, int)", true},
        {"__device_stub__ZN2ns5scaleEPf(float*)", "ns::scale(float*)", true},
        {"void __wrapper__device_stub_each<f()::{lambda()#1}>(int&)", "each<f()::<lambda()> >", true},
        {"__device_stub__Z5scalePfi(float*, int)", "scale_all(float*)", false},
        {"__device_stub__Z9scale_allPf(float*)", "scale(float*)", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct finding_stack stack = STACK({.function = "cudaLaunchKernel"}, {.function = cases[i].stub},
                                                 {.function = cases[i].above, .file = "a.cu"}, {.function = "main"});
        assert_int_equal(user_part(&stack, NULL).count, 2 - cases[i].hidden);
    }
}

static bool same_fingerprint(struct finding_frame one, struct finding_frame other)
{
    struct finding finding = OVERRUN;
    finding.device.frames = &one;
    AUTO_FREE char *first = fingerprint(&finding);
    finding.device.frames = &other;
    finding.access.address = finding.block.start = finding.launch = finding.thread[0] = 1;
    AUTO_FREE char *second = fingerprint(&finding);
    return strcmp(first, second) == 0;
}

TEST(a_fingerprint_survives_a_rebuild_but_not_an_edit)
{
    const struct finding_frame before = {"_INTERNAL_1a2b3c4d_4_a_cu::f()", .file = "/x/a.cu", .line = 5,
                                         .source = "a[i]=0;"};
    struct finding_frame after = {"_INTERNAL_99aa77bb_4_a_cu::f()", .file = "/y/a.cu", .line = 50, .offset = 64,
                                  .source = "a[i] = 0;"};
    assert_true(same_fingerprint(before, after));
    after.source = "b[i] = 0;";
    assert_false(same_fingerprint(before, after));
    after = before;
    after.function = "g()";
    assert_false(same_fingerprint(before, after));
}

TEST(leaks_through_one_wrapper_have_their_own_fingerprints)
{
    struct finding_frame frames[] = {{"allocate()", .file = "a.cu", .line = 5}, {"f()", .file = "a.cu", .line = 9}};
    struct finding leak = {.kind = FINDING_LEAK, .block.allocated = {frames, 2}};
    AUTO_FREE char *first = fingerprint(&leak);
    frames[1].function = "g()";
    AUTO_FREE char *second = fingerprint(&leak);
    assert_string_not_equal(first, second);
}

TEST(a_baseline_covers_known_findings_but_not_their_copies)
{
    free(run_one((struct report_options){.json = "old.json"}, &OVERRUN));
    struct finding_frame frame = OVERRUN.device.frames[0];
    struct finding moved = OVERRUN;
    moved.device.frames = &frame;

    struct run run;
    run_start(&run, (struct report_options){.baseline = "old.json", .json = "old.json"});
    frame.line += 10;
    report_add(run.report, &moved);
    frame.offset += 16; /* the same line, unrolled */
    report_add(run.report, &moved);
    frame.line += 10;
    report_add(run.report, &moved);
    report_add(run.report, &API_ERROR);
    AUTO_FREE char *text = run_finish(&run);
    assert_lacks(text, "scale.cu:22");
    assert_contains(text, "scale.cu:32");
    assert_contains(text, "BASELINE SUMMARY: 2 findings already known\n========= ERROR SUMMARY: 2 errors");

    AUTO_FREE char *next = run_one((struct report_options){.baseline = "old.json"}, &OVERRUN);
    assert_contains(next, "ERROR SUMMARY: 0 errors");
}

/* Adds a leak through one wrapper, from a call at this line and offset. */
static void add_leak_from(struct report *report, uint32_t line, uint64_t offset, uint64_t size)
{
    const char *file = line ? "/src/app.c" : NULL;
    struct finding leak = {.kind = FINDING_LEAK, .block = {.kind = GMC_BLOCK_DEVICE, .size = size}};
    leak.block.allocated = (struct finding_stack)STACK(
        {.function = "allocate", .file = file, .line = line != 0, .module = "app", .offset = 16},
        {.function = "main", .file = file, .line = line, .module = "app", .offset = offset});
    report_add(report, &leak);
}

TEST(a_new_caller_is_the_one_that_is_reported_with_or_without_lines)
{
    for (uint32_t lines = 0; lines <= 1; lines++) {
        struct run run;
        run_start(&run, (struct report_options){.json = "old.json"});
        add_leak_from(run.report, 10 * lines, 100, 8);
        free(run_finish(&run));

        run_start(&run, (struct report_options){.baseline = "old.json", .json = "new.json"});
        add_leak_from(run.report, 20 * lines, 200, 500);
        add_leak_from(run.report, 10 * lines, 100, 8);
        AUTO_FREE char *live = run_finish(&run);
        assert_contains(live, "Leaked 500 bytes");
        assert_contains(live, "1 finding already known\n========= ERROR SUMMARY: 1 error");

        run_start(&run, (struct report_options){.baseline = "old.json"});
        assert_ok(report_replay(run.report, "new.json", &run.ending));
        AUTO_FREE char *replayed = run_finish(&run);
        assert_string_equal(replayed, live);
    }
}

TEST(the_c_library_is_not_blamed_for_having_lines)
{
    const struct finding leak = {.kind = FINDING_LEAK,
                                 .block.allocated = STACK({.module = "stripped", .offset = 16},
                                                          {.function = "__libc_start_call_main",
                                                           .file = "libc_start_call_main.h",
                                                           .line = 58,
                                                           .module = "/lib/libc.so.6"},
                                                          {.module = "stripped", .offset = 32})};
    assert_int_equal(blamed_frame(&leak)->offset, 16);
}

TEST(a_known_fault_keeps_its_cover_when_a_copy_comes_first)
{
    free(run_one((struct report_options){.json = "old.json"}, &OVERRUN));
    struct finding_frame frame = OVERRUN.device.frames[0];
    struct finding copy = OVERRUN;
    copy.device.frames = &frame;
    frame.line += 10;

    struct run run;
    run_start(&run, (struct report_options){.baseline = "old.json"});
    report_add(run.report, &copy);
    report_add(run.report, &OVERRUN);
    AUTO_FREE char *text = run_finish(&run);
    assert_contains(text, "scale.cu:22");
    assert_lacks(text, "scale.cu:12");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(repeats_are_one_report_with_a_total),
        cmocka_unit_test(another_instruction_kind_or_caller_is_another_report),
        cmocka_unit_test(cross_allocation_follows_its_option),
        cmocka_unit_test(leaks_come_last_and_largest_first),
        cmocka_unit_test(only_a_library_s_own_allocation_is_its_cache),
        cmocka_unit_test(a_user_s_frame_is_not_taken_for_the_runtime),
        cmocka_unit_test(a_kernel_s_host_function_is_hidden_without_its_name),
        cmocka_unit_test(a_fingerprint_survives_a_rebuild_but_not_an_edit),
        cmocka_unit_test(leaks_through_one_wrapper_have_their_own_fingerprints),
        cmocka_unit_test(a_baseline_covers_known_findings_but_not_their_copies),
        cmocka_unit_test(a_new_caller_is_the_one_that_is_reported_with_or_without_lines),
        cmocka_unit_test(the_c_library_is_not_blamed_for_having_lines),
        cmocka_unit_test(a_known_fault_keeps_its_cover_when_a_copy_comes_first),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
