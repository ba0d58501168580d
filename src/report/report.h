/* The results of one run. Findings go in; they are grouped, suppressed, counted and handed to a writer for each format.
 * Not thread-safe. Every argument is only borrowed for the call, but for the options' strings and stream. */
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "report/finding.h"

/* The first value of each enum, and zero in each option, is the default. */
enum report_demangle { REPORT_DEMANGLE_FULL, REPORT_DEMANGLE_SIMPLE, REPORT_DEMANGLE_NO };
enum report_backtrace { REPORT_BACKTRACE_YES, REPORT_BACKTRACE_HOST, REPORT_BACKTRACE_DEVICE, REPORT_BACKTRACE_NO };
enum report_cross { REPORT_CROSS_WARN, REPORT_CROSS_ERROR, REPORT_CROSS_OFF };
enum report_colour { REPORT_COLOUR_AUTO, REPORT_COLOUR_ALWAYS, REPORT_COLOUR_NEVER };
enum report_level { REPORT_LEVEL_WARN, REPORT_LEVEL_INFO, REPORT_LEVEL_ERROR, REPORT_LEVEL_FATAL };

struct report_text_options {
    FILE *stream;                        /* stdout or the log; flushed after each report, and never closed */
    const char *banner;                  /* NULL for "GMEMCHECK" */
    const char *prefix;                  /* NULL for nine '=' */
    uint64_t print_limit;                /* 0 for all */
    uint64_t host_frames, device_frames; /* 0 for all */
    enum report_level level;
    enum report_colour colour; /* auto: on a terminal, unless NO_COLOR is set or TERM is dumb */
    enum report_demangle demangle;
    enum report_backtrace backtrace;
    bool terminal;       /* the stream leads to one */
    bool quiet;          /* errors only */
    bool full_paths;     /* --strip-paths no */
    bool full_backtrace; /* --backtrace-short no */
    bool fortran;        /* count threads and blocks from 1 */
};

struct report_options {
    struct report_text_options text;
    enum report_cross cross_allocation;
    bool leak_check;            /* print the leak summary. Leaks of libraries' own caches are counted apart */
    bool allow_unchecked;       /* unchecked kernels do not fail the run */
    const char *const *command; /* the program and its arguments, ended by NULL */

    /* Files to read. */
    const char *const *suppressions; /* ended by NULL */
    const char *baseline;            /* from --json or --save: its findings are counted apart and are not errors */

    /* Files to write at the end, each whole or not at all. A saved run is the same document as `json`. */
    const char *json, *sarif, *junit, *xml, *save;
    const char *gen_suppressions; /* a rule for each finding that was reported */
};

/* A kernel that ran with accesses that we could not check. */
struct report_unchecked {
    const char *kernel; /* demangled; NULL if not known */
    const char *module;
    const char *reason;
    uint64_t accesses; /* instructions; 0 for the whole kernel */
    uint64_t launches;
};

enum report_note {
    REPORT_INFO,    /* "INFO: ...", shown at --print-level info */
    REPORT_NOTE,    /* "NOTE: ..." */
    REPORT_WARNING, /* "WARNING: ..." */
    REPORT_FAILURE, /* "Internal Sanitizer Error: ...": gmemcheck failed, so the run cannot pass */
    REPORT_NO_CUDA, /* "Error: Target application terminated before first instrumented API call", then the text,
                       indented. The run cannot pass */
};

/* How the run ended. */
struct report_ending {
    uint32_t exit_status; /* the program's own, if no signal ended it */
    uint32_t signal;
    bool ignore_exit_status; /* --check-exit-code no */
    uint64_t processes;      /* that used CUDA */
    uint64_t launches;       /* all of them, the next two included */
    uint64_t filtered_launches, unchecked_launches;
    uint64_t out_of_scope; /* instructions in the modules that were loaded */
};

struct report_verdict {
    uint64_t errors, warnings; /* groups of findings, less the suppressed and those in the baseline */
    bool incomplete;           /* a failure was noted, or a kernel ran unchecked without leave */
};

struct report;

/* Reads the suppressions and the baseline, makes sure that every output can be written, and prints the banner. */
struct error *report_create(const struct report_options *options, struct report **ret);
void report_destroy(struct report *report);

/* Prints a finding, unless it is suppressed or repeats an earlier one (the same kind, instruction and device callers;
 * from the host, the same stack), even one from another process. Leaks are printed at the end. Returns its group. */
size_t report_add(struct report *report, const struct finding *finding);

/* Adds accesses that came after report_add: `more` is the growth of the fault's total since it was last told. */
void report_add_repeats(struct report *report, size_t group, uint64_t more, uint64_t last_launch);

/* Names a kernel the first time; later calls for the same kernel and reason add to its launches. */
void report_add_unchecked(struct report *report, const struct report_unchecked *unchecked);

/* Prints a line once, however often the same text is given. */
__attribute__((format(printf, 3, 4))) void report_note(struct report *report, enum report_note kind, const char *format,
                                                       ...);

/* Prints leaks, totals and summaries, and writes the files. Fails if any output, now or earlier, could not be written;
 * the verdict is filled in even then. Call it once. */
struct error *report_finish(struct report *report, const struct report_ending *ending, struct report_verdict *verdict);

/* For --read: feeds a saved run to a new report and gives its ending, to be passed to report_finish. */
struct error *report_replay(struct report *report, const char *path, struct report_ending *ending);
