# The page of `branchline view`. It is bundled from viewer/, and becomes part of the program.
set(viewer ${PROJECT_BINARY_DIR}/viewer)
set(viewer_files ${viewer}/index.html ${viewer}/main.js ${viewer}/style.css)
file(GLOB viewer_sources CONFIGURE_DEPENDS viewer/*.ts viewer/*.css viewer/*.html)
add_custom_command(OUTPUT ${viewer_files}
  COMMAND ${ESBUILD} main.ts style.css --bundle --target=es2020 --log-level=warning --outdir=${viewer}
  COMMAND ${CMAKE_COMMAND} -E copy index.html ${viewer}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/viewer
  DEPENDS ${viewer_sources} COMMENT "Bundling the viewer" VERBATIM)
set_source_files_properties(src/view/page.cpp PROPERTIES
  OBJECT_DEPENDS "${viewer_files}" COMPILE_DEFINITIONS VIEWER_FOLDER="${viewer}")
