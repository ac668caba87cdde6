# A project of its own, which uses an installed branchline:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(branchline_examples LANGUAGES C CXX)

find_package(branchline 0.1 REQUIRED)

add_executable(call_trace call_trace.c)
target_link_libraries(call_trace PRIVATE branchline::branchline)

add_executable(hot_functions hot_functions.cpp)
target_compile_features(hot_functions PRIVATE cxx_std_17)
target_link_libraries(hot_functions PRIVATE branchline::branchline)
