# device_code(OUTPUT SOURCE nvcc flags...)
set(images)
macro(device_code output source)
    add_custom_command(OUTPUT ${output}
        COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -arch=sm_90 ${ARGN} -o ${output} ${CMAKE_CURRENT_SOURCE_DIR}/${source}
        DEPENDS ${source} VERBATIM)
    list(APPEND images ${output})
endmacro()

device_code(kernels.cubin kernels.cu -cubin -lineinfo)
device_code(kernels.fatbin kernels.cu -fatbin -lineinfo)
device_code(two.fatbin kernels.cu -fatbin -gencode=arch=compute_80,code=sm_80)
device_code(kernels.ptx kernels.cu -ptx -lineinfo)
device_code(kernels.o kernels.cu -c)
device_code(relocatable.o kernels.cu -dc)
device_code(debug.cubin debug.cu -cubin -G)
device_code(application.cubin application.cu -cubin -lineinfo)

add_executable(application application.c core_writer.c speaker.c)
target_compile_options(application PRIVATE -g)
target_include_directories(application SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(application PRIVATE driver_double Threads::Threads ${CMAKE_DL_LIBS})

add_executable(scenarios scenarios.c speaker.c)
target_compile_options(scenarios PRIVATE -g)
target_link_options(scenarios PRIVATE -pie)
target_link_libraries(scenarios PRIVATE ${CMAKE_DL_LIBS})

add_library(nvml_double MODULE nvml_double.c)
set_target_properties(nvml_double PROPERTIES OUTPUT_NAME nvidia-ml SUFFIX .so.1 C_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/nvml)

add_executable(static_program plain_program.c)
target_compile_options(static_program PRIVATE -fno-sanitize=all)
target_link_options(static_program PRIVATE -fno-sanitize=all -static)

add_executable(sanitized_program plain_program.c)
target_compile_options(sanitized_program PRIVATE -fsanitize=address)
target_link_options(sanitized_program PRIVATE -fsanitize=address)

add_library(idle_driver SHARED idle_driver.c)
target_link_options(idle_driver PRIVATE LINKER:-Bsymbolic-functions)
set_target_properties(idle_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 C_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/idle)

add_custom_target(cli_fixtures ALL
    DEPENDS ${images} application nvml_double scenarios static_program sanitized_program idle_driver)

foreach(part options program findings processes inspect consumers application self_test)
    add_test(NAME cli_${part} COMMAND Python3::Interpreter -B -m unittest test_${part}
        WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    set_tests_properties(cli_${part} PROPERTIES
        ENVIRONMENT "GMEMCHECK_BUILD=${PROJECT_BINARY_DIR};NVDISASM=${NVDISASM};CTEST=${CMAKE_CTEST_COMMAND}" LABELS cli)
endforeach()
