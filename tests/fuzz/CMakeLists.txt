# The targets become programs only in a tree that is built for them, and are merely compiled in any other:
#   CC=clang cmake -B build/fuzz \
#       -DCMAKE_C_FLAGS="-fsanitize=address,undefined,fuzzer-no-link \
#                        -fno-sanitize=pointer-overflow -fno-sanitize-recover=all"
#   cmake --build build/fuzz --target unit_tests && ctest --test-dir build/fuzz -R fuzz_
set(GMEMCHECK_FUZZ_LIMIT "" CACHE STRING "Replaces each fuzz test's short run, as in -max_total_time=600")

# fuzz_target(NAME SOURCES ... LIBRARIES ... [SEEDS files] [DEPENDS targets] [RUNS count] [ARGS flags]): fuzz_NAME.
function(fuzz_target name)
    cmake_parse_arguments(PARSE_ARGV 1 FUZZ "" "RUNS" "SOURCES;LIBRARIES;SEEDS;DEPENDS;ARGS")
    set(target fuzz_${name})
    if(NOT CMAKE_C_FLAGS MATCHES "fuzzer-no-link")
        add_library(${target} OBJECT ${FUZZ_SOURCES})
        target_link_libraries(${target} PRIVATE ${FUZZ_LIBRARIES})
        return()
    endif()
    add_executable(${target} ${FUZZ_SOURCES})
    target_link_libraries(${target} PRIVATE ${FUZZ_LIBRARIES} -fsanitize=fuzzer)
    add_dependencies(unit_tests ${target} ${FUZZ_DEPENDS})
    if(FUZZ_SEEDS)
        list(JOIN FUZZ_SEEDS "," seeds)
        list(APPEND FUZZ_ARGS -seed_inputs=${seeds})
    endif()
    if(GMEMCHECK_FUZZ_LIMIT)
        list(APPEND FUZZ_ARGS ${GMEMCHECK_FUZZ_LIMIT})
    else()
        set(runs $<IF:$<BOOL:${FUZZ_RUNS}>,${FUZZ_RUNS},20000>)
        list(APPEND FUZZ_ARGS -seed=1 -runs=${runs})
    endif()
    add_test(NAME ${target} COMMAND ${target} -verbosity=0 -timeout=60 ${FUZZ_ARGS})
    set_tests_properties(${target} PROPERTIES LABELS unit)
endfunction()

set(images ${PROJECT_BINARY_DIR}/tests/image)
set(symbols ${PROJECT_BINARY_DIR}/tests/symbols)

foreach(cubin sm_90 linked)
    foreach(section line frame)
        set(seed ${CMAKE_CURRENT_BINARY_DIR}/${cubin}.${section})
        add_custom_command(
            OUTPUT ${seed}
            COMMAND ${CMAKE_OBJCOPY} -I elf64-little -O binary --only-section=.debug_${section}
                    --set-section-flags=.debug_${section}=alloc ${symbols}/${cubin}.cubin ${seed}
            DEPENDS symbols_fixtures)
        list(APPEND ${section}_seeds ${seed})
    endforeach()
endforeach()
add_custom_target(section_seeds DEPENDS ${line_seeds} ${frame_seeds})

set(cubin_seeds ${images}/sm_90.cubin ${images}/sm_80.cubin ${images}/linked.cubin ${images}/relocatable.cubin)
fuzz_target(fatbin SOURCES fatbin.c LIBRARIES gmc_image DEPENDS image_fixtures ARGS -malloc_limit_mb=2100
            SEEDS ${images}/packed.fatbin ${images}/kernels.o ${images}/libkernels.a)
fuzz_target(cubin SOURCES cubin.c LIBRARIES gmc_image SEEDS ${cubin_seeds} DEPENDS image_fixtures)
fuzz_target(rewrite SOURCES rewrite.c LIBRARIES gmc_instrument gmc_image SEEDS ${cubin_seeds} DEPENDS image_fixtures
            RUNS 1000)
fuzz_target(line_table SOURCES line_table.c LIBRARIES gmc_symbols SEEDS ${line_seeds} DEPENDS section_seeds)
fuzz_target(frame_table SOURCES frame_table.c LIBRARIES gmc_symbols SEEDS ${frame_seeds} DEPENDS section_seeds)
fuzz_target(backtrace SOURCES backtrace.c LIBRARIES gmc_symbols DEPENDS symbols_fixtures RUNS 2000
            SEEDS ${symbols}/sm_90.cubin ${symbols}/linked.cubin)
fuzz_target(core_dump SOURCES core_dump.c ../cli/core_writer.c LIBRARIES gmc_symbols RUNS 5000 ARGS -max_len=48)
fuzz_target(protocol SOURCES protocol.c LIBRARIES gmc_cli RUNS 1000 ARGS -len_control=0 -max_len=2048)
