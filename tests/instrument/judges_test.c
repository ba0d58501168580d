/* Breaks rewritten code, to see that each judge notices what it is there for. */
#include "subject.h"

static const struct instrument_options NORMAL = {0}, PLAIN = {.no_optimize = true};

static uint32_t find_inserted(const struct subject *s, enum sass_opcode opcode)
{
    uint32_t at = 0;
    while (at < hot_end(s) && (!is_inserted(&s->listing.lines[at]) || s->listing.lines[at].insn.opcode != opcode))
        at++;
    assert_true(at < hot_end(s));
    return at;
}

static void change(const struct subject *s, uint32_t at, struct sass_field field, uint64_t value)
{
    sass_set((sass_word *)s->edit->code + at, field, value);
}

static void expect_problem(struct subject *s, const char *part)
{
    listing_deinit(&s->listing);
    judge_rewritten(&s->listing, &s->source, &s->result, &s->options, NULL);
    if (!strstr(s->listing.first_problem, part))
        fail_msg("expected a problem with \"%s\", and got \"%s\"", part, s->listing.first_problem);
}

CASE(a_changed_instruction)
{
    AUTO_SUBJECT s;
    subject_init(&s, state, "single", NORMAL);
    change(&s, s.edit->moved[find_original(&s, SASS_STG)] / SASS_WORD_BYTES, SASS_OFFSET, 4);
    expect_problem(&s, "is not at");
}

CASE(a_branch_to_the_wrong_place)
{
    AUTO_SUBJECT s;
    subject_init(&s, state, "scale", NORMAL);
    uint32_t at = find_inserted(&s, SASS_BRA);
    sass_retarget(s.listing.lines[at].insn.arch, (sass_word *)s.edit->code + at, at * SASS_WORD_BYTES, 0);
    expect_problem(&s, "meet here");
}

CASE(a_short_stall)
{
    AUTO_SUBJECT s;
    subject_init(&s, state, "single", NORMAL);
    change(&s, find_inserted(&s, SASS_BRA) - 1, SASS_STALL, 3);
    expect_problem(&s, "is used after");
}

CASE(a_missing_wait)
{
    AUTO_SUBJECT s;
    subject_init(&s, state, "single", PLAIN);
    change(&s, find_inserted(&s, SASS_LDG), SASS_WRITE_BARRIER, SASS_NO_BARRIER);
    expect_problem(&s, "may still be");
}

CASE(a_register_that_is_not_put_back)
{
    AUTO_SUBJECT s;
    subject_init(&s, state, "scale", NORMAL);
    for (uint32_t at = 0; at < s.listing.count; at++)
        if (s.listing.lines[at].insn.opcode == SASS_LDL)
            change(&s, at, SASS_OFFSET, (1 << SASS_OFFSET.width) - GMC_STACK_RESERVE);
    expect_problem(&s, "has lost its value");
}

CASE(a_missing_check)
{
    AUTO_SUBJECT s;
    subject_init(&s, state, "single", NORMAL);
    change(&s, find_inserted(&s, SASS_BRA), SASS_OPCODE, SASS_NOP);
    expect_problem(&s, "no check");
}

CASE(a_check_that_is_too_narrow)
{
    AUTO_SUBJECT s;
    subject_init(&s, state, "neighbours", NORMAL);
    for (unsigned i = 0; i < s.kernel->plan.bound_count; i++)
        s.kernel->bounds[i].length -= 4 * (s.kernel->bounds[i].length > 4);
    expect_problem(&s, "its checks let");
}

CASE(a_wrong_address_for_the_slow_path)
{
    enum { R_OFFSET = 5 };
    AUTO_SUBJECT s;
    subject_init(&s, state, "single", NORMAL);
    for (uint32_t at = hot_end(&s); at < s.listing.count; at++)
        if (s.listing.lines[at].insn.opcode == SASS_MOV && s.listing.lines[at].insn.writes[0].first == R_OFFSET)
            change(&s, at, SASS_IMMEDIATE, 4);
    expect_problem(&s, "wrong address");
}

CASE(lower_occupancy)
{
    AUTO_SUBJECT s;
    subject_init(&s, state, "single", NORMAL);
    s.edit->registers = 72;
    expect_problem(&s, "register count");
}

int main(__attribute__((unused)) int argc, char **argv)
{
    struct CMUnitTest tests[] = {
        cmocka_unit_test(a_changed_instruction),
        cmocka_unit_test(a_branch_to_the_wrong_place),
        cmocka_unit_test(a_short_stall),
        cmocka_unit_test(a_missing_wait),
        cmocka_unit_test(a_register_that_is_not_put_back),
        cmocka_unit_test(a_missing_check),
        cmocka_unit_test(a_check_that_is_too_narrow),
        cmocka_unit_test(a_wrong_address_for_the_slow_path),
        cmocka_unit_test(lower_occupancy),
    };
    return run_for_each_cubin(tests, COUNT_OF(tests), argv + 1);
}
