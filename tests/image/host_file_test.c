#include "support.h"

#include <sys/mman.h>

#include "image/host_file.h"

/* A fatbin with no wrapper in .rodata, as cuSPARSE has, after a magic number that begins none. */
__asm__(".pushsection .rodata\n"
        ".long 0xba55ed50, 1, 2, 3, 4, 5\n"
        ".incbin \"packed.fatbin\"\n"
        ".popsection");

/* How many times the file has the kernel named "stack" for sm_90. */
static int copies_in(const char *path)
{
    struct host_file file;
    assert_ok(host_file_open(path, &file));
    int copies = 0;
    ARRAY_EACH (embedded, file.images) {
        struct image image;
        struct cubin *cubin;
        assert_ok(image_unpack(embedded->bytes, embedded->size, 90, &image));
        assert_ok(cubin_open(image.bytes, image.size, &cubin));
        ARRAY_EACH (function, cubin->functions)
            copies += !strcmp(function->name, "stack");
        cubin_close(cubin);
        image_deinit(&image);
    }
    host_file_close(&file);
    return copies;
}

TEST(every_kind_of_file_gives_its_code_once)
{
    const char *const files[] = {"sm_90.cubin",   "packed.fatbin",     "kernels.o",     "libkernels.a",
                                 "relocatable.o", "librelocatable.so", "/proc/self/exe"};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        assert_int_equal(copies_in(files[i]), 1);
    assert_int_equal(copies_in("/bin/sh"), 0);
}

TEST(architectures_are_listed)
{
    struct host_file file;
    bool found[IMAGE_SM_LIMIT];
    assert_ok(host_file_open("packed.fatbin", &file));
    embedded_image_architectures(file.images.items, found);
    for (unsigned sm = 0; sm < IMAGE_SM_LIMIT; sm++)
        assert_int_equal(found[sm], sm == 80 || sm == 90);
    host_file_close(&file);
}

static struct error *open_bytes(const void *bytes, size_t size)
{
    int fd = memfd_create("damaged", 0);
    assert_int_equal(write(fd, bytes, size), size);
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
    struct error *err = host_file_open(path, &(struct host_file){0});
    close(fd);
    return err;
}

TEST(damaged_files_are_refused)
{
    const char *const files[] = {"packed.fatbin", "kernels.o", "libkernels.a", "librelocatable.so"};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        struct bytes file = read_file(files[i]);
        assert_error(open_bytes(file.data, file.size / 2), "truncated");
        assert_error(open_bytes(file.data, file.size - 8), "truncated");
        free(file.data);
    }
    struct bytes object = read_file("kernels.o");
    uint8_t *fatbin = memmem(object.data, object.size, "\x50\xed\x55\xba", 4);
    fatbin[15] = 1;
    assert_error(open_bytes(object.data, object.size), "truncated or corrupt");
    fatbin[0] = 0;
    assert_error(open_bytes(object.data, object.size), "holds no fatbin");
    free(object.data);
}

TEST(other_files_are_refused)
{
    assert_error(open_bytes("", 0), "empty");
    assert_error(open_bytes("#!/bin/sh\n", 10), "not an executable");
    assert_error(host_file_open(".", &(struct host_file){0}), "not a regular file");
    assert_error(host_file_open("missing", &(struct host_file){0}), "missing: No such file");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_file_gives_its_code_once),
        cmocka_unit_test(architectures_are_listed),
        cmocka_unit_test(damaged_files_are_refused),
        cmocka_unit_test(other_files_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
