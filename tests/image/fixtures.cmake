# nvcc_fixture(LIST OUTPUT SOURCE FLAGS...): builds OUTPUT in the current binary folder and appends it to LIST.
function(nvcc_fixture list output source)
    add_custom_command(
        OUTPUT ${output}
        COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -Xnvlink=--suppress-stack-size-warning
                -Xptxas=--suppress-stack-size-warning ${ARGN} ${source} -o ${output}
        DEPENDS ${source}
        COMMAND_EXPAND_LISTS VERBATIM)
    set(${list} ${${list}} ${CMAKE_CURRENT_BINARY_DIR}/${output} PARENT_SCOPE)
endfunction()
