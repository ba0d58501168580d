# A user's project, for test_install.py.
cmake_minimum_required(VERSION 3.19)
project(consumer LANGUAGES NONE)
find_package(gmemcheck 0.1 REQUIRED)
set(MEMORYCHECK_COMMAND ${GMEMCHECK_COMPUTE_SANITIZER})
set(MEMORYCHECK_COMMAND_OPTIONS "--leak-check full --require-cuda-init no")
include(CTest)

add_executable(shell IMPORTED)
set_target_properties(shell PROPERTIES IMPORTED_LOCATION /bin/sh)
gmemcheck_add_test(NAME arguments_arrive_whole OPTIONS --require-cuda-init no
                   COMMAND shell -c "true; test \"$0|$1|$2|$3\" = 'a b||[|c'" "a b" "" "[" c)
gmemcheck_add_test(NAME no_cuda_is_no_pass COMMAND true)
set_tests_properties(no_cuda_is_no_pass PROPERTIES WILL_FAIL ON)
add_test(NAME plain COMMAND true)
