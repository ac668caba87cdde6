# branchline-toy: the program's own objects and libraries, with this folder and one more row in the
# table of formats. The linker then has no need of the table in the `formats` library.
set(table ${PROJECT_SOURCE_DIR}/src/formats/table.cpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${table})
file(READ ${table} text)
string(REPLACE "kTable = {" "kTable = {&toy::kFormat," text "${text}")
file(CONFIGURE OUTPUT table.cpp CONTENT "#include \"toy_format/format.h\"\n${text}" @ONLY)

add_executable(branchline-toy $<TARGET_OBJECTS:branchline> format.cpp table.cpp)
target_include_directories(branchline-toy PRIVATE ..)
target_link_libraries(branchline-toy PRIVATE cli)
