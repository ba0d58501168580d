#include "../image/support.h"

#include "symbols/device.h"
#include "symbols/host.h"

enum { STACK_POINTER = 0xfffd00, SHARED_START = 0x400 };

static const char *const DEBUG_BUILDS[] = {"debug.cubin", "linked_debug.cubin"};

static struct gmc_fault fault_in(const struct cubin *cubin, const char *kernel, enum gmc_space space, uint64_t address)
{
    uint32_t index = function_index(cubin, kernel);
    return (struct gmc_fault){.kernel = index, .function = index, .space = space, .address = address};
}

/* Returns where the variable starts. `name` is NULL if none should be found. */
static uint64_t assert_variable(const struct cubin *cubin, struct gmc_fault fault, const char *name, uint64_t size)
{
    struct device_symbols *symbols = device_symbols_create(cubin);
    struct device_variable variable = {0};
    assert_int_equal(device_symbols_variable(symbols, &fault, &variable), name != NULL);
    device_symbols_destroy(symbols);
    if (name)
        assert_string_equal(variable.name, name);
    assert_int_equal(variable.size, size);
    free(variable.name);
    return variable.start;
}

TEST(shared_arrays_are_named_with_their_dimensions)
{
    for (size_t i = 0; i < COUNT_OF(DEBUG_BUILDS); i++) {
        AUTO_CUBIN struct cubin *cubin = load_cubin(DEBUG_BUILDS[i]);
        uint32_t end = function_named(cubin, "arrays")->shared_size;
        struct gmc_fault fault = fault_in(cubin, "arrays", GMC_SPACE_SHARED, SHARED_START - 4);
        fault.block = (struct gmc_block){.start = SHARED_START, .size = end - SHARED_START};
        const char *first = cubin->shared.items[0].offset == SHARED_START ? "common[17]" : "tile[32][33]";
        assert_int_equal(assert_variable(cubin, fault, first, first[0] == 'c' ? 34 : 4224), SHARED_START);
        fault.address = SHARED_START + 2000;
        assert_variable(cubin, fault, "tile[32][33]", 4224);
        fault.block.size += 100;
        fault.address = end + 104;
        assert_int_equal(assert_variable(cubin, fault, "rest[]", 100), end);
    }
}

TEST(local_arrays_are_found_from_the_stack_pointer)
{
    for (size_t i = 0; i < COUNT_OF(DEBUG_BUILDS); i++) {
        AUTO_CUBIN struct cubin *cubin = load_cubin(DEBUG_BUILDS[i]);
        struct gmc_fault fault = fault_in(cubin, "nested", GMC_SPACE_LOCAL, STACK_POINTER + 24);
        fault.offset = 0x200;
        assert_variable(cubin, fault, NULL, 0);
        fault.registers[1] = STACK_POINTER;
        assert_int_equal(assert_variable(cubin, fault, "own[2][3]", 24), STACK_POINTER);
    }
}

TEST(optimised_code_names_only_its_constants)
{
    AUTO_CUBIN struct cubin *cubin = load_cubin("sm_90.cubin");
    assert_variable(cubin, fault_in(cubin, "arrays", GMC_SPACE_SHARED, SHARED_START), NULL, 0);
    assert_variable(cubin, fault_in(cubin, "arrays", GMC_SPACE_CONSTANT, 36), "weights", 32);
}

TEST(debug_code_gives_the_dimensions_of_globals_and_constants)
{
    AUTO_CUBIN struct cubin *cubin = load_cubin("debug.cubin");
    assert_variable(cubin, fault_in(cubin, "arrays", GMC_SPACE_CONSTANT, 36), "weights[2][4]", 32);
    struct device_symbols *symbols = device_symbols_create(cubin);
    AUTO_FREE char *name = device_symbols_describe(symbols, "totals");
    assert_string_equal(name, "totals[6]");
    device_symbols_destroy(symbols);
}

TEST(a_cubin_is_read_after_a_host_file)
{
    struct host_symbols *host = host_symbols_create();
    source_frames frames = {0};
    host_symbols_locate(host, "/proc/self/exe", 0, &frames);
    source_frames_deinit(&frames);
    debug_code_gives_the_dimensions_of_globals_and_constants(NULL);
    host_symbols_destroy(host);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shared_arrays_are_named_with_their_dimensions),
        cmocka_unit_test(local_arrays_are_found_from_the_stack_pointer),
        cmocka_unit_test(optimised_code_names_only_its_constants),
        cmocka_unit_test(debug_code_gives_the_dimensions_of_globals_and_constants),
        cmocka_unit_test(a_cubin_is_read_after_a_host_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
