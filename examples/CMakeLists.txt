add_executable(word_count word_count.cpp)
# Binding symbols at the start keeps the loader out of the call trace.
target_link_options(word_count PRIVATE LINKER:-z,now)
