# gmc_self_test: the self-test's kernels as a fatbin, for each supported architecture that this toolkit knows.
execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} --list-gpu-code OUTPUT_VARIABLE known)
file(STRINGS ${PROJECT_SOURCE_DIR}/include/gmemcheck/archs.def rows REGEX "^ARCH")
set(targets)
foreach(row ${rows})
    string(REGEX MATCH "[0-9]+" sm "${row}")
    # From sm_100 on, code need not be fit for the later GPUs of its family.
    string(REGEX REPLACE "^(1.)0$" "\\1[03]" pattern ${sm})
    string(REGEX MATCHALL "sm_${pattern}\n" names "${known}")
    list(TRANSFORM names REPLACE "sm_([0-9]+)\n" "-gencode=arch=compute_\\1,code=sm_\\1")
    list(APPEND targets ${names})
endforeach()
list(REMOVE_DUPLICATES targets)

set(fatbin ${CMAKE_CURRENT_BINARY_DIR}/self_test.fatbin)
add_custom_command(
    OUTPUT ${fatbin}
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -fatbin ${targets} -std=c++17 -Xfatbin=-compress-all
            -Xptxas=--suppress-stack-size-warning ${CMAKE_CURRENT_LIST_DIR}/self_test.cu -o ${fatbin}
    DEPENDS ${CMAKE_CURRENT_LIST_DIR}/self_test.cu ${CMAKE_CURRENT_LIST_DIR}/self_test.h
    VERBATIM)
add_library(gmc_self_test STATIC ${CMAKE_CURRENT_LIST_DIR}/self_test_image.c)
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/self_test_image.c PROPERTIES OBJECT_DEPENDS ${fatbin})
target_compile_definitions(gmc_self_test PRIVATE SELF_TEST_FATBIN="${fatbin}")
target_include_directories(gmc_self_test PUBLIC ${PROJECT_SOURCE_DIR})
