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
    # The words go on one by one, since a list loses those that are empty or hold an open bracket.
    set(words_OPTIONS "")
    set(words_COMMAND "")
    math(EXPR last "${ARGC} - 1")
    foreach(i RANGE ${last})
        if("${ARGV${i}}" MATCHES "^(NAME|OPTIONS|WORKING_DIRECTORY|COMMAND)$")
            set(part "${ARGV${i}}")
        elseif("${part}|${words_COMMAND}" STREQUAL "COMMAND|" AND TARGET "${ARGV${i}}")
            set(words_COMMAND "\"$<TARGET_FILE:${ARGV${i}}>\"")
        else()
            string(APPEND words_${part} " \"\${ARGV${i}}\"")
        endif()
    endforeach()
    cmake_language(EVAL CODE "add_test(NAME \"\${ARG_NAME}\" COMMAND gmemcheck::gmemcheck ${words_OPTIONS} -- ${words_COMMAND}
                                       WORKING_DIRECTORY \"\${ARG_WORKING_DIRECTORY}\")")
    set_tests_properties("${ARG_NAME}" PROPERTIES LABELS gmemcheck)
endfunction()
