/* Failures as values. A fallible function returns NULL on success, or an error that the caller owns. */
#pragma once

struct error {
    char *message; /* one lower-case clause that names the cause, outermost context first */
};

__attribute__((format(printf, 1, 2), returns_nonnull)) struct error *error_create(const char *format, ...);

/* Puts "context: " before the message and returns `err`, which may be NULL. */
__attribute__((format(printf, 2, 3))) struct error *error_context(struct error *err, const char *format, ...);

void error_destroy(struct error *err);

/* Returns from the calling function if `call` fails. */
#define TRY(call)                      \
    do {                               \
        struct error *failed = (call); \
        if (failed)                    \
            return failed;             \
    } while (0)
