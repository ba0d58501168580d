find_library(ELF_LIBRARY elf REQUIRED)
find_library(LZ4_LIBRARY lz4 REQUIRED)
find_library(ZSTD_LIBRARY zstd REQUIRED)

# For the preloaded library, which links nothing but the C library.
add_library(gmc_image_extent STATIC attributes.c compat.c extent.c fatbin.c)

add_library(gmc_image STATIC cubin.c cubin_elf.c cubin_write.c elf_output.c host_file.c image.c mercury.c padding.c
    ptx.c)
target_link_libraries(gmc_image PUBLIC gmc_base gmc_image_extent ${ELF_LIBRARY} PRIVATE ${LZ4_LIBRARY} ${ZSTD_LIBRARY})
