# The Python package. Wherever it is, its folder has the library or a link to it.
set(soname libbranchline.so.1)
file(GLOB python_files CONFIGURE_DEPENDS python/branchline/*.py python/branchline/py.typed)

# In the build, where the program finds it beside itself.
set(package ${PROJECT_BINARY_DIR}/python/branchline)
file(REMOVE_RECURSE ${package})
file(MAKE_DIRECTORY ${package})
foreach(path ${python_files})
  cmake_path(GET path FILENAME name)
  file(CREATE_LINK ${path} ${package}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ../../${soname} ${package}/${soname} SYMBOLIC)

# Installed, it has a folder to itself, which any interpreter may have on its path. Debian's own
# finds it through a link.
cmake_path(SET lib NORMALIZE ${CMAKE_INSTALL_BINDIR}/../lib)
set(home ${lib}/branchline/python/branchline)
install(FILES ${python_files} DESTINATION ${home})

function(install_link name folder target)
  cmake_path(ABSOLUTE_PATH folder BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE from)
  cmake_path(ABSOLUTE_PATH target BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
  cmake_path(RELATIVE_PATH target BASE_DIRECTORY ${from})
  set(link ${PROJECT_BINARY_DIR}/CMakeFiles/links/${name})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/CMakeFiles/links)
  file(CREATE_LINK ${target} ${link} SYMBOLIC)
  install(FILES ${link} DESTINATION ${folder})
endfunction()
install_link(${soname} ${home} ${CMAKE_INSTALL_LIBDIR}/${soname})
install_link(branchline ${lib}/python3/dist-packages ${home})

add_custom_target(wheel
  COMMAND python3 ${PROJECT_SOURCE_DIR}/python/build_wheel.py $<TARGET_FILE:libbranchline>
          ${PROJECT_VERSION} ${PROJECT_BINARY_DIR}
  DEPENDS libbranchline VERBATIM)
