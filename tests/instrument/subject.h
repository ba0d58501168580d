/* fixtures/decisions.cu, rewritten. Each test gets the path of one architecture's cubin as its state. */
#pragma once

#include "../image/support.h"
#include "judges.h"

struct subject {
    struct cubin *cubin;
    size_t index;
    struct instrument_options options;
    struct instrumented result;
    struct instrumented_kernel *kernel;
    struct cubin_edit *edit;
    struct listing source, listing;
};

#define CASE(name) static void name(void **state)
#define AUTO_SUBJECT __attribute__((cleanup(subject_deinit))) struct subject

static inline void subject_deinit(struct subject *s)
{
    listing_deinit(&s->listing);
    listing_deinit(&s->source);
    instrumented_deinit(&s->result);
    release_cubin(&s->cubin);
}

static inline void subject_open(struct subject *s, void **state, const char *kernel)
{
    *s = (struct subject){.cubin = load_cubin(*state)};
    s->index = function_index(s->cubin, kernel);
    judge_original(&s->source, s->cubin, s->index, "original");
}

static inline void subject_rewrite(struct subject *s, struct instrument_options options)
{
    s->options = options;
    assert_ok(instrument_cubin(s->cubin, &options, &s->result));
    s->edit = &s->result.edits[s->index];
    ARRAY_EACH (kernel, s->result.kernels)
        if (kernel->plan.function == s->index)
            s->kernel = kernel;
}

/* Rewrites a kernel, which the judges must accept. */
static inline void subject_init(struct subject *s, void **state, const char *kernel, struct instrument_options options)
{
    subject_open(s, state, kernel);
    subject_rewrite(s, options);
    judge_rewritten(&s->listing, &s->source, &s->result, &s->options, "rewritten");
    assert_int_equal(s->source.problems + s->listing.problems, 0);
}

static inline uint32_t find_original(const struct subject *s, enum sass_opcode opcode)
{
    uint32_t at = 0;
    while (at < s->source.count && s->source.lines[at].insn.opcode != opcode)
        at++;
    assert_true(at < s->source.count);
    return at;
}

/* Where the code ends that runs while no check misses. */
static inline uint32_t hot_end(const struct subject *s)
{
    uint32_t end = 0;
    for (uint32_t at = 0; at < s->source.count; at++)
        if (s->source.lines[at].insn.opcode == SASS_EXIT)
            end = s->edit->moved[at] / SASS_WORD_BYTES;
    return end;
}

/* Runs the tests once for each cubin that is named on the command line. */
static inline int run_for_each_cubin(struct CMUnitTest *tests, size_t count, char **paths)
{
    int failures = 0;
    for (; *paths; paths++) {
        for (size_t i = 0; i < count; i++)
            tests[i].initial_state = *paths;
        print_message("%s\n", *paths);
        failures += _cmocka_run_group_tests(*paths, tests, count, NULL, NULL);
    }
    return failures != 0;
}
