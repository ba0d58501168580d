set(GPU_TEST_SASS -gencode=arch=compute_90a,code=sm_90a)
set(GPU_TEST_PTX -gencode=arch=compute_90a,code=compute_90a)

# cuda_program(TARGET OUTPUT file SOURCES ... FLAGS ... [LINK ...]): builds a program with nvcc as a user would, free of
# the project's own flags. FLAGS go to both the compile and the link commands.
function(cuda_program target)
    cmake_parse_arguments(PARSE_ARGV 1 PROGRAM "" "OUTPUT" "SOURCES;FLAGS;LINK")
    set(nvcc ${CUDAToolkit_NVCC_EXECUTABLE} -std=c++17 ${PROGRAM_FLAGS})
    set(folder ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${target}.objects)
    get_filename_component(destination ${PROGRAM_OUTPUT} DIRECTORY)
    file(MAKE_DIRECTORY ${folder} ${destination})
    set(objects)
    foreach(source ${PROGRAM_SOURCES})
        get_filename_component(name ${source} NAME_WE)
        get_filename_component(path ${source} ABSOLUTE)
        set(object ${folder}/${name}.o)
        add_custom_command(OUTPUT ${object}
            COMMAND ${nvcc} -Xcompiler=-Wall,-Wextra -I${CMAKE_CURRENT_FUNCTION_LIST_DIR} -MD -MF ${object}.d
                    -c ${path} -o ${object}
            DEPENDS ${path} DEPFILE ${object}.d COMMENT "Compiling ${source} for ${target}" VERBATIM)
        list(APPEND objects ${object})
    endforeach()
    add_custom_command(OUTPUT ${PROGRAM_OUTPUT}
        COMMAND ${nvcc} ${objects} -L${CUDAToolkit_LIBRARY_DIR} -L${CUDAToolkit_LIBRARY_DIR}/stubs
                -Xlinker=--enable-new-dtags,-rpath,${CUDAToolkit_LIBRARY_DIR} ${PROGRAM_LINK} -o ${PROGRAM_OUTPUT}
        DEPENDS ${objects} COMMENT "Linking ${target}" VERBATIM)
    add_custom_target(${target} DEPENDS ${PROGRAM_OUTPUT})
endfunction()
