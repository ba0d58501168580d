include(../image/fixtures.cmake)

foreach(tool sample decode encode)
    add_executable(sass_${tool} ${tool}.c)
    set_target_properties(sass_${tool} PROPERTIES OUTPUT_NAME ${tool})
    target_link_libraries(sass_${tool} PRIVATE gmc_instrument gmc_sass gmc_image)
endforeach()

# The architectures with libraries of their own, as far as this toolkit knows them.
execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} --list-gpu-code OUTPUT_VARIABLE known)
set(JUDGED_SMS)
foreach(sm 75 80 86 89 90 100 103 120)
    if(known MATCHES "sm_${sm}\n")
        list(APPEND JUDGED_SMS ${sm})
    endif()
endforeach()
set(JUDGED_SMS ${JUDGED_SMS} PARENT_SCOPE)

set(forms ${CMAKE_CURRENT_SOURCE_DIR}/fixtures/forms.cu)
set(fixtures)
foreach(sm ${JUDGED_SMS})
    string(REGEX REPLACE "^1..$" "\\0a" specific ${sm})
    nvcc_fixture(fixtures forms_${sm}_optimized.cubin ${forms} -arch=sm_${specific} -cubin)
    if(NOT sm MATCHES "86|89|103")
        nvcc_fixture(fixtures forms_${sm}_debug.cubin ${forms} -arch=sm_${sm} -cubin -G)
        nvcc_fixture(fixtures unlinked_${sm}.cubin ${forms} -arch=sm_${sm} -cubin -rdc=true)
        nvcc_fixture(fixtures forms_${sm}_linked.cubin ${CMAKE_CURRENT_BINARY_DIR}/unlinked_${sm}.cubin -arch=sm_${sm}
                     -cubin -dlink)
    endif()
endforeach()
add_custom_target(sass_fixtures ALL DEPENDS ${fixtures})

# judge_test(NAME SCRIPT): the test NAME_smNN for each architecture. See README.md.
function(judge_test name script)
    foreach(sm ${JUDGED_SMS})
        add_test(NAME ${name}_sm${sm}
            COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/${script} --sm ${sm} --nvdisasm ${NVDISASM}
                    --tools ${PROJECT_BINARY_DIR}/tests/sass --libraries ${CUDAToolkit_LIBRARY_DIR})
        set_tests_properties(${name}_sm${sm} PROPERTIES LABELS sass SKIP_RETURN_CODE 77 DISABLED $<NOT:$<BOOL:${NVDISASM}>>
            ENVIRONMENT PYTHONPATH=${CMAKE_CURRENT_FUNCTION_LIST_DIR})
    endforeach()
endfunction()

judge_test(encoder test_encoder.py)
judge_test(decoder test_decoder.py)
