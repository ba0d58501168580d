/* Writes every format into the current folder, and the text to stdout, for test_consumers.py. */
#include "harness.h"

int main(void)
{
    write_file("rules", "trap\nleak file=other.cu\n");
    struct run run;
    run_start(&run, (struct report_options){
                        .text.banner = "CUDA-MEMCHECK",
                        .command = (const char *[]){"./sim", "--steps", "3", NULL},
                        .suppressions = (const char *[]){"rules", NULL},
                        .leak_check = true,
                        .json = "run.json",
                        .sarif = "run.sarif",
                        .junit = "junit.xml",
                        .xml = "run.xml",
                    });
    report_note(run.report, REPORT_NOTE, "Tensors are not seen");
    add_every_kind(run.report);
    report_add(run.report, &HOSTILE);
    report_add(run.report, &NO_LINES);
    report_add_repeats(run.report, 0, 1, 4);
    report_add_unchecked(run.report, &(struct report_unchecked){HOSTILE.kernel, "app", "unknown instruction", 1, 1});
    run.ending.exit_status = 1;
    AUTO_FREE char *text = run_finish(&run);
    return fputs(text, stdout) == EOF;
}
