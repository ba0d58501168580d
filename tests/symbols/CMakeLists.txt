include(../image/fixtures.cmake)

set(sources ${CMAKE_CURRENT_SOURCE_DIR}/fixtures)
set(here ${CMAKE_CURRENT_BINARY_DIR})
set(fixtures)
nvcc_fixture(fixtures sm_90.cubin ${sources}/calls.cu -arch=sm_90 -cubin -lineinfo)
nvcc_fixture(fixtures sm_80.cubin ${sources}/calls.cu -arch=sm_80 -cubin -lineinfo)
nvcc_fixture(fixtures bare.cubin ${sources}/calls.cu -arch=sm_90 -cubin)
nvcc_fixture(fixtures debug.cubin ${sources}/calls.cu -arch=sm_90 -cubin -G)
nvcc_fixture(fixtures calls.ptx ${sources}/calls.cu -arch=sm_90 -ptx)
nvcc_fixture(fixtures from_ptx.cubin ${here}/calls.ptx -arch=sm_90 -cubin -lineinfo)
foreach(unit calls other_unit)
    nvcc_fixture(fixtures ${unit}.cubin ${sources}/${unit}.cu -arch=sm_90 -cubin -rdc=true -lineinfo)
    nvcc_fixture(fixtures ${unit}_debug.cubin ${sources}/${unit}.cu -arch=sm_90 -cubin -rdc=true -G)
endforeach()
nvcc_fixture(fixtures linked.cubin "${here}/calls.cubin;${here}/other_unit.cubin" -arch=sm_90 -cubin -dlink)
nvcc_fixture(fixtures linked_debug.cubin "${here}/calls_debug.cubin;${here}/other_unit_debug.cubin"
             -arch=sm_90 -cubin -dlink -G)
find_program(GCC gcc REQUIRED) # addr2line, the judge, misreads clang's DWARF 5
foreach(version 4 5)
    add_custom_command(
        OUTPUT host_dwarf${version}
        COMMAND ${GCC} -O2 -gdwarf-${version} -Wl,--build-id ${sources}/host.c -o host_dwarf${version}
        DEPENDS ${sources}/host.c)
    list(APPEND fixtures host_dwarf${version})
endforeach()
add_custom_target(symbols_fixtures DEPENDS ${fixtures})

unit_test(demangle SOURCES demangle_test.c LIBRARIES gmc_symbols)
unit_test(line_program SOURCES line_program_test.c LIBRARIES gmc_symbols)
unit_test(variables SOURCES variables_test.c LIBRARIES gmc_symbols)
add_dependencies(test_variables symbols_fixtures)

add_executable(symbolize symbolize.c)
target_link_libraries(symbolize PRIVATE gmc_symbols ${CMOCKA_LIBRARY})
add_dependencies(symbolize symbols_fixtures)
add_dependencies(unit_tests symbolize)
add_test(NAME symbols COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/test_symbols.py)
set_tests_properties(symbols PROPERTIES LABELS unit ENVIRONMENT NVDISASM=${NVDISASM})
