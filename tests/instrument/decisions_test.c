/* What the rewriter decides, where a change would cost speed or checks and nothing else would fail. */
#include "subject.h"

static const struct instrument_options NORMAL = {0};

static unsigned count_inserted(const struct subject *s, enum sass_opcode opcode, uint32_t begin, uint32_t end)
{
    unsigned count = 0;
    for (const struct line *line = s->listing.lines + begin; line < s->listing.lines + end; line++)
        count += line->reached && is_inserted(line) && line->insn.opcode == opcode;
    return count;
}

static unsigned count_hot(const struct subject *s, enum sass_opcode opcode)
{
    return count_inserted(s, opcode, 0, hot_end(s));
}

static unsigned count_in_loop(const struct subject *s, enum sass_opcode opcode)
{
    for (uint32_t at = 0; at < hot_end(s); at++)
        if (s->listing.lines[at].insn.opcode == SASS_BRA && listing_target(&s->listing, at) < at)
            return count_inserted(s, opcode, listing_target(&s->listing, at), at);
    fail_msg("no loop");
    return 0;
}

static const struct gmc_bound_rule *bound_for(const struct subject *s, unsigned parameter_offset)
{
    const struct gmc_bound_rule *found = NULL;
    for (const struct gmc_bound_rule *rule = s->kernel->bounds; rule < s->kernel->bounds + s->kernel->plan.bound_count;
         rule++) {
        const struct gmc_pointer_rule *pointer = &s->kernel->pointers[rule->pointer];
        if (pointer->offset_count == 1 && pointer->offsets[0] == parameter_offset) {
            assert_null(found);
            found = rule;
        }
    }
    assert_non_null(found);
    return found;
}

CASE(addresses_are_traced_to_arguments)
{
    AUTO_SUBJECT s;
    subject_init(&s, state, "scale", NORMAL);
    assert_int_equal(s.kernel->plan.pointer_count, 2);
    assert_int_equal(bound_for(&s, 8)->length, 4);
    assert_int_equal(bound_for(&s, 16)->length, 4);
    assert_int_equal(count_hot(&s, SASS_LDG), 0);
    assert_int_equal(count_hot(&s, SASS_STL), 0);
}

CASE(a_sum_of_arguments_names_them_all)
{
    AUTO_SUBJECT s;
    subject_init(&s, state, "two_parameters", NORMAL);
    assert_int_equal(s.kernel->plan.pointer_count, 1);
    assert_int_equal(s.kernel->pointers->offset_count, 2);
    assert_int_equal(count_hot(&s, SASS_LDG), 0);
}

CASE(addresses_are_traced_to_variables)
{
    AUTO_SUBJECT s;
    subject_init(&s, state, "to_variable", NORMAL);
    assert_int_equal(s.kernel->plan.pointer_count, 1);
    assert_int_equal(s.kernel->pointers->offset_count, 0);
    assert_string_equal(s.cubin->variables.items[s.kernel->pointers->variable].name, "variable");
    assert_int_equal(count_hot(&s, SASS_LDG), 0);
}

CASE(every_valid_address_passes_at_once)
{
    for (int mode = 0; mode < 3; mode++) {
        AUTO_SUBJECT s;
        subject_init(&s, state, "single",
                     (struct instrument_options){.force_spill = mode == 1, .no_optimize = mode == 2});
        assert_true(s.listing.valid_tried >= 3);
        assert_int_equal(s.listing.valid_passed, s.listing.valid_tried);
    }
}

CASE(accesses_from_one_base_share_a_check)
{
    AUTO_SUBJECT s;
    subject_init(&s, state, "neighbours", NORMAL);
    assert_int_equal(bound_for(&s, 8)->first, -4);
    assert_int_equal(bound_for(&s, 8)->length, 36);
}

CASE(neighbouring_checks_share_a_branch)
{
    AUTO_SUBJECT s;
    subject_init(&s, state, "four_arrays", NORMAL);
    assert_int_equal(s.kernel->plan.bound_count, 5);
    assert_in_range(count_hot(&s, SASS_BRA), 1, 3);
}

CASE(an_invariant_check_leaves_its_loop)
{
    AUTO_SUBJECT s;
    subject_init(&s, state, "invariant", NORMAL);
    assert_int_equal(count_in_loop(&s, SASS_BRA), 0);
    assert_int_equal(count_hot(&s, SASS_BRA), 1);
}

