#include "image/ptx.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"

enum { LINKER_ALIGNMENT = 16, MAX_SHARED_BYTES = 1 << 20 };

/* One line of the form `[.extern] .shared .align A .TYPE NAME[COUNT];`, as compilers write it. */
struct declaration {
    const char *type, *name, *name_end, *end;
    unsigned long alignment, bytes;
    bool is_extern;
};

static bool take(const char **at, const char *word)
{
    const char *start = *at + strspn(*at, " \t");
    if (strncmp(start, word, strlen(word)) != 0)
        return false;
    *at = start + strlen(word);
    return true;
}

/* 0 if there is none. */
static unsigned long take_number(const char **at)
{
    *at += strspn(*at, " \t");
    unsigned long number = isdigit((unsigned char)**at) ? strtoul(*at, (char **)at, 10) : 0;
    return number <= MAX_SHARED_BYTES ? number : 0;
}

static bool parse(const char *at, struct declaration *ret)
{
    ret->is_extern = take(&at, ".extern");
    (void)(take(&at, ".visible") || take(&at, ".weak"));
    if (!take(&at, ".shared") || !take(&at, ".align") || !(ret->alignment = take_number(&at)) || !take(&at, "."))
        return false;
    ret->type = at;
    at += strspn(at, "bsuf");
    ret->bytes = take_number(&at) / 8;
    ret->name = at;
    ret->name_end = at += strcspn(at, "[;,\n");
    if (take(&at, "[")) {
        ret->bytes *= take_number(&at);
        (void)take(&at, "]");
    }
    ret->end = at;
    return take(&at, ";") && (ret->bytes || ret->is_extern);
}

static const char *next_line(const char *line)
{
    line += strcspn(line, "\n");
    return line + (*line != '\0');
}

static unsigned long extern_alignment(const char *text)
{
    unsigned long most = 0;
    struct declaration found;
    for (const char *line = text; *line; line = next_line(line))
        if (parse(line, &found) && found.is_extern && found.alignment > most)
            most = found.alignment;
    return most;
}

static bool parse_static(const char *line, struct declaration *ret)
{
    return parse(line, ret) && !ret->is_extern;
}

/* A function's variables are declared together and indented, with a comment between each two. */
static bool ends_group(const char *line)
{
    if (!isblank((unsigned char)*line))
        return true;
    const char *comment;
    do
        comment = line = next_line(line);
    while (take(&comment, "//"));
    struct declaration next;
    return !parse_static(line, &next);
}

/* The linker places variables by falling alignment, so these sizes leave no gaps. */
char *ptx_pad_shared(const char *text)
{
    unsigned long alignment = extern_alignment(text), total = 0;
    if (alignment <= LINKER_ALIGNMENT)
        return NULL;
    char *padded = NULL;
    size_t size;
    FILE *out = or_exit(open_memstream(&padded, &size));
    for (const char *line = text, *rest; *line; line = next_line(line)) {
        struct declaration found;
        rest = line;
        if (parse_static(line, &found)) {
            unsigned long bytes = ROUND_UP(found.bytes, MAX(found.alignment, LINKER_ALIGNMENT));
            total += bytes;
            if (ends_group(line)) {
                bytes += ROUND_UP(total, alignment) - total;
                total = 0;
            }
            (void)fprintf(out, "%.*sb8%.*s[%lu]", (int)(found.type - line), line, (int)(found.name_end - found.name),
                          found.name, bytes);
            rest = found.end;
        }
        (void)fwrite(rest, 1, next_line(line) - rest, out);
    }
    return or_exit(fclose(out) ? NULL : padded);
}
