# Builds for finding faults. Included last, since it changes targets that exist. They need Clang.
set(BRANCHLINE_SANITIZE "" CACHE STRING "address (with undefined behaviour), thread, or empty")
option(BRANCHLINE_FUZZ "Add the coverage feedback that guides libFuzzer" OFF)

if(BRANCHLINE_SANITIZE STREQUAL "address")
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
elseif(BRANCHLINE_SANITIZE STREQUAL "thread")
  set(sanitizers -fsanitize=thread)
elseif(BRANCHLINE_SANITIZE)
  message(FATAL_ERROR "BRANCHLINE_SANITIZE must be address, thread or empty")
else()
  return()
endif()

# QEMU loads the plugin and has no sanitizer runtime, so the plugin gets a plain copy of `base`.
add_library(plain_base STATIC)
foreach(property SOURCES INTERFACE_INCLUDE_DIRECTORIES INTERFACE_COMPILE_DEFINITIONS)
  get_target_property(${property} base ${property})
endforeach()
target_sources(plain_base PRIVATE ${SOURCES})
target_include_directories(plain_base PUBLIC ${INTERFACE_INCLUDE_DIRECTORIES})
target_compile_definitions(plain_base PUBLIC ${INTERFACE_COMPILE_DEFINITIONS})
target_link_libraries(plain_base PUBLIC system::fmt system::utfcpp Threads::Threads)
get_target_property(libraries branchline-qemu LINK_LIBRARIES)
list(TRANSFORM libraries REPLACE "^base$" plain_base)
set_target_properties(branchline-qemu PROPERTIES LINK_LIBRARIES "${libraries}")
target_compile_options(branchline-qemu PRIVATE -O1)

# Clang takes GCC's std::stable_sort to use a deprecated function.
target_compile_options(base PUBLIC ${sanitizers} -gline-tables-only -fno-omit-frame-pointer
                       -Wno-deprecated-declarations)
target_link_options(base PUBLIC ${sanitizers})
if(BRANCHLINE_SANITIZE STREQUAL "address")
  # Catches an index past a span's end even where that is still inside the mapped file.
  target_compile_definitions(base PUBLIC _GLIBCXX_ASSERTIONS)
endif()
if(BRANCHLINE_FUZZ)
  target_compile_options(base PUBLIC -fsanitize=fuzzer-no-link -fno-sanitize-coverage=stack-depth)
endif()
# Lets ccache keep what was compiled with precompiled headers.
target_compile_options(base PUBLIC "SHELL:-Xclang -fno-pch-timestamp")

if(BRANCHLINE_SANITIZE STREQUAL "address")
  add_subdirectory(fuzz)
endif()
