#include "support.h"

#include <lz4.h>
#include <sys/mman.h>
#include <zstd.h>

#include "fatbin_builder.h"
#include "image/image.h"

#define NAMED(kind, sm, flags, name)           \
    {                                          \
        kind, sm, flags, name, sizeof(name), 0 \
    }

static void assert_choice(const byte_buffer *fatbin, unsigned sm, const char *name)
{
    struct image image;
    assert_ok(image_unpack(fatbin->items, fatbin->count, sm, &image));
    assert_string_equal(image.bytes, name);
    image_deinit(&image);
}

TEST(the_best_entry_is_chosen)
{
    const struct test_entry entries[] = {
        NAMED(ENTRY_LTO, 75, 0, "lto_75"),
        NAMED(ENTRY_PTX, 80, 0, "compute_80"),
        NAMED(ENTRY_CUBIN, 86, 0, "sm_86"),
        NAMED(ENTRY_CUBIN, 80, 0, "sm_80"),
        NAMED(ENTRY_CUBIN, 87, 0, "sm_87"),
        NAMED(ENTRY_CUBIN, 90, 0, "sm_90"),
        NAMED(ENTRY_CUBIN, 90, ENTRY_ARCH, "sm_90a"),
        NAMED(ENTRY_PTX, 90, 0, "compute_90"),
        NAMED(ENTRY_PTX, 90, ENTRY_ARCH, "compute_90a"),
        NAMED(ENTRY_CUBIN, 100, ENTRY_ARCH, "sm_100a"),
        NAMED(ENTRY_CUBIN, 100, ENTRY_FAMILY, "sm_100f"),
        NAMED(ENTRY_PTX, 100, ENTRY_FAMILY, "compute_100f"),
        NAMED(16, 120, 0, "unknown kind"),
    };
    byte_buffer fatbin = build_fatbin(entries, COUNT_OF(entries));
    assert_choice(&fatbin, 75, "lto_75");
    assert_choice(&fatbin, 80, "sm_80");
    assert_choice(&fatbin, 89, "sm_86");
    assert_choice(&fatbin, 90, "sm_90a");
    assert_choice(&fatbin, 100, "sm_100a");
    assert_choice(&fatbin, 103, "compute_100f"); /* nothing says that the cubin is fit for it */
    assert_choice(&fatbin, 120, "compute_90");
    assert_error(image_unpack(fatbin.items, fatbin.count, 70, &(struct image){0}), "no code for sm_70");

    struct image_extent extent;
    assert_int_equal(image_extent_find(fatbin.items, 90, true, &extent), IMAGE_OK);
    assert_string_equal(extent.bytes + 64, "compute_90a");
    free(fatbin.items);
}

TEST(ptx_comes_before_volta_code_on_turing)
{
    const struct test_entry entries[] = {NAMED(ENTRY_CUBIN, 70, 0, "sm_70"), NAMED(ENTRY_PTX, 70, 0, "compute_70")};
    for (size_t count = 1; count <= COUNT_OF(entries); count++) {
        byte_buffer fatbin = build_fatbin(entries, count);
        assert_choice(&fatbin, 75, entries[count - 1].payload);
        free(fatbin.items);
    }
}

TEST(nvcc_fatbins_unpack_through_a_wrapper)
{
    struct bytes fatbin = read_file("packed.fatbin");
    const struct {
        uint32_t magic, version;
        const void *fatbin, *more;
    } wrapper = {0x466243b1, 1, fatbin.data, NULL};
    for (unsigned sm = 80; sm <= 100; sm += 10) {
        struct image_extent extent;
        struct image image;
        assert_int_equal(image_extent_find(&wrapper, sm, false, &extent), IMAGE_OK);
        assert_true(extent.size < fatbin.size);
        assert_ok(image_unpack(extent.bytes, extent.size, sm, &image));
        assert_int_equal(image.kind, sm == 100 ? IMAGE_PTX : IMAGE_CUBIN);
        assert_int_equal(image_kind_of(image.bytes, image.size), image.kind);
        if (image.kind == IMAGE_PTX) {
            assert_int_equal(strlen((const char *)image.bytes), image.size);
        } else {
            struct cubin *cubin;
            assert_ok(cubin_open(image.bytes, image.size, &cubin));
            assert_int_equal(cubin->sm, sm);
            cubin_close(cubin);
        }
        image_deinit(&image);
    }
    free(fatbin.data);
}

