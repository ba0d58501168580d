# The OpenACC and OpenMP programs need gcc's nvptx offloading (Debian: gfortran, gcc-12-offload-nvptx). Their runtime
# libraries are copied beside them, so that the folder runs on a machine without that compiler.
find_program(OFFLOAD_FORTRAN gfortran)
if(NOT OFFLOAD_FORTRAN)
    return()
endif()

function(find_runtime_library name result)
    execute_process(COMMAND ${OFFLOAD_FORTRAN} -print-file-name=${name} OUTPUT_VARIABLE path
        OUTPUT_STRIP_TRAILING_WHITESPACE)
    set(${result} ${path} PARENT_SCOPE)
endfunction()

find_runtime_library(accel/nvptx-none/mkoffload offload_compiler)
if(NOT IS_ABSOLUTE "${offload_compiler}")
    return()
endif()

set(folder ${bin}/offload)
file(MAKE_DIRECTORY ${folder})
set(files)
foreach(name libgomp.so.1 libgomp-plugin-nvptx.so.1 libgfortran.so.5 libquadmath.so.0)
    find_runtime_library(${name} path)
    if(IS_ABSOLUTE "${path}")
        add_custom_command(OUTPUT ${folder}/${name} COMMAND ${CMAKE_COMMAND} -E copy ${path} ${folder}/${name} VERBATIM)
        list(APPEND files ${folder}/${name})
    endif()
endforeach()

# An old-style RPATH also serves libgomp's dlopen of its plugin.
function(offload_program name source flag)
    add_custom_command(OUTPUT ${folder}/${name}
        COMMAND ${OFFLOAD_FORTRAN} -O2 -g -Wall -no-pie ${flag} -foffload=nvptx-none
                -foffload-options=nvptx-none=-misa=sm_80 "-Wl,--disable-new-dtags,-rpath,$ORIGIN"
                ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${folder}/${name}
        DEPENDS ${source} VERBATIM)
endfunction()

offload_program(openacc test_openacc.f90 -fopenacc)
offload_program(openmp test_openmp.c -fopenmp)
add_custom_target(gpu_offload DEPENDS ${files} ${folder}/openacc ${folder}/openmp)
add_dependencies(gpu_programs gpu_offload)
