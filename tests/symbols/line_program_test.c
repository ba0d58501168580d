#include "../image/support.h"

#include "symbols/line_program.h"

#define SET_ADDRESS(high) 0, 9, 2, 0, high, 0, 0, 0, 0, 0, 0
#define INLINED(row, name) 0, 3, 0x90, row, name
#define ROW(line_step) 3, line_step, 1
#define END(bytes) 2, bytes, 0, 1, 1

enum { LINE_RANGE_AT = 13 };

static const char STRINGS[] = "outer\0inner";

/* Returns the size of a DWARF 2 unit with one file, dir/a.cu. */
static size_t build_unit(const uint8_t *program, size_t size, uint8_t *ret)
{
    static const char header[] = "\0\0\0\0\2\0\40\0\0\0\1\1\373\16\12\0\1\1\1\1\0\0\0\1dir\0\0a.cu\0\1\0\0\0\0\0\0";
    memcpy(mempcpy(ret, header, sizeof header), program, size);
    ret[0] = sizeof header + size - 4;
    return sizeof header + size;
}

static struct line_table decode(const uint8_t *section, size_t size)
{
    struct line_table table;
    line_program_decode(cursor_over(section, size), cursor_over(STRINGS, sizeof STRINGS), &table);
    return table;
}

TEST(a_repeated_row_does_not_count_towards_call_sites)
{
    const uint8_t program[] = {SET_ADDRESS(1), ROW(4), ROW(0), ROW(5), INLINED(2, 6), ROW(20), END(16)};
    uint8_t section[256];
    struct line_table table = decode(section, build_unit(program, sizeof program, section));
    const struct line_row *row = line_table_find(&table, 0x100);
    AUTO_FREE char *path = line_table_path(&table, row->file);
    assert_string_equal(path, "dir/a.cu");
    assert_string_equal(row->function, "inner");
    assert_int_equal(row->line, 30);
    assert_int_equal((row - row->caller)->line, 10);
    assert_null(line_table_find(&table, 0xff));
    assert_null(line_table_find(&table, 0x110));
    line_table_deinit(&table);
}

TEST(impossible_references_are_dropped)
{
    const uint8_t program[] = {SET_ADDRESS(1), 4, 9, INLINED(1, 0), ROW(1), 2, 16, INLINED(1, 99), ROW(1), END(16)};
    uint8_t section[256];
    struct line_table table = decode(section, build_unit(program, sizeof program, section));
    assert_int_equal(line_table_find(&table, 0x100)->caller, 0);
    assert_int_equal(line_table_find(&table, 0x100)->file, LINE_NO_FILE);
    assert_null(line_table_find(&table, 0x110)->function);
    line_table_deinit(&table);
}

TEST(a_damaged_unit_does_not_hide_the_next)
{
    const uint8_t first[] = {SET_ADDRESS(1), 200, END(16)}, second[] = {SET_ADDRESS(2), ROW(6), END(16)};
    uint8_t section[512];
    size_t size = build_unit(first, sizeof first, section);
    size += build_unit(second, sizeof second, section + size);
    section[LINE_RANGE_AT] = 0;
    struct line_table table = decode(section, size);
    assert_int_equal(table.sequences.count, 1);
    assert_int_equal(line_table_find(&table, 0x200)->line, 7);
    line_table_deinit(&table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_repeated_row_does_not_count_towards_call_sites),
        cmocka_unit_test(impossible_references_are_dropped),
        cmocka_unit_test(a_damaged_unit_does_not_hide_the_next),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