CASE(a_loop_remembers_the_bounds_of_a_loaded_pointer)
{
    AUTO_SUBJECT s;
    subject_init(&s, state, "loaded_pointer", NORMAL);
    assert_int_equal(count_in_loop(&s, SASS_BRA), 1);
    assert_int_equal(count_in_loop(&s, SASS_LDG), 0);
}

CASE(a_choice_of_arguments_starts_with_the_bounds_of_one)
{
    AUTO_SUBJECT s;
    subject_init(&s, state, "either_pointer", NORMAL);
    assert_int_equal(s.kernel->plan.bound_count, 1);
    assert_int_equal(count_hot(&s, SASS_LDG), 0);
}

/* Spare ranges serve only accesses that are not traced. */
CASE(pointers_that_are_mixed_bitwise_are_not_traced)
{
    AUTO_SUBJECT s;
    subject_init(&s, state, "swapped_by_xor", NORMAL);
    assert_true(s.kernel->plan.spare_ranges > 0);
}

CASE(pointers_that_are_exchanged_bitwise_are_traced)
{
    AUTO_SUBJECT s;
    subject_init(&s, state, "exchanged", NORMAL);
    assert_int_equal(s.kernel->plan.spare_ranges, 0);
    assert_ptr_not_equal(bound_for(&s, 0), bound_for(&s, 8));
}

CASE(a_run_of_shuffles_tests_its_mask_once)
{
    AUTO_SUBJECT s;
    subject_init(&s, state, "shuffles", NORMAL);
    find_original(&s, SASS_WARPSYNC);
    assert_int_equal(count_hot(&s, SASS_S2R), s.cubin->sm >= 90); /* before that, a call meets out of line */
}

CASE(swapped_arguments_do_not_share_a_memo)
{
    AUTO_SUBJECT s;
    subject_init(&s, state, "ping_pong", NORMAL);
    unsigned loads = count_hot(&s, SASS_ULDC) + count_hot(&s, SASS_LDCU);
    assert_int_equal(loads, 4); /* two bounds for each */
}

CASE(a_pointer_that_is_used_often_is_remembered)
{
    AUTO_SUBJECT s;
    subject_init(&s, state, "many_strides", NORMAL);
    assert_int_equal(count_hot(&s, SASS_LDG), 0);
}

CASE(a_valid_bulk_copy_passes_at_once)
{
    AUTO_SUBJECT s;
    subject_init(&s, state, "bulk_store", NORMAL);
    assert_int_equal(s.listing.valid_passed, s.listing.valid_tried);
    assert_int_equal(s.listing.valid_tried > 0, s.cubin->sm >= 90);
}

CASE(the_test_modes_do_what_they_say)
{
    AUTO_SUBJECT spilled, plain;
    subject_init(&spilled, state, "loaded_pointer", (struct instrument_options){.force_spill = true});
    subject_init(&plain, state, "neighbours", (struct instrument_options){.no_optimize = true});
    assert_true(count_hot(&spilled, SASS_STL) > 0);
    assert_int_equal(count_hot(&plain, SASS_LDG), 5);
}

static struct gmc_bound_rule only_bound(void **state, const char *kernel)
{
    AUTO_SUBJECT s;
    subject_init(&s, state, kernel, NORMAL);
    return *bound_for(&s, 0);
}

CASE(the_launch_tests_an_alignment_that_the_pointer_decides)
{
    assert_int_equal(only_bound(state, "single").mask, 3);
    assert_int_equal(only_bound(state, "single").residue, 0);
    assert_int_equal(only_bound(state, "guarded").mask, 15);
    assert_int_equal(only_bound(state, "even_stride").mask, 7);
    assert_int_equal(only_bound(state, "masked_offset").mask, 3);
    assert_int_equal(only_bound(state, "displaced").mask, 3);
    assert_int_equal(only_bound(state, "displaced").residue, 1);
}

CASE(the_check_tests_any_other_alignment)
{
    assert_int_equal(only_bound(state, "by_bytes").mask, 0);
    assert_int_equal(only_bound(state, "odd_stride").mask, 0);
    assert_int_equal(only_bound(state, "either_offset").mask, 0);
    assert_int_equal(only_bound(state, "loosely_masked_offset").mask, 0);
}

/* The judges object if a store with no scoreboard can lose its operands to a check that saves nothing. */
CASE(borrowed_registers_are_saved_again_behind_a_store)
{
    AUTO_SUBJECT s;
    subject_init(&s, state, "stores_between_lookups", (struct instrument_options){.force_spill = true});
    assert_true(count_hot(&s, SASS_STL) > 0);
}

