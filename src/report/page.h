/* Lines of the text report, collected so that they reach the stream in one write. */
#pragma once

#include "report/text.h"
#include "report/words.h"

enum style { STYLE_PLAIN, STYLE_ERROR, STYLE_WARNING, STYLE_GOOD, STYLE_PLACE, STYLE_ADVICE, STYLE_FAINT };
enum { INDENT_DETAIL = 4, INDENT_FRAME = 8 };

struct page {
    const struct report_text_options *options;
    bool colour;
    struct buffer buffer;
};

void page_open(struct page *page, const struct text_writer *writer);

/* Closes the page, writes it and flushes the stream. */
void page_send(struct page *page, struct text_writer *writer);

/* Whatever the arguments hold, the result is one line that no reader of the log takes for another. */
__attribute__((format(printf, 4, 5))) void page_line(struct page *page, int indent, enum style style,
                                                     const char *format, ...);

/* A line that holds only the prefix. */
void page_break(struct page *page);

/* The lines of one finding. */
void page_group(struct page *page, const struct group *group);