static struct error *unpack_one(struct test_entry entry, const char *expected)
{
    byte_buffer fatbin = build_fatbin(&entry, 1);
    struct image image;
    struct error *err = image_unpack(fatbin.items, fatbin.count, 90, &image);
    if (!err)
        assert_string_equal(image.bytes, expected);
    image_deinit(&image);
    free(fatbin.items);
    return err;
}

TEST(packed_entries_must_give_what_they_claim)
{
    static const char text[] = ".version 8.0 .version 8.0 .version 8.0 .version 8.0";
    char lz4[128], zstd[128];
    const struct test_entry entries[] = {
        {ENTRY_PTX, 90, ENTRY_LZ4, lz4, LZ4_compress_default(text, lz4, sizeof text, sizeof lz4), sizeof text},
        {ENTRY_PTX, 90, ENTRY_ZSTD, zstd, ZSTD_compress(zstd, sizeof zstd, text, sizeof text, 1), sizeof text},
    };
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        struct test_entry entry = entries[i];
        assert_ok(unpack_one(entry, text));
        entry.size--;
        assert_error(unpack_one(entry, text), "data is corrupt");
        entry.size++;
        entry.unpacked_size++;
        assert_error(unpack_one(entry, text), "cannot unpack the code for sm_90");
        entry.unpacked_size = IMAGE_MAX_BYTES;
        assert_error(unpack_one(entry, text), "cannot give");
        entry.unpacked_size++;
        assert_error(unpack_one(entry, text), "limit of 2 GiB");
    }
}

TEST(truncated_fatbins_are_refused)
{
    struct bytes whole = read_file("packed.fatbin");
    for (size_t size = 4; size < whole.size; size += 13) {
        AUTO_FREE uint8_t *part = memcpy(xcalloc(size, 1), whole.data, size);
        assert_error(image_unpack(part, size, 90, &(struct image){0}), "truncated");
    }
    free(whole.data);
}

/* Measures an image that ends just before an unreadable page. */
static enum image_status measure(const void *bytes, size_t size, size_t *ret)
{
    size_t page = sysconf(_SC_PAGESIZE), room = ROUND_UP(size, page);
    uint8_t *memory = mmap(NULL, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(mprotect(memory + room, page, PROT_NONE), 0);
    struct image_extent extent;
    enum image_status status = image_extent_find(memcpy(memory + room - size, bytes, size), 90, false, &extent);
    *ret = extent.size;
    munmap(memory, room + page);
    return status;
}

TEST(bare_images_are_measured_without_reading_past_them)
{
    const char *const cubins[] = {"sm_90.cubin", "relocatable.cubin", "linked.cubin"};
    const char *const ptx[] = {".version 8.0", "\xef\xbb\xbf\r\n// a\r\n/* b\n*/\t.version 8.0\r\n"};
    const char *const neither[] = {"", "\x7f", "/*", "// .version", "hello"};
    size_t size;
    for (size_t i = 0; i < COUNT_OF(cubins); i++) {
        struct bytes cubin = read_file(cubins[i]);
        assert_int_equal(measure(cubin.data, cubin.size, &size), IMAGE_OK);
        assert_int_equal(size, cubin.size);
        free(cubin.data);
    }
    for (size_t i = 0; i < COUNT_OF(ptx); i++) {
        assert_int_equal(measure(ptx[i], strlen(ptx[i]) + 1, &size), IMAGE_OK);
        assert_int_equal(size, strlen(ptx[i]));
    }
    for (size_t i = 0; i < COUNT_OF(neither); i++)
        assert_int_equal(measure(neither[i], strlen(neither[i]) + 1, &size), IMAGE_UNRECOGNISED);
    assert_int_equal(image_extent_find(NULL, 90, false, &(struct image_extent){0}), IMAGE_UNRECOGNISED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_best_entry_is_chosen),
        cmocka_unit_test(ptx_comes_before_volta_code_on_turing),
        cmocka_unit_test(nvcc_fatbins_unpack_through_a_wrapper),
        cmocka_unit_test(packed_entries_must_give_what_they_claim),
        cmocka_unit_test(truncated_fatbins_are_refused),
        cmocka_unit_test(bare_images_are_measured_without_reading_past_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
