#include "base/memory.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

void *or_exit(void *memory)
{
    if (!memory) {
        (void)fputs("gmemcheck: out of memory\n", stderr);
        _exit(125);
    }
    return memory;
}

void *xcalloc(size_t count, size_t size)
{
    return or_exit(calloc(count ? count : 1, size));
}

void *xreallocarray(void *memory, size_t count, size_t size)
{
    return or_exit(reallocarray(memory, count ? count : 1, size));
}

char *xstrdup(const char *text)
{
    return or_exit(strdup(text));
}

char *xvasprintf(const char *format, va_list args)
{
    char *text = NULL;
    return or_exit(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *xasprintf(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = xvasprintf(format, args);
    va_end(args);
    return text;
}
