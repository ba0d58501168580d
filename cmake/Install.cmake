# The command finds its library at ../lib/gmemcheck, so these folders are fixed and the tree can be moved.
install(TARGETS gmemcheck RUNTIME DESTINATION bin)
install(TARGETS gmemcheck_preload LIBRARY DESTINATION lib/gmemcheck)
install(TARGETS signal-witness RUNTIME DESTINATION lib/gmemcheck)
install(DIRECTORY ${PROJECT_BINARY_DIR}/share/ DESTINATION share)
install(DIRECTORY docs/ DESTINATION share/doc/gmemcheck)
install(FILES LICENSE DESTINATION share/doc/gmemcheck RENAME copyright)

# Other tools' names stay off the PATH, so that installing gmemcheck hides nothing.
file(MAKE_DIRECTORY ${GMEMCHECK_LIB_DIR}/compat ${PROJECT_BINARY_DIR}/share)
foreach(name compute-sanitizer cuda-memcheck)
    file(CREATE_LINK ../../../bin/gmemcheck ${GMEMCHECK_LIB_DIR}/compat/${name} SYMBOLIC)
endforeach()
install(DIRECTORY ${GMEMCHECK_LIB_DIR}/compat DESTINATION lib/gmemcheck)

include(CMakePackageConfigHelpers)
set(package_dir ${PROJECT_BINARY_DIR}/lib/cmake/gmemcheck)
configure_file(cmake/gmemcheckConfig.cmake ${package_dir}/gmemcheckConfig.cmake COPYONLY)
write_basic_package_version_file(${package_dir}/gmemcheckConfigVersion.cmake
                                 COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
install(DIRECTORY ${package_dir} DESTINATION lib/cmake)

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_CONTACT "The gmemcheck authors")
set(CPACK_PACKAGE_FILE_NAME gmemcheck-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DESCRIPTION "Checks every load and store of an unmodified CUDA program, and reports the thread,
the allocation and the source line of each invalid one.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
if(NOT GMEMCHECK_BUNDLE)
    set(CPACK_DEBIAN_PACKAGE_DEPENDS libunwind8) # loaded at run time, where dpkg-shlibdeps cannot see it
endif()
set(CPACK_SOURCE_GENERATOR "")
include(CPack)
