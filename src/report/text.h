/* The report that people read, in compute-sanitizer's layout.
 *
 * Scripts read it too. CTest counts each line that starts with a capital and a small letter as a defect, so every line
 * but the first of an error or a failure is indented or starts with a word in capitals. PyTorch's parser counts lines
 * that hold only the prefix, so those close errors and nothing else. */
#pragma once

#include "report/results.h"

struct text_writer {
    struct report_text_options options;
    bool colour;
    bool told_of_line_tables;
    uint64_t errors_printed, warnings_printed, unchecked_printed; /* --print-limit applies to each */
    int write_error;                                              /* errno of the first write that failed */
};

/* Prints the banner. */
void text_init(struct text_writer *writer, const struct report_text_options *options);

/* Returns whether it was printed. */
bool text_group(struct text_writer *writer, const struct group *group);
void text_unchecked(struct text_writer *writer, const struct report_unchecked *unchecked, bool allowed);
void text_note(struct text_writer *writer, const struct note *note);
void text_summary(struct text_writer *writer, const struct results *results);

/* One finding without prefix or colour, for the formats that carry it as a message. */
char *text_of_group(const struct group *group);
