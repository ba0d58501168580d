find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)
find_library(CMOCKA_LIBRARY cmocka REQUIRED)
find_program(NVDISASM nvdisasm HINTS ${CUDAToolkit_BIN_DIR})

# unit_test(NAME SOURCES ... LIBRARIES ... [ARGS ...]): a cmocka program, built as test_NAME. These run again under the
# sanitizers, where only unit_tests is built, so make test_NAME depend on any file that it reads.
add_custom_target(unit_tests)
function(unit_test name)
    cmake_parse_arguments(PARSE_ARGV 1 TEST "" "" "SOURCES;LIBRARIES;ARGS")
    add_executable(test_${name} ${TEST_SOURCES})
    target_link_libraries(test_${name} PRIVATE ${TEST_LIBRARIES} ${CMOCKA_LIBRARY})
    add_dependencies(unit_tests test_${name})
    add_test(NAME ${name} COMMAND test_${name} ${TEST_ARGS})
    set_tests_properties(${name} PROPERTIES LABELS unit)
endfunction()

foreach(part image sass instrument symbols fuzz report preload cli gpu bench install)
    add_subdirectory(${part})
endforeach()
