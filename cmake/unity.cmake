# Most of a file's time goes into the headers and templates that its neighbours have too. So a
# folder is compiled as one unit, and two of its files cannot have the same name for themselves.
option(BRANCHLINE_UNITY "Compile each folder as one unit: a quicker first build, slower edits" ON)
if(NOT BRANCHLINE_UNITY)
  return()
endif()

# GCC would spend a tenth of its time on collecting garbage, to save a fifth of its memory.
set(rarely_collects $<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=1048576>)
# It also takes every included file for a header.
set(unity_options ${rarely_collects} $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
set_target_properties(branchline-qemu PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
# These have their own of names that others use too.
foreach(name plugin system_calls visits x86)
  set_source_files_properties(src/emulate/plugin/${name}.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endforeach()
target_compile_options(branchline-qemu PRIVATE ${unity_options})

get_property(layers GLOBAL PROPERTY BRANCHLINE_LAYERS)
foreach(layer ${layers})
  set_target_properties(${layer} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  target_compile_options(${layer} PRIVATE ${unity_options})
  get_target_property(sources ${layer} SOURCES)
  # The Intel PT decoder is tuned to what the compiler inlines in each of its files. The library
  # links whole units, and must not get the assertions of the counts file, or code that raises signals.
  list(FILTER sources EXCLUDE REGEX "/src/(formats/pt/|query/counts/(counts_file|binary_counts)|base/staged_file)")
  foreach(source ${sources})
    # Such a function would take in its neighbours' cold code too.
    file(STRINGS ${source} flattens REGEX "gnu::flatten" LIMIT_COUNT 1)
    if(flattens)
      continue()
    endif()
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR}/src)
    string(REPLACE / _ group ${folder})
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endforeach()
