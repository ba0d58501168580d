include(../gpu/cuda_program.cmake)

set(flags -O3 -lineinfo --extended-lambda ${GPU_TEST_SASS})
cuda_program(bench_kernels OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/bin/kernels FLAGS ${flags}
    SOURCES main.cu streaming.cu collective.cu dense.cu irregular.cu host.cu)
add_custom_target(bench_programs DEPENDS bench_kernels)

if(TARGET CUDA::cublas)
    cuda_program(bench_cublas OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/bin/cublas FLAGS ${flags}
        SOURCES main.cu cublas.cu LINK -lcublas)
    add_dependencies(bench_programs bench_cublas)
endif()
