add_executable(embed_slow_path embed.c)
target_link_libraries(embed_slow_path PRIVATE gmc_image gmc_sass)

# As a tools patch, the code uses no uniform registers and no constant bank of its own.
add_custom_command(
    OUTPUT slow_path.cubin
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -cubin -arch=sm_90 -std=c++17 -maxrregcount=24 --keep-device-functions
            -Xptxas --compile-as-tools-patch -I${PROJECT_SOURCE_DIR}/include -MD -MF slow_path.d
            ${CMAKE_CURRENT_SOURCE_DIR}/slow_path.cu -o slow_path.cubin
    DEPENDS slow_path.cu
    DEPFILE slow_path.d)
add_custom_command(
    OUTPUT slow_path_code.c
    COMMAND embed_slow_path slow_path.cubin slow_path_code.c
    DEPENDS embed_slow_path slow_path.cubin)

add_library(gmc_slow_path STATIC slow_path_code.c)
target_include_directories(gmc_slow_path PUBLIC ${PROJECT_SOURCE_DIR})
