#include <glob.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "harness.h"
#include "report/files.h"
#include "report/formats.h"

/* Written by release 0.1.0. Never regenerate it: every release must read it. */
#define VERSION_1 TEST_FOLDER "/saved_run_v1.json"

static char *replay(const char *path, struct report_options options)
{
    struct run run;
    run_start(&run, options);
    assert_ok(report_replay(run.report, path, &run.ending));
    return run_finish(&run);
}

TEST(a_saved_run_prints_and_saves_the_same)
{
    struct run run;
    run_start(&run,
              (struct report_options){.save = "first", .leak_check = true, .command = (const char *[]){"a", NULL}});
    report_note(run.report, REPORT_NOTE, "a note");
    report_add_unchecked(run.report, &(struct report_unchecked){"k()", "app", "no reason", 1, 2});
    add_every_kind(run.report);
    report_add(run.report, &HOSTILE);
    report_add_repeats(run.report, 0, UINT64_C(1) << 60, 7);
    run.ending.signal = 11;
    AUTO_FREE char *live = run_finish(&run);
    AUTO_FREE char *replayed = replay("first", (struct report_options){.save = "second"});
    assert_string_equal(replayed, live);
    AUTO_FREE char *first = read_file("first");
    AUTO_FREE char *second = read_file("second");
    assert_string_equal(first, second);
}

TEST(version_1_still_opens_and_its_fingerprints_still_match)
{
    AUTO_FREE char *text = replay(VERSION_1, (struct report_options){0});
    assert_contains(text, "and is 1 bytes after the nearest allocation at 0x7f0000000000 of size 4,000 bytes");
    assert_contains(text, "LEAK SUMMARY: 8000 bytes leaked in 2 allocations");
    assert_contains(text, "ERROR SUMMARY: 22 errors");

    struct run run;
    run_start(&run, (struct report_options){.baseline = VERSION_1});
    add_every_kind(run.report);
    AUTO_FREE char *again = run_finish(&run);
    assert_contains(again, "BASELINE SUMMARY: 23 findings already known\n========= ERROR SUMMARY: 0 errors");
}

TEST(a_saved_run_does_not_pass_for_a_check_of_leaks_that_it_did_not_make)
{
    free(run_one((struct report_options){.json = "run"}, &OVERRUN));
    struct run run;
    run_start(&run, (struct report_options){.leak_check = true});
    assert_error(report_replay(run.report, "run", &run.ending), "did not look for leaks");
    free(run_finish(&run));
}

TEST(a_run_that_a_signal_ended_is_not_complete)
{
    struct run run;
    run_start(&run, (struct report_options){.json = "run", .sarif = "sarif"});
    run.ending.signal = SIGTERM;
    free(run_finish(&run));
    AUTO_FREE char *json = read_file("run");
    AUTO_FREE char *sarif = read_file("sarif");
    assert_contains(json, "\"complete\": false");
    assert_contains(sarif, "\"executionSuccessful\": false");
}

static struct error *parse(const char *text)
{
    struct results results = {0};
    struct error *err = parse_saved_run(text, &results);
    results_deinit(&results);
    return err;
}

#define SAVED(finding)                                                                                                \
    "{\"format\":\"gmemcheck\",\"version\":1,\"later\":0,\"run\":{\"exit_status\":0,\"processes\":1,\"launches\":1}," \
    "\"command\":[],\"unchecked\":[],\"notes\":[],\"unused_suppressions\":[],\"findings\":[{\"status\":\"error\","    \
    "\"fingerprint\":\"1\",\"counts\":{\"total\":1}" finding "}]}"

