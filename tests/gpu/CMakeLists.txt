include(cuda_program.cmake)

set(bin ${CMAKE_CURRENT_BINARY_DIR}/bin)
add_custom_target(gpu_programs)

# The runner reads markers from these copies, so that line numbers agree with the programs wherever they are taken.
add_custom_target(gpu_markers COMMAND ${CMAKE_COMMAND} -E rm -rf ${bin}/cases
    COMMAND ${CMAKE_COMMAND} -E copy_directory ${CMAKE_CURRENT_SOURCE_DIR}/cases ${bin}/cases VERBATIM)

# case_program(BUILD CASES ... FLAGS ... [LINK ...]): bin/BUILD, with the named files of cases/.
function(case_program build)
    cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "CASES;FLAGS;LINK")
    list(TRANSFORM ARG_CASES REPLACE ".+" "cases/\\0.cu")
    cuda_program(gpu_${build} OUTPUT ${bin}/${build} SOURCES case.cu ${ARG_CASES}
        FLAGS --extended-lambda -Xcompiler=-g1 ${ARG_FLAGS} LINK -lcuda ${ARG_LINK})
    add_dependencies(gpu_${build} gpu_markers)
    add_dependencies(gpu_programs gpu_${build})
endfunction()

set(device_cases spaces addressing atomics control pressure async_copies clusters exceptions heap stack)
set(host_cases memory lifetimes handovers launches captures host_calls)
set(optimized -O3 -lineinfo ${GPU_TEST_SASS})

case_program(optimized CASES ${device_cases} ${host_cases} loaders processes full_parameters FLAGS ${optimized})
case_program(debug CASES ${device_cases} FLAGS -G -Xptxas=--suppress-stack-size-warning ${GPU_TEST_SASS})
case_program(rdc CASES ${device_cases} ${host_cases} FLAGS ${optimized} -rdc=true -Xnvlink=--suppress-stack-size-warning)
case_program(nested CASES nested FLAGS ${optimized} -rdc=true)
case_program(nested_debug CASES nested FLAGS -G -rdc=true -Xnvlink=--suppress-stack-size-warning ${GPU_TEST_SASS})
case_program(ptx CASES ${device_cases} memory FLAGS -O3 -lineinfo -DPTX_ALONE ${GPU_TEST_PTX})
case_program(shared_runtime CASES ${host_cases} FLAGS ${optimized} -cudart=shared --default-stream=per-thread)
case_program(libraries CASES algorithms compilers FLAGS ${optimized} LINK -lnvrtc -lnvJitLink)

set(GMEMCHECK_TEST_SEED 1 CACHE STRING "Seed of the generated kernels in the differential GPU test")
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated_kernels.inc)
add_custom_command(OUTPUT ${generated}
    COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/generate.py --seed ${GMEMCHECK_TEST_SEED} ${generated}
    DEPENDS generate.py VERBATIM)
add_custom_target(gpu_generated_source DEPENDS ${generated})
case_program(generated CASES generated FLAGS -lineinfo ${GPU_TEST_SASS} -I${CMAKE_CURRENT_BINARY_DIR}
    -Xcompiler=-Wno-unused-parameter)
add_dependencies(gpu_generated gpu_generated_source)

# loader_image(NAME FLAGS...): cases/loaders.cu as an image that its own cases load.
function(loader_image name)
    add_custom_command(OUTPUT ${bin}/${name}
        COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -std=c++17 -lineinfo -I${CMAKE_CURRENT_SOURCE_DIR} ${ARGN}
                ${CMAKE_CURRENT_SOURCE_DIR}/cases/loaders.cu -o ${bin}/${name}
        DEPENDS cases/loaders.cu case.h VERBATIM)
    add_custom_target(gpu_${name} DEPENDS ${bin}/${name})
    add_dependencies(gpu_optimized gpu_${name})
endfunction()

set(old -gencode=arch=compute_80,code=[sm_80,compute_80])
loader_image(loaders.cubin -cubin -arch=sm_90)
loader_image(loaders.relocatable -cubin -arch=sm_90 -rdc=true)
loader_image(loaders.ptx -ptx -arch=compute_90)
loader_image(loaders.fatbin -fatbin -Xfatbin=-compress-all ${old} -gencode=arch=compute_90,code=sm_90)
loader_image(loaders.old.fatbin -fatbin ${old} -gencode=arch=compute_75,code=compute_75)

add_subdirectory(frameworks)

# The programs take a minute to build, so only a machine that can run them does so.
set(suite ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/suite.py --gmemcheck ${GMEMCHECK_BIN_DIR}/gmemcheck
    --binaries ${bin} --audit --build ${PROJECT_BINARY_DIR})
add_test(NAME gpu_cases COMMAND ${suite})
add_test(NAME gpu_frameworks COMMAND ${suite} --frameworks)
set_tests_properties(gpu_cases gpu_frameworks PROPERTIES LABELS gpu SKIP_RETURN_CODE 77 RUN_SERIAL ON)
add_test(NAME gpu_suite_itself COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/test_suite.py)
