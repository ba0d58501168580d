#include "cli/help.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "cli/option_table.h"

enum { WIDTH = 100, DESCRIPTION_COLUMN = 32, MEANING_COLUMN = 11 };

const char *const help_usages[] = {
    "gmemcheck [OPTION]... PROGRAM [ARGUMENT]...",
    "gmemcheck --inspect FILE [--arch sm_NN]",
    "gmemcheck --read FILE [OPTION]...",
    "gmemcheck --self-test",
    NULL,
};

const char help_summary[] =
    "Runs an unmodified CUDA program, checks every load and store of its kernels, and says which "
    "thread touched which bytes of which allocation on which source line.";

const char help_syntax[] =
    "Options end at the first other word, or at --. A value follows a space or an equals sign. A "
    "flag may be shortened while it fits no other. true and false stand for yes and no.";

const struct help_row help_statuses[] = {
    {"1", "Errors were found. --error-exitcode changes this."},
    {"125", "gmemcheck failed or was used wrongly, a kernel ran unchecked, or no process used CUDA."},
    {"126", "The program cannot be run."},
    {"127", "The program was not found."},
    {"other", "The program's own status, or 128 plus the signal that ended it."},
    {0},
};

const struct help_row help_processes[] = {
    {"Descendants",
     "Every process that inherits the program's environment is checked, under one summary and one status. "
     "gmemcheck waits for those that used CUDA. Others that outlive the program have 2 seconds to start "
     "using it (5 if no process has yet), and are then left running, unchecked, with a note. But a program that "
     "has loaded CUDA code has 30 seconds, and fails the run if it has neither used CUDA nor ended by then."},
    {"Environment", "gmemcheck adds to LD_PRELOAD and ASAN_OPTIONS, and sets GMEMCHECK_SOCKET and, if it is unset, "
                    "NVTX_INJECTION64_PATH. A descendant that uses a GPU without LD_PRELOAD or GMEMCHECK_SOCKET, or "
                    "in a sandbox with its own network, fails the run; gmemcheck looks for those up to five times a "
                    "second, and can miss a brief one."},
    {"Other hosts",
     "Ranks that Open MPI, MPICH, MVAPICH or Slurm start on other hosts cannot be followed, and fail the "
     "run. Put gmemcheck inside the launcher: mpirun gmemcheck PROGRAM."},
    {"Refused", "Statically linked, setuid, setgid and 32-bit programs cannot load the library. For a static wrapper "
                "that only starts other programs, use gmemcheck env WRAPPER."},
    {"Signals",
     "The program shares gmemcheck's terminal and process group. Signals sent to gmemcheck alone are passed on, and "
     "SIGKILL ends both. However the program ends, the faults recorded until then are reported. Once a signal has "
     "ended the job, gmemcheck gives up on an output that nobody reads for 2 seconds, and still writes the others."},
    {"Nesting", "A gmemcheck that the program starts is a run of its own. Its findings reach the outer one only as an "
                "exit status."},
    {"Self-test",
     "When a process starts CUDA, it waits while gmemcheck runs --self-test on each visible GPU model that this build "
     "has not passed with this driver. A pass prints nothing, and is remembered in $XDG_CACHE_HOME/gmemcheck, "
     "~/.cache/gmemcheck or else $TMPDIR/gmemcheck-UID, if only the user can write there. A failure kills the program "
     "and ends the run with status 125. If the GPU is busy or full, or the driver is older than the toolkit that built "
     "gmemcheck, the run goes on with a note."},
    {"Other names", "Run under a name that contains compute-sanitizer or cuda-memcheck, gmemcheck prints that tool's "
                    "banner. As cuda-memcheck, its print limit is 10,000."},
    {0},
};

/* Goes on from `column`, and ends the line. */
static void print_wrapped(const char *text, size_t column, size_t indent)
{
    while (*text) {
        size_t length = strcspn(text, " ");
        if (column > indent && column + 1 + length > WIDTH) {
            (void)putchar('\n');
            column = 0;
        }
        size_t gap = column > indent ? 1 : indent - column;
        printf("%*s%.*s", (int)gap, "", (int)length, text);
        column += gap + length;
        text += length + strspn(text + length, " ");
    }
    (void)putchar('\n');
}

static void print_entry(const char *term, const char *text, size_t indent)
{
    size_t column = strlen(term) + 2;
    bool fits = column + 2 <= indent;
    printf("  %s%s", term, fits ? "" : "\n");
    print_wrapped(text, fits ? column : 0, indent);
}

void help_print(void)
{
    for (const char *const *usage = help_usages; *usage; usage++)
        printf("%s %s\n", usage == help_usages ? "Usage:" : "      ", *usage);
    (void)putchar('\n');
    print_wrapped(help_summary, 0, 0);
    print_wrapped(help_syntax, 0, 0);
    OPTION_EACH (spec) {
        if (spec->kind == OPTION_GROUP) {
            printf("\n%s:\n", spec->help);
            continue;
        }
        AUTO_FREE char *synopsis = option_synopsis(spec);
        AUTO_FREE char *description = option_description(spec);
        print_entry(synopsis, description, DESCRIPTION_COLUMN);
    }
    printf("\nExit status, first match first:\n");
    for (const struct help_row *row = help_statuses; row->term; row++)
        print_entry(row->term, row->text, MEANING_COLUMN);
}