TEST(a_bad_saved_run_names_its_fault)
{
    static const char *const cases[][2] = {
        {"", "not from gmemcheck"},
        {"<?xml?>", "not from gmemcheck"},
        {"{}", "not from gmemcheck"},
        {"{\"format\":\"gmemcheck\"", "bad JSON at byte"},
        {SAVED(",\"kind\":\"trap\"") "{}", "bad JSON at byte"},
        {"{\"format\":\"gmemcheck\",\"version\":2}", "format version 2, and this release reads up to 1"},
        {"{\"format\":\"gmemcheck\",\"version\":1,\"run\":{\"exit_status\":256,\"processes\":1,\"launches\":1}}",
         "exit status or signal is out of range"},
        {SAVED(""), "findings: item 1: kind: expected string, found null"},
        {SAVED(",\"kind\":\"oops\""), "kind: unknown value \"oops\""},
        {SAVED(",\"kind\":\"trap\",\"launch\":-1"), "launch: -1 is out of range"},
        {SAVED(",\"kind\":\"trap\",\"thread\":[1]"), "thread: expected three numbers"},
        {SAVED(",\"kind\":\"trap\",\"host_stack\":[{\"offset\":\"12\"}]"),
         "host_stack: item 1: offset: expected a hex"},
    };
    assert_ok(parse(SAVED(",\"kind\":\"trap\"")));
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_error(parse(cases[i][0]), cases[i][1]);
}

TEST(input_past_a_limit_is_refused)
{
    AUTO_FREE char *text = xcalloc(SAVED_RUN_MAX_WEIGHT, 1);
    memset(stpcpy(text, "{\"a\":"), '[', 100);
    assert_error(parse(text), "nesting too deep");
    memset(text, '{', SAVED_RUN_MAX_WEIGHT - 1);
    assert_error(parse(text), "too many values");
    write_file("large", text);
    char *unread = NULL;
    assert_error(read_text_file("large", 1 << 20, &unread), "larger than the limit of 1 MiB");
    assert_error(read_text_file("/dev/zero", 1 << 20, &unread), "not UTF-8 text");
}

TEST(outputs_are_checked_before_the_run)
{
    write_file("rules", "");
    const struct {
        struct report_options options;
        const char *message;
    } cases[] = {
        {{.json = "missing/out.json"}, "cannot write missing/out.json: No such file"},
        {{.sarif = "."}, "Is a directory"},
        {{.junit = ""}, "names no file"},
        {{.json = "out", .sarif = "./out"}, "two formats would go to the same file"},
        {{.gen_suppressions = "rules", .suppressions = (const char *[]){"./rules", NULL}}, "replace the suppressions"},
    };
    struct report *report = NULL;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_error(report_create(&cases[i].options, &report), cases[i].message);
    assert_int_equal(access("out", F_OK), -1);
}

TEST(a_failed_write_leaves_the_old_file)
{
    write_file("kept", "old");
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, limit.rlim_max});
    struct error *err = write_whole_file("kept", "longer than the limit");
    setrlimit(RLIMIT_FSIZE, &limit);
    assert_error(err, "File too large");
    AUTO_FREE char *text = read_file("kept");
    assert_string_equal(text, "old");
    glob_t leftovers;
    assert_int_equal(glob(".gmemcheck-*", 0, NULL, &leftovers), GLOB_NOMATCH);
}

TEST(a_write_keeps_links_modes_and_devices)
{
    write_file("target", "old");
    assert_int_equal(chmod("target", 0640) | symlink("target", "link"), 0);
    write_file("link", "new");
    AUTO_FREE char *text = read_file("target");
    assert_string_equal(text, "new");
    struct stat status;
    assert_int_equal(stat("target", &status), 0);
    assert_int_equal(status.st_mode & 0777, 0640);
    assert_int_equal(mkdir("folder", 0700) | symlink("../not-yet", "folder/link"), 0);
    write_file("folder/link", "text");
    assert_int_equal(access("not-yet", F_OK) | unlink("folder/link") | rmdir("folder"), 0);
    assert_error(write_whole_file("/dev/full", "text"), "No space left");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_saved_run_prints_and_saves_the_same),
        cmocka_unit_test(version_1_still_opens_and_its_fingerprints_still_match),
        cmocka_unit_test(a_saved_run_does_not_pass_for_a_check_of_leaks_that_it_did_not_make),
        cmocka_unit_test(a_run_that_a_signal_ended_is_not_complete),
        cmocka_unit_test(a_bad_saved_run_names_its_fault),
        cmocka_unit_test(input_past_a_limit_is_refused),
        cmocka_unit_test(outputs_are_checked_before_the_run),
        cmocka_unit_test(a_failed_write_leaves_the_old_file),
        cmocka_unit_test(a_write_keeps_links_modes_and_devices),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
