# find_package(gmemcheck) provides:
#   gmemcheck::gmemcheck         the command, as an imported executable
#   GMEMCHECK_COMPUTE_SANITIZER  the same under compute-sanitizer's name, for MEMORYCHECK_COMMAND
#   gmemcheck_add_test(NAME name [OPTIONS option...] [WORKING_DIRECTORY dir] COMMAND program [argument...])
#                                add_test() under gmemcheck, labelled "gmemcheck". `program` may be a target
get_filename_component(_gmemcheck_prefix "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(_gmemcheck_prefix "${_gmemcheck_prefix}/../../.." ABSOLUTE)
set(GMEMCHECK_COMPUTE_SANITIZER "${_gmemcheck_prefix}/lib/gmemcheck/compat/compute-sanitizer")
if(NOT TARGET gmemcheck::gmemcheck)
    add_executable(gmemcheck::gmemcheck IMPORTED)
    set_target_properties(gmemcheck::gmemcheck PROPERTIES IMPORTED_LOCATION "${_gmemcheck_prefix}/bin/gmemcheck")
endif()
unset(_gmemcheck_prefix)

function(gmemcheck_add_test)
    cmake_parse_arguments(PARSE_ARGV 0 ARG "" "NAME;WORKING_DIRECTORY" "OPTIONS;COMMAND")
    if(NOT DEFINED ARG_NAME OR NOT DEFINED ARG_COMMAND OR DEFINED ARG_UNPARSED_ARGUMENTS)
        message(FATAL_ERROR "usage: gmemcheck_add_test(NAME name [OPTIONS option...] [WORKING_DIRECTORY dir] "
                            "COMMAND program [argument...])")
    endif()
    if(NOT DEFINED ARG_WORKING_DIRECTORY)
        set(ARG_WORKING_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
    endif()
    list(GET ARG_COMMAND 0 program)
    if(TARGET "${program}")
        string(LENGTH "${program}" length)
        string(SUBSTRING "${ARG_COMMAND}" ${length} -1 arguments) # list(POP_FRONT) would split "a\;b"
        set(ARG_COMMAND "$<TARGET_FILE:${program}>${arguments}")
    endif()
    set(words "") # quoted one by one, since expanding a list drops its empty elements
    set(separator --)
    foreach(word IN LISTS ARG_OPTIONS separator ARG_COMMAND)
        string(APPEND words " [=====[\n${word}]=====]")
    endforeach()
    cmake_language(EVAL CODE "add_test(NAME \"\${ARG_NAME}\" COMMAND gmemcheck::gmemcheck ${words}
                                       WORKING_DIRECTORY \"\${ARG_WORKING_DIRECTORY}\")")
    set_tests_properties("${ARG_NAME}" PROPERTIES LABELS gmemcheck)
endfunction()