/* The judges object if its address register is borrowed while it has no scoreboard to tell that it has read it. */
CASE(ending_a_barrier_gets_a_scoreboard)
{
    AUTO_SUBJECT s;
    subject_init(&s, state, "end_barriers", (struct instrument_options){.force_spill = true});
    assert_int_equal(s.edit->code != NULL, s.cubin->sm >= 80);
}

CASE(a_texture_fetch_is_counted_apart)
{
    AUTO_SUBJECT s;
    subject_init(&s, state, "fetch", NORMAL);
    assert_int_equal(s.result.out_of_scope, 1);
    assert_int_equal(s.result.unchecked.count, 0);
}

CASE(a_kernel_without_accesses_stays_as_it_is)
{
    AUTO_SUBJECT s;
    subject_init(&s, state, "no_accesses", NORMAL);
    assert_null(s.edit->code);
    assert_int_equal(s.kernel->plan.launch_size, 0);
}

static void expect_unchecked(void **state, enum sass_opcode opcode, struct sass_field field, uint64_t value,
                             const char *reason)
{
    AUTO_SUBJECT s;
    subject_open(&s, state, "single");
    uint32_t at = find_original(&s, opcode);
    sass_word word = s.source.lines[at].insn.word;
    sass_set(&word, field, value);
    memcpy((uint8_t *)s.source.function->code + at * sizeof word, &word, sizeof word);
    subject_rewrite(&s, NORMAL);
    assert_int_equal(s.result.unchecked.count, 1);
    assert_int_equal(s.result.unchecked.items->function, s.index);
    assert_string_equal(s.result.unchecked.items->reason, reason);
    assert_true(s.kernel->plan.unchecked > 0);
}

CASE(what_is_not_understood_is_unchecked)
{
    enum { NO_SUCH_OPCODE = 0x1ff, JMP = 0x14a };
    expect_unchecked(state, SASS_STG, SASS_ADDRESS_64, 0, "an unknown address form");
    expect_unchecked(state, SASS_STG, SASS_OPCODE, NO_SUCH_OPCODE, "an unknown instruction");
    expect_unchecked(state, SASS_BRA, SASS_OPCODE, JMP, "a jump to an absolute address");
    expect_unchecked(state, SASS_BRA, SASS_BRANCH_HIGH, 1 << 20, "a branch out of the function");
}

CASE(an_unknown_architecture_is_refused_by_name)
{
    AUTO_CUBIN struct cubin *cubin = load_cubin(*state);
    struct instrumented result;
    cubin->sm = 61;
    assert_error(instrument_cubin(cubin, &NORMAL, &result), "sm_61");
}

int main(__attribute__((unused)) int argc, char **argv)
{
    struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_are_traced_to_arguments),
        cmocka_unit_test(a_sum_of_arguments_names_them_all),
        cmocka_unit_test(addresses_are_traced_to_variables),
        cmocka_unit_test(every_valid_address_passes_at_once),
        cmocka_unit_test(accesses_from_one_base_share_a_check),
        cmocka_unit_test(neighbouring_checks_share_a_branch),
        cmocka_unit_test(an_invariant_check_leaves_its_loop),
        cmocka_unit_test(a_loop_remembers_the_bounds_of_a_loaded_pointer),
        cmocka_unit_test(a_choice_of_arguments_starts_with_the_bounds_of_one),
        cmocka_unit_test(pointers_that_are_mixed_bitwise_are_not_traced),
        cmocka_unit_test(pointers_that_are_exchanged_bitwise_are_traced),
        cmocka_unit_test(a_run_of_shuffles_tests_its_mask_once),
        cmocka_unit_test(swapped_arguments_do_not_share_a_memo),
        cmocka_unit_test(a_pointer_that_is_used_often_is_remembered),
        cmocka_unit_test(a_valid_bulk_copy_passes_at_once),
        cmocka_unit_test(the_test_modes_do_what_they_say),
        cmocka_unit_test(the_launch_tests_an_alignment_that_the_pointer_decides),
        cmocka_unit_test(the_check_tests_any_other_alignment),
        cmocka_unit_test(borrowed_registers_are_saved_again_behind_a_store),
        cmocka_unit_test(ending_a_barrier_gets_a_scoreboard),
        cmocka_unit_test(a_texture_fetch_is_counted_apart),
        cmocka_unit_test(a_kernel_without_accesses_stays_as_it_is),
        cmocka_unit_test(what_is_not_understood_is_unchecked),
        cmocka_unit_test(an_unknown_architecture_is_refused_by_name),
    };
    return run_for_each_cubin(tests, COUNT_OF(tests), argv + 1);
}
