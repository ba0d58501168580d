/* The command line, parsed. options.def lists the options. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/memory.h"

/* The values of CHOICE options. Those that shape the report have the enums of report.h. */
enum { TOOL_MEMCHECK };
enum { LEAK_CHECK_NO, LEAK_CHECK_FULL };
enum { STREAM_RACES_BEFORE_ALLOC = 1, STREAM_RACES_AFTER_FREE = 2 }; /* bits */
enum { TARGET_ALL, TARGET_APPLICATION_ONLY };
enum { DESTROY_NONE, DESTROY_KERNEL, DESTROY_CONTEXT };
enum { LANGUAGE_C, LANGUAGE_FORTRAN };

/* Which command we stand in for, from the name that we were run under. */
enum personality { PERSONALITY_GMEMCHECK, PERSONALITY_COMPUTE_SANITIZER, PERSONALITY_CUDA_MEMCHECK };

#define OPTION_UNSET UINT64_MAX /* a NUMBER that has no default and was not given */

typedef ARRAY(const char *) option_list;

#define OPTION_TYPE_SWITCH bool
#define OPTION_TYPE_BOOLEAN bool
#define OPTION_TYPE_NUMBER uint64_t
#define OPTION_TYPE_STATUS int
#define OPTION_TYPE_CHOICE int
#define OPTION_TYPE_TEXT const char *
#define OPTION_TYPE_PATH const char *
#define OPTION_TYPE_LIST option_list
#define OPTION_TYPE_PATHS option_list

/* Strings are borrowed from argv. */
struct options { // NOLINT(clang-analyzer-optin.performance.Padding): in the order of the table
#define GROUP(title)
#define OPTION(field, flag, letter, kind, value, fallback, help) OPTION_TYPE_##kind field;
#define IGNORED(flag, kind, value, help)
#define ALIAS(flag, letter, other)
#include "cli/options.def"
    enum personality personality;
    char **command; /* the program and its arguments; command[0] is NULL if there is none */
};

/* `options` needs options_deinit() even after a failure. */
struct error *options_parse(char **argv, struct options *options);
void options_deinit(struct options *options);
