#include "report/source.h"

#include <ctype.h>
#include <string.h>
#include <sys/stat.h>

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

char *source_line(const char *path, uint32_t line)
{
    /* The path comes from the program's debug information, and a pipe or a device would block us. */
    struct stat status;
    if (!path || line == 0 || stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
        return NULL;
    AUTO_FREE char *text = NULL;
    struct error *err = read_text_file(path, SOURCE_MAX_FILE_BYTES, &text);
    error_destroy(err);
    char *at = text;
    for (uint32_t number = 1; at && number < line; number++) {
        at = strchr(at, '\n');
        at = at ? at + 1 : NULL;
    }
    return at ? tidy(at) : NULL;
}
