#include "base/error.h"

#include "base/memory.h"

struct error *error_create(const char *format, ...)
{
    struct error *err = xcalloc(1, sizeof *err);
    va_list args;
    va_start(args, format);
    err->message = xvasprintf(format, args);
    va_end(args);
    return err;
}

struct error *error_context(struct error *err, const char *format, ...)
{
    if (!err)
        return NULL;
    va_list args;
    va_start(args, format);
    AUTO_FREE char *context = xvasprintf(format, args);
    va_end(args);
    AUTO_FREE char *cause = err->message;
    err->message = xasprintf("%s: %s", context, cause);
    return err;
}

void error_destroy(struct error *err)
{
    if (err)
        free(err->message);
    free(err);
}
