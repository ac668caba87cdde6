add_executable(fuzzer fuzzer.cpp commands.cpp mutator.cpp guarded_maps.cpp)
target_link_libraries(fuzzer PRIVATE cli)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer LINKER:--wrap=mmap)
