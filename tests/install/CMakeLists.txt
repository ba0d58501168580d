foreach(route Install Tarball Deb Clone)
    string(TOLOWER ${route} name)
    add_test(NAME install_${name} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_install.py ${route})
    set_tests_properties(install_${name} PROPERTIES LABELS install SKIP_RETURN_CODE 77 RESOURCE_LOCK install_manifest
        ENVIRONMENT "GMEMCHECK_BUILD=${PROJECT_BINARY_DIR};NVCC=${CUDAToolkit_NVCC_EXECUTABLE};CMAKE=${CMAKE_COMMAND}")
endforeach()
