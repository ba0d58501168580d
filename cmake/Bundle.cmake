# GMEMCHECK_BUNDLE: keeps a copy of every shared library but glibc and the driver beside the preloaded library, in the
# build tree and in the installed one.
find_program(PATCHELF patchelf REQUIRED)
find_library(UNWIND_LIBRARY unwind REQUIRED)

set(bundle_dir ${GMEMCHECK_LIB_DIR}/bundled)
add_custom_command(
    OUTPUT ${bundle_dir}/licenses/README
    COMMAND ${CMAKE_COMMAND} -DCOMMAND_FILE=$<TARGET_FILE:gmemcheck> -DUNWIND_LIBRARY=${UNWIND_LIBRARY}
            -DPATCHELF=${PATCHELF} -DDESTINATION=${bundle_dir} -P ${CMAKE_CURRENT_LIST_DIR}/CopyLibraries.cmake
    DEPENDS gmemcheck ${CMAKE_CURRENT_LIST_DIR}/CopyLibraries.cmake
    COMMENT "Bundling shared libraries"
    VERBATIM)
add_custom_target(bundle ALL DEPENDS ${bundle_dir}/licenses/README)

set_target_properties(gmemcheck PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/gmemcheck/bundled")
set_target_properties(gmemcheck_preload PROPERTIES INSTALL_RPATH "$ORIGIN/bundled")
set_target_properties(gmemcheck gmemcheck_preload PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
install(DIRECTORY ${bundle_dir} DESTINATION lib/gmemcheck)
