find_library(IPT ipt REQUIRED)
add_executable(libipt_count libipt_count.cpp)
target_link_libraries(libipt_count PRIVATE perfdata ${IPT})

add_executable(opencsd_count opencsd_count.cpp)
target_link_libraries(opencsd_count PRIVATE formats)
