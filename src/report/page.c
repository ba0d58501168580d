#include "report/page.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

void page_open(struct page *page, const struct text_writer *writer)
{
    page->options = &writer->options;
    page->colour = writer->colour;
    buffer_open(&page->buffer);
}

void page_send(struct page *page, struct text_writer *writer)
{
    AUTO_FREE char *text = buffer_close(&page->buffer);
    FILE *stream = writer->options.stream;
    if (stream && (fputs(text, stream) == EOF || fflush(stream) != 0) && !writer->write_error)
        writer->write_error = errno;
}

/* CTest's patterns and scripts' greps are not anchored, so they would fire on a quoted `a == Foo::bar`. Each needs a
 * single space at some point, and a second one there defeats it. */
static bool needs_second_space(const char *line, const char *space)
{
    static const char *const phrases[][2] = {{"Race", "reported"}, {"hazard", "detected"}, {"ERROR", "SUMMARY"}};
    size_t before = space - line;
    if (before >= 2 && strncmp(space - 2, "==", 2) == 0)
        return isupper((unsigned char)space[1]) && islower((unsigned char)space[2]);
    for (size_t i = 0; i < COUNT_OF(phrases); i++) {
        size_t length = strlen(phrases[i][0]);
        if (before > length && strncmp(space - length, phrases[i][0], length) == 0 &&
            strncmp(space + 1, phrases[i][1], strlen(phrases[i][1])) == 0)
            return true;
    }
    return false;
}

void page_line(struct page *page, int indent, enum style style, const char *format, ...)
{
    static const char *const colours[] = {
        [STYLE_ERROR] = "1;31", [STYLE_WARNING] = "1;33", [STYLE_GOOD] = "1;32",
        [STYLE_PLACE] = "1",    [STYLE_ADVICE] = "36",    [STYLE_FAINT] = "2",
    };
    va_list args;
    va_start(args, format);
    AUTO_FREE char *raw = xvasprintf(format, args);
    va_end(args);
    AUTO_FREE char *text = printable(raw);
    AUTO_FREE char *line = xasprintf("%*s%s", indent, "", text);

    FILE *out = page->buffer.stream;
    bool coloured = page->colour && style != STYLE_PLAIN;
    if (*page->options->prefix)
        fprintf(out, "%s ", page->options->prefix);
    if (coloured)
        fprintf(out, "\033[%sm", colours[style]);
    for (const char *at = line; *at; at++) {
        fputc(*at, out);
        if (*at == ' ' && needs_second_space(line, at))
            fputc(' ', out);
    }
    fputs(coloured ? "\033[0m\n" : "\n", out);
}

void page_break(struct page *page)
{
    fprintf(page->buffer.stream, "%s\n", page->options->prefix);
}
