add_executable(embed_slow_path embed.c)
target_link_libraries(embed_slow_path PRIVATE gmc_image gmc_sass)

# The architectures of the table that this toolkit can compile for.
execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} --list-gpu-code OUTPUT_VARIABLE known)
file(STRINGS ${PROJECT_SOURCE_DIR}/include/gmemcheck/archs.def rows REGEX "^ARCH")
foreach(row ${rows})
    string(REGEX MATCH "[0-9]+" sm "${row}")
    if(NOT known MATCHES "sm_${sm}\n")
        message(STATUS "This toolkit cannot compile for sm_${sm}, so gmemcheck will not support it")
        continue()
    endif()
    # As a tools patch, the code uses no uniform registers and no constant bank of its own.
    add_custom_command(
        OUTPUT slow_path_${sm}.cubin
        COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -cubin -arch=sm_${sm} -std=c++17 -maxrregcount=24
                --keep-device-functions -Xptxas --compile-as-tools-patch -I${PROJECT_SOURCE_DIR}/include
                -MD -MF slow_path_${sm}.d ${CMAKE_CURRENT_SOURCE_DIR}/slow_path.cu -o slow_path_${sm}.cubin
        DEPENDS slow_path.cu
        DEPFILE slow_path_${sm}.d)
    list(APPEND cubins slow_path_${sm}.cubin)
endforeach()
add_custom_command(
    OUTPUT slow_path_code.inc
    COMMAND embed_slow_path slow_path_code.inc ${cubins}
    DEPENDS embed_slow_path ${cubins})

add_library(gmc_slow_path STATIC slow_path_code.c slow_path_code.inc)
target_include_directories(gmc_slow_path PUBLIC ${PROJECT_SOURCE_DIR} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
