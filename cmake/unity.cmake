# Most of a file's time goes into the headers and templates that its neighbours have too. So a
# folder is compiled as one unit, and two of its files cannot have the same name for themselves.
option(BRANCHLINE_UNITY "Compile each folder as one unit: a quicker first build, slower edits" ON)
if(NOT BRANCHLINE_UNITY)
  return()
endif()

get_property(layers GLOBAL PROPERTY BRANCHLINE_LAYERS)
foreach(layer ${layers})
  set_target_properties(${layer} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  # GCC takes every included file for a header.
  target_compile_options(${layer} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  get_target_property(sources ${layer} SOURCES)
  # The Intel PT decoder is tuned to what the compiler inlines in each of its files. The library
  # links whole units, and must not get the assertions of the counts file, or code that raises signals.
  list(FILTER sources EXCLUDE REGEX "/src/(formats/pt/|query/counts/|base/staged_file)")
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
