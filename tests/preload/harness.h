/* Runs each scenario in a child process that has the library and the driver double, while the parent plays the
 * gmemcheck command and notes what it hears. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/memory.h"
#include "double/double.h"

struct scenario {
    void (*run)(void);   /* in the child */
    void (*after)(void); /* in the parent, once the child has exited; may be NULL */
    void (*configure)(struct gmc_settings *settings);
    size_t failures; /* how often the library should say that it could not check */
};

void scenario_test(void **argument);
#define SCENARIO(function, ...)                                  \
    {                                                            \
#function, scenario_test, NULL, NULL, &(struct scenario) \
        {                                                        \
            .run = function, __VA_ARGS__                         \
        }                                                        \
    }

/* What the command has heard. In the child, these first wait for it to catch up. */
size_t heard_count(enum gmc_request_kind kind);
const struct gmc_request *heard_last(enum gmc_request_kind kind);
/* Asserts that there has been exactly one more finding, and of this kind. */
const struct gmc_host_finding *expect_finding(enum gmc_finding_kind kind);
void expect_no_finding(void);

const struct gmc_journal *the_journal(void);
const char *text_of(uint32_t id);
/* Whether a stack has a frame in an object of this base name. */
bool stack_passes_through(uint32_t id, const char *file);

/* For the child: makes the command stop serving, as if it had died. */
void stop_command(void);
