cmake_minimum_required(VERSION 3.25)
project(branchline VERSION 0.1.0 LANGUAGES CXX)

option(BRANCHLINE_TESTS "Build the tests and the benchmark's helpers" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

# A fused multiply-add would round cycle-based times differently from perf.
add_compile_options(-Wall -Wextra -Werror -Wno-missing-field-initializers -ffp-contract=off)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(PkgConfig REQUIRED)
find_library(IBERTY iberty REQUIRED)
find_library(ZYDIS Zydis REQUIRED)
pkg_check_modules(ELF REQUIRED IMPORTED_TARGET libelf)
pkg_check_modules(TRACEEVENT REQUIRED IMPORTED_TARGET libtraceevent)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)

if(BRANCHLINE_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
endif()

include(cmake/layer.cmake)

# Lowest first: a layer may include only from those before it.
layer(base fmt::fmt Threads::Threads)
layer(perfdata base PkgConfig::ZSTD)
layer(history perfdata)
layer(code history PkgConfig::ELF ${IBERTY} ${ZYDIS})
layer(trace code)
layer(decode trace)
layer(engine decode)
layer(analysis engine)
layer(output analysis PkgConfig::TRACEEVENT)
layer(emulate perfdata PkgConfig::ELF)
layer(cli output emulate)

add_executable(branchline src/cli/main.cpp)
target_link_libraries(branchline PRIVATE cli)
target_compile_definitions(base PUBLIC BRANCHLINE_VERSION="${PROJECT_VERSION}")
include(cmake/plugin.cmake)

add_subdirectory(examples)
if(BRANCHLINE_TESTS)
  add_subdirectory(bench)
endif()
