#include "harness.h"

#include <ftw.h>
#include <string.h>
#include <unistd.h>

#include "report/files.h"

static char scratch[] = P_tmpdir "/gmemcheck-report-XXXXXX";

void run_start(struct run *run, struct report_options options)
{
    *run = (struct run){.ending = {.processes = 1, .launches = 3}};
    options.text.stream = buffer_open(&run->output);
    assert_ok(report_create(&options, &run->report));
}

char *run_finish(struct run *run)
{
    assert_ok(report_finish(run->report, &run->ending, &run->verdict));
    report_destroy(run->report);
    return buffer_close(&run->output);
}

char *run_one(struct report_options options, const struct finding *finding)
{
    struct run run;
    run_start(&run, options);
    report_add(run.report, finding);
    return run_finish(&run);
}

int enter_scratch_folder(void **state)
{
    (void)state;
    return mkdtemp(scratch) ? chdir(scratch) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

int leave_scratch_folder(void **state)
{
    (void)state;
    return nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

void write_file(const char *path, const char *text)
{
    assert_ok(write_whole_file(path, text));
}

char *read_file(const char *path)
{
    char *text = NULL;
    assert_ok(read_text_file(path, 1 << 24, &text));
    return text;
}

void assert_ok(struct error *err)
{
    if (err)
        fail_msg("%s", err->message);
}

void assert_error(struct error *err, const char *part)
{
    assert_contains(err ? err->message : "(no error)", part);
    error_destroy(err);
}

void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" is not in:\n%s", part, text);
}

void assert_lacks(const char *text, const char *part)
{
    if (strstr(text, part))
        fail_msg("\"%s\" is in:\n%s", part, text);
}

void assert_expected(const char *name, const char *text)
{
    AUTO_FREE char *path = xasprintf("%s/%s", TEST_FOLDER, name);
    if (getenv("UPDATE_EXPECTED"))
        write_file(path, text);
    AUTO_FREE char *expected = read_file(path);
    assert_string_equal(text, expected);
}
