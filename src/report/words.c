#include "report/words.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

#include "base/memory.h"

/* Returns the length of the character at `at`, or 0 if it is not valid UTF-8. */
static size_t decode_utf8(const unsigned char *at, uint32_t *code)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    *code = *at;
    if (*at < 0x80)
        return 1;
    if (*at < 0xc0 || *at >= 0xf8)
        return 0;
    size_t length = 2 + (*at >= 0xe0) + (*at >= 0xf0);
    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (at[i] & 0x3f);
    }
    return *code >= smallest[length] && *code <= 0x10ffff ? length : 0;
}

static bool is_harmless(uint32_t code)
{
    static const uint32_t harmful[][2] = {
        {0, 0x1f},        {0x7f, 0x9f},     /* controls */
        {0x061c, 0x061c}, {0x200e, 0x200f}, /* marks of direction */
        {0x2028, 0x202e}, {0x2066, 0x2069}, /* line separators and changes of direction */
        {0xd800, 0xdfff}, {0xfffe, 0xffff}, /* not characters */
    };
    for (size_t i = 0; i < COUNT_OF(harmful); i++) {
        if (code >= harmful[i][0] && code <= harmful[i][1])
            return false;
    }
    return true;
}

bool is_utf8(const char *text)
{
    uint32_t code = 0;
    for (size_t length = 0; *text && (length = decode_utf8((const unsigned char *)text, &code));)
        text += length;
    return !*text;
}

char *printable(const char *text)
{
    char *copy = xcalloc(4 * strlen(text) + 1, 1);
    char *end = copy;
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        uint32_t code = 0;
        size_t length = decode_utf8(at, &code);
        if (length && is_harmless(code)) {
            end = mempcpy(end, at, length);
            at += length;
        } else {
            end += sprintf(end, "\\x%02x", *at++);
        }
    }
    return copy;
}

struct phrase grouped(uint64_t number)
{
    char digits[24];
    int count = snprintf(digits, sizeof digits, "%" PRIu64, number);
    struct phrase phrase = {0};
    char *end = phrase.text;
    for (int i = 0; i < count; i++) {
        if (i > 0 && (count - i) % 3 == 0)
            *end++ = ',';
        *end++ = digits[i];
    }
    return phrase;
}

struct phrase counted(uint64_t number, const char *noun)
{
    const char *plural = matches_any(noun, (const char *[]){"*s", "*ch", NULL}) ? "es" : "s";
    struct phrase phrase = grouped(number);
    size_t used = strlen(phrase.text);
    snprintf(phrase.text + used, sizeof phrase.text - used, " %s%s", noun, number == 1 ? "" : plural);
    return phrase;
}

const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool matches_any(const char *text, const char *const patterns[])
{
    for (; text && *patterns; patterns++) {
        if (fnmatch(*patterns, text, 0) == 0)
            return true;
    }
    return false;
}

FILE *buffer_open(struct buffer *buffer)
{
    buffer->stream = or_exit(open_memstream(&buffer->text, &buffer->size));
    return buffer->stream;
}

char *buffer_close(struct buffer *buffer)
{
    bool failed = ferror(buffer->stream);
    return or_exit(fclose(buffer->stream) != 0 || failed ? NULL : buffer->text);
}
