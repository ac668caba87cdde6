# libbranchline: the `api` layer, and what it needs of those below. The program links the same
# layers statically, so that it has nothing more to load when it starts.
target_include_directories(api PUBLIC ${PROJECT_SOURCE_DIR}/include)

set(exports ${PROJECT_SOURCE_DIR}/src/api/exports.map)
add_library(libbranchline SHARED $<TARGET_OBJECTS:api>)
target_link_libraries(libbranchline PRIVATE tables)
target_link_options(libbranchline PRIVATE LINKER:--version-script=${exports} LINKER:--as-needed)
target_include_directories(libbranchline INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
# The 1 stays: the interface only grows.
set_target_properties(libbranchline PROPERTIES
  OUTPUT_NAME branchline EXPORT_NAME branchline LINKER_LANGUAGE CXX LINK_DEPENDS ${exports}
  SOVERSION 1 VERSION 1.${PROJECT_VERSION})
