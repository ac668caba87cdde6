add_executable(word_count word_count.cpp)
# Binding symbols at the start keeps the loader out of the call trace.
target_link_options(word_count PRIVATE LINKER:-z,now)

add_executable(slow_request slow_request.cpp)
target_compile_options(slow_request PRIVATE -g)
target_link_options(slow_request PRIVATE LINKER:-z,now)
