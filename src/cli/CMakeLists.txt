find_package(PkgConfig REQUIRED)
pkg_check_modules(CLI REQUIRED IMPORTED_TARGET libpcre2-8 libxxhash)

add_library(gmc_options STATIC help.c option_table.c options.c)
target_link_libraries(gmc_options PUBLIC gmc_base)

include(${PROJECT_SOURCE_DIR}/kernels/self_test.cmake)

add_library(gmc_cli STATIC
    channel.c child.c client.c describe_failure.c describe_fault.c describe_host.c descriptor.c environment.c
    exception.c fault_log.c filters.c inspect.c journal.c module.c module_cache.c module_info.c output.c
    patient_stream.c process.c procfs.c program.c ranks.c relay.c requests.c rewrite.c run.c sabotage.c
    self_test/first_run.c self_test/judge.c self_test/memory.c self_test/runner.c self_test/self_test.c
    self_test/trial.c server.c session.c stacks.c strays.c witness.c xid.c)
target_include_directories(gmc_cli SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(gmc_cli PUBLIC gmc_options gmc_instrument gmc_report gmc_symbols gmc_image gmc_self_test
    PRIVATE PkgConfig::CLI Threads::Threads ${CMAKE_DL_LIBS})

add_executable(gmemcheck main.c)
target_link_libraries(gmemcheck PRIVATE gmc_cli)
set_target_properties(gmemcheck PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${GMEMCHECK_BIN_DIR})

add_executable(signal-witness witness_main.c)
target_link_libraries(signal-witness PRIVATE gmc_base)
set_target_properties(signal-witness PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${GMEMCHECK_LIB_DIR})
add_dependencies(gmemcheck signal-witness)

add_executable(options_reference reference.c)
target_link_libraries(options_reference PRIVATE gmc_options)

set(manual ${PROJECT_BINARY_DIR}/share/man/man1/gmemcheck.1)
set(completion ${PROJECT_BINARY_DIR}/share/bash-completion/completions/gmemcheck)
foreach(format manual completion)
    cmake_path(GET ${format} PARENT_PATH folder)
    add_custom_command(OUTPUT ${${format}}
        COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
        COMMAND options_reference ${format} ${${format}}
        DEPENDS options_reference VERBATIM)
endforeach()
add_custom_target(manual_and_completion ALL DEPENDS ${manual} ${completion})

# Run by hand after options.def changes; a test fails while the page is stale.
add_custom_target(options_page COMMAND options_reference markdown ${PROJECT_SOURCE_DIR}/docs/options.md VERBATIM)
