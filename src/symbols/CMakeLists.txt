find_library(DWARF_LIBRARY dwarf REQUIRED)

add_library(gmc_symbols STATIC
    calls.c core_dump.c cubin_dwarf.c debug_info.c debug_section.c demangle.c device.c die.c frame_table.c frames.c
    host.c host_elf.c line_program.c line_table.c stack_variables.c unwind.c variables.c)
# libsupc++ has __cxa_demangle without the rest of the C++ library.
target_link_libraries(gmc_symbols PUBLIC gmc_image PRIVATE ${DWARF_LIBRARY} supc++)
