/* What the rewriter asks a launch to work out. A wrong pointer rule costs speed, and a wrong mask a finding. */
#include "../image/support.h"
#include "instrument/instrument.h"

static const char *path;

struct plan {
    unsigned pointers, first_offset;
    struct gmc_bound_rule bound;
};

static struct plan plan_of(const char *name, struct instrument_options options)
{
    AUTO_CUBIN struct cubin *cubin = load_cubin(path);
    struct instrumented result;
    assert_ok(instrument_cubin(cubin, &options, &result));
    struct plan plan = {0};
    ARRAY_EACH (kernel, result.kernels) {
        if (kernel->plan.function != function_index(cubin, name))
            continue;
        assert_int_equal(kernel->plan.bound_count, !options.no_optimize);
        plan.pointers = kernel->plan.pointer_count;
        plan.first_offset = kernel->pointers->offsets[0];
        if (kernel->plan.bound_count)
            plan.bound = *kernel->bounds;
    }
    instrumented_deinit(&result);
    assert_int_equal(plan.pointers, 1);
    return plan;
}

static struct gmc_bound_rule bound_of(const char *name)
{
    return plan_of(name, (struct instrument_options){0}).bound;
}

TEST(an_address_is_traced_to_its_parameter)
{
    assert_int_equal(plan_of("indexed", (struct instrument_options){0}).first_offset, 0);
    assert_int_equal(plan_of("second_parameter", (struct instrument_options){0}).first_offset, 8);
    assert_int_equal(plan_of("second_parameter", (struct instrument_options){.no_optimize = true}).first_offset, 8);
}

TEST(a_loaded_pointer_gets_no_bound)
{
    assert_int_equal(bound_of("loaded_pointer").length, sizeof(int *));
}

TEST(the_launch_tests_an_alignment_that_the_pointer_decides)
{
    assert_int_equal(bound_of("indexed").mask, 3);
    assert_int_equal(bound_of("indexed").residue, 0);
    assert_int_equal(bound_of("guarded").mask, 15);
    assert_int_equal(bound_of("even_stride").mask, 7);
    assert_int_equal(bound_of("masked_offset").mask, 3);
    assert_int_equal(bound_of("displaced").mask, 3);
    assert_int_equal(bound_of("displaced").residue, 1);
}

TEST(the_check_tests_any_other_alignment)
{
    assert_int_equal(bound_of("by_bytes").mask, 0);
    assert_int_equal(bound_of("odd_stride").mask, 0);
    assert_int_equal(bound_of("either_offset").mask, 0);
    assert_int_equal(bound_of("loosely_masked_offset").mask, 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_address_is_traced_to_its_parameter),
        cmocka_unit_test(a_loaded_pointer_gets_no_bound),
        cmocka_unit_test(the_launch_tests_an_alignment_that_the_pointer_decides),
        cmocka_unit_test(the_check_tests_any_other_alignment),
    };
    int failed = argc < 2;
    for (int i = 1; i < argc; i++) {
        path = argv[i];
        failed += cmocka_run_group_tests_name(path, tests, NULL, NULL);
    }
    return failed != 0;
}
