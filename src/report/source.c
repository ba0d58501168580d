#include "report/source.h"

#include <ctype.h>
#include <string.h>

#include "report/files.h"

static char *tidy(char *line)
{
    size_t length = strcspn(line, "\n");
    for (; length > 0 && isspace((unsigned char)*line); length--)
        line++;
    while (length > 0 && isspace((unsigned char)line[length - 1]))
        length--;
    if (length == 0)
        return NULL;
    bool cut = length > SOURCE_MAX_LINE_BYTES;
    if (cut) {
        length = SOURCE_MAX_LINE_BYTES;
        while (length > 0 && (line[length] & 0xc0) == 0x80) /* not inside a character */
            length--;
    }
    for (char *tab = line; (tab = memchr(tab, '\t', line + length - tab));)
        *tab = ' ';
    return xasprintf("%.*s%s", (int)length, line, cut ? " ..." : "");
}

void source_file_deinit(struct source_file *file)
{
    free(file->text);
    free(file->lines.items);
}

static bool is_unchanged(const struct stat *before, const struct stat *now)
{
    return before->st_dev == now->st_dev && before->st_ino == now->st_ino && before->st_size == now->st_size &&
           before->st_ctim.tv_sec == now->st_ctim.tv_sec && before->st_ctim.tv_nsec == now->st_ctim.tv_nsec;
}

static void load(struct source_file *file, const char *path, const struct stat *status)
{
    source_file_deinit(file);
    *file = (struct source_file){.status = *status};
    error_destroy(read_text_file(path, SOURCE_MAX_FILE_BYTES, &file->text));
    for (const char *at = file->text; at && *at; at += *at == '\n') {
        ARRAY_PUSH(file->lines, at - file->text);
        at = strchrnul(at, '\n');
    }
}

char *source_line(struct source_file *last, const char *path, uint32_t line)
{
    /* The path comes from the program's debug information, and a pipe or a device would block us. */
    struct stat status;
    if (!path || line == 0 || stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
        return NULL;
    if (!is_unchanged(&last->status, &status))
        load(last, path, &status);
    return line <= last->lines.count ? tidy(last->text + last->lines.items[line - 1]) : NULL;
}
