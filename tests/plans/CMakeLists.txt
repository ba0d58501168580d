include(../image/fixtures.cmake)

set(fixtures)
set(architectures 75 80 90)
if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.9)
    list(APPEND architectures 100 120)
endif()
foreach(sm ${architectures})
    nvcc_fixture(fixtures sm_${sm}.cubin ${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu -arch=sm_${sm} -cubin)
endforeach()
add_custom_target(plan_fixtures DEPENDS ${fixtures})

unit_test(plans SOURCES plans_test.c LIBRARIES gmc_instrument ARGS ${fixtures})
add_dependencies(test_plans plan_fixtures)
