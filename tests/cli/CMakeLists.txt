set(images)
foreach(kind cubin fatbin ptx o)
    string(REGEX REPLACE "^o$" "c" mode ${kind})
    add_custom_command(OUTPUT kernels.${kind}
        COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -${mode} -arch=sm_90 -lineinfo -o kernels.${kind}
                ${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu
        DEPENDS kernels.cu VERBATIM)
    list(APPEND images kernels.${kind})
endforeach()

add_executable(scenarios scenarios.c speaker.c)
target_compile_options(scenarios PRIVATE -g)
target_link_options(scenarios PRIVATE -pie)
target_link_libraries(scenarios PRIVATE ${CMAKE_DL_LIBS})

add_executable(static_program plain_program.c)
target_compile_options(static_program PRIVATE -fno-sanitize=all)
target_link_options(static_program PRIVATE -fno-sanitize=all -static)

add_executable(sanitized_program plain_program.c)
target_compile_options(sanitized_program PRIVATE -fsanitize=address)
target_link_options(sanitized_program PRIVATE -fsanitize=address)

add_custom_target(cli_fixtures ALL DEPENDS ${images} scenarios static_program sanitized_program)

foreach(part options program findings processes inspect consumers)
    add_test(NAME cli_${part} COMMAND Python3::Interpreter -B -m unittest test_${part}
        WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    set_tests_properties(cli_${part} PROPERTIES
        ENVIRONMENT "GMEMCHECK_BUILD=${PROJECT_BINARY_DIR};NVDISASM=${NVDISASM};CTEST=${CMAKE_CTEST_COMMAND}" LABELS cli)
endforeach()
