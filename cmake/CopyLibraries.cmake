# Run with cmake -P: copies the libraries that COMMAND_FILE needs, and UNWIND_LIBRARY with its own, to DESTINATION.
cmake_minimum_required(VERSION 3.22)

function(run_or_fail output)
    execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE text OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
    set(${output} "${text}" PARENT_SCOPE)
endfunction()

function(needed_by output kind binary)
    file(GET_RUNTIME_DEPENDENCIES ${kind} ${binary} RESOLVED_DEPENDENCIES_VAR libraries
         PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|cuda|nvidia-ml)\\.so")
    set(${output} ${libraries} PARENT_SCOPE)
endfunction()

function(copy_library library name)
    file(REAL_PATH ${library} real)
    file(COPY_FILE ${real} ${DESTINATION}/${name})
    run_or_fail(ignored ${PATCHELF} --set-rpath "$ORIGIN" ${DESTINATION}/${name})

    # The package database may know the file by either side of the /usr merge, so it is asked by a pattern.
    cmake_path(GET real FILENAME real_name)
    execute_process(COMMAND dpkg-query --search "*/lib/*${real_name}" OUTPUT_VARIABLE owner ERROR_QUIET)
    string(REGEX MATCH "^([^:]+)(:[a-z0-9]+)?: " owner "${owner}")
    if(owner AND EXISTS /usr/share/doc/${CMAKE_MATCH_1}/copyright)
        file(COPY_FILE /usr/share/doc/${CMAKE_MATCH_1}/copyright ${DESTINATION}/licenses/${name}.copyright)
        run_or_fail(source dpkg-query --show "--showformat=\${source:Package} \${source:Version}"
                    ${CMAKE_MATCH_1}${CMAKE_MATCH_2})
    else()
        message(WARNING "No licence found for ${real}: add it to ${DESTINATION}/licenses before you pass the tree on")
        set(source "unknown")
    endif()
    set(origins "${origins}${name}: source package ${source}\n" PARENT_SCOPE)
endfunction()

file(REMOVE_RECURSE ${DESTINATION})
file(MAKE_DIRECTORY ${DESTINATION}/licenses)
needed_by(for_command EXECUTABLES ${COMMAND_FILE})
needed_by(for_unwind LIBRARIES ${UNWIND_LIBRARY})
foreach(library ${for_command})
    cmake_path(GET library FILENAME name)
    copy_library(${library} ${name})
endforeach()

# libunwind is loaded into the user's program. What it needs gets a private name, so that it cannot stand in for a
# different version that the program loads later.
run_or_fail(unwind ${PATCHELF} --print-soname ${UNWIND_LIBRARY})
copy_library(${UNWIND_LIBRARY} ${unwind})
foreach(library ${for_unwind})
    cmake_path(GET library FILENAME name)
    string(REPLACE ".so" "-gmemcheck.so" private ${name})
    copy_library(${library} ${private})
    run_or_fail(ignored ${PATCHELF} --set-soname ${private} ${DESTINATION}/${private})
    run_or_fail(ignored ${PATCHELF} --replace-needed ${name} ${private} ${DESTINATION}/${unwind})
endforeach()

file(GLOB common_licenses /usr/share/common-licenses/*GPL-[23]*)
file(COPY ${common_licenses} DESTINATION ${DESTINATION}/licenses)
cmake_host_system_information(RESULT distribution QUERY DISTRIB_PRETTY_NAME)
file(WRITE ${DESTINATION}/licenses/README
     "The libraries in the folder above are from ${distribution}, which publishes their source.\n"
     "Each keeps its own licence, copied here. They are linked dynamically, so you may replace any of them.\n"
     "Only their search paths and library names were edited.\n\n${origins}")
