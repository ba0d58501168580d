include_directories(SYSTEM ${CUDAToolkit_INCLUDE_DIRS})

# -Bsymbolic keeps its calls of its own functions away from the hooks, as in the real driver.
add_library(driver_double SHARED double/code.c double/context.c double/memory.c)
target_link_libraries(driver_double PRIVATE gmc_base gmc_image_extent Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(driver_double PRIVATE LINKER:-Bsymbolic-functions)
set_target_properties(driver_double PROPERTIES OUTPUT_NAME cuda SOVERSION 1 C_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/driver)

add_library(torch_double MODULE torch_double.c)
set_target_properties(torch_double PROPERTIES OUTPUT_NAME c10_cuda C_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/torch/lib LINK_OPTIONS LINKER:-soname,libc10_cuda.so)

add_library(cupti_double MODULE cupti_double.c)
set_target_properties(cupti_double PROPERTIES C_VISIBILITY_PRESET default LINK_OPTIONS LINKER:-soname,libcupti.so.13)

# Only its name matters.
add_library(jax_double MODULE cupti_double.c)
set_target_properties(jax_double PROPERTIES PREFIX "" OUTPUT_NAME xla_cuda_plugin)

# Linking the library before the driver gives the same order of lookup as preloading it.
add_library(preload_harness STATIC harness.c steps.c)
target_link_libraries(preload_harness PUBLIC gmemcheck_preload driver_double gmc_base Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(preload_harness PUBLIC
    LIBRARY_PATH="$<TARGET_FILE:gmemcheck_preload>" DOUBLE_PATH="$<TARGET_FILE:driver_double>"
    CUPTI_PATH="$<TARGET_FILE:cupti_double>" JAX_PATH="$<TARGET_FILE:jax_double>"
    PYTHON_PATH="${Python3_EXECUTABLE}" TORCH_ROOT="${CMAKE_CURRENT_BINARY_DIR}/torch")
add_dependencies(preload_harness cupti_double jax_double torch_double)

foreach(part process memory launch graphs findings pools)
    unit_test(preload_${part} SOURCES test_${part}.c LIBRARIES preload_harness)
endforeach()

add_test(NAME preload_exports COMMAND Python3::Interpreter -B -m unittest test_exports
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(preload_exports PROPERTIES ENVIRONMENT
    "GMEMCHECK_LIBRARY=$<TARGET_FILE:gmemcheck_preload>;CUDA_DRIVER_STUB=$<TARGET_FILE:CUDA::cuda_driver>")
