# The installed tree. No file in it names the prefix, so it can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# The program describes its own commands. Another machine's program needs an emulator for that.
set(manual ${PROJECT_BINARY_DIR}/manual)
add_custom_target(distribution ALL)
add_dependencies(distribution branchline libbranchline)
if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  add_custom_command(OUTPUT ${manual}/man1/branchline.1
    COMMAND ${CMAKE_COMMAND} -E rm -rf ${manual}
    COMMAND branchline --write-manual ${manual}
    DEPENDS branchline COMMENT "Writing the man pages and completions")
  add_custom_target(write_manual DEPENDS ${manual}/man1/branchline.1)
  add_dependencies(distribution write_manual)
  install(DIRECTORY ${manual}/man1 DESTINATION ${CMAKE_INSTALL_MANDIR})
  install(FILES ${manual}/branchline.bash RENAME branchline
          DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
  install(FILES ${manual}/_branchline DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
endif()

install(TARGETS branchline)
# The program looks in ../lib/branchline, wherever other libraries go.
cmake_path(SET plugin_folder NORMALIZE ${CMAKE_INSTALL_BINDIR}/../lib/branchline)
install(TARGETS branchline-qemu DESTINATION ${plugin_folder})
# From scripts/provide-qemu, where the system's will not do.
install(DIRECTORY ${PROJECT_BINARY_DIR}/qemu DESTINATION ${plugin_folder} USE_SOURCE_PERMISSIONS OPTIONAL)

install(TARGETS libbranchline EXPORT branchline INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/branchline TYPE INCLUDE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/branchline)
install(EXPORT branchline NAMESPACE branchline:: FILE branchlineConfig.cmake
        DESTINATION ${package_folder})
write_basic_package_version_file(branchlineConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/branchlineConfigVersion.cmake DESTINATION ${package_folder})

cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
           OUTPUT_VARIABLE pkgconfig_to_prefix)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX}
           OUTPUT_VARIABLE prefix_to_include)
configure_file(cmake/branchline.pc.in branchline.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/branchline.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

install(FILES README.md LICENSE TYPE DOC)
install(DIRECTORY docs TYPE DOC)
install(DIRECTORY examples/library examples/pgo DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples)
