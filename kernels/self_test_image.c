/* Holds the self-test's fatbin, whose path the build gives. */
__asm__(".pushsection .rodata\n"
        ".balign 16\n"
        ".globl self_test_fatbin, self_test_fatbin_end\n"
        ".hidden self_test_fatbin, self_test_fatbin_end\n"
        "self_test_fatbin:\n"
        ".incbin \"" SELF_TEST_FATBIN "\"\n"
        "self_test_fatbin_end:\n"
        ".popsection");
