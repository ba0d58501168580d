cmake_minimum_required(VERSION 3.22)
project(gmemcheck VERSION 0.1.0 DESCRIPTION "A fast GPU memory-error checker" LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
string(REPLACE "-DNDEBUG" "" CMAKE_C_FLAGS_RELWITHDEBINFO "${CMAKE_C_FLAGS_RELWITHDEBINFO}")

option(BUILD_TESTING "Build the tests" ON)
option(GMEMCHECK_WERROR "Treat warnings in src/ as errors" OFF)
option(GMEMCHECK_BUNDLE "Carry every library but glibc and the driver in the tree" OFF)

find_package(CUDAToolkit 12 REQUIRED)
find_package(Threads REQUIRED)

add_compile_definitions(_GNU_SOURCE GMEMCHECK_VERSION="${PROJECT_VERSION}")
include_directories(include src)

# The build tree has the layout of an installed one, since the command finds its library relative to itself.
set(GMEMCHECK_BIN_DIR ${PROJECT_BINARY_DIR}/bin)
set(GMEMCHECK_LIB_DIR ${PROJECT_BINARY_DIR}/lib/gmemcheck)

add_subdirectory(src)
if(GMEMCHECK_BUNDLE)
    include(cmake/Bundle.cmake)
endif()
include(cmake/Install.cmake)
if(BUILD_TESTING)
    enable_testing()
    add_subdirectory(tests)
endif()
