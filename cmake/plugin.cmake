# The QEMU plugin of `record --emulate`. The program looks for it in its own folder.
file(GLOB plugin_sources CONFIGURE_DEPENDS src/emulate/plugin/*.cpp)
add_library(branchline-qemu MODULE ${plugin_sources} src/emulate/launch.cpp)
set_target_properties(branchline-qemu PROPERTIES PREFIX "")
target_link_libraries(branchline-qemu PRIVATE base system::zydis)
add_dependencies(branchline branchline-qemu)
