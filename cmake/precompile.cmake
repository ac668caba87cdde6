# Parsing the standard headers is a third of the build. They hide a missing #include, so lint has
# a build folder without them.
option(BRANCHLINE_PRECOMPILE "Precompile the standard headers" ON)
if(NOT BRANCHLINE_PRECOMPILE)
  return()
endif()

target_precompile_headers(base PRIVATE <algorithm> <array> <atomic> <chrono> <condition_variable>
                          <deque> <filesystem> <functional> <map> <memory> <memory_resource> <mutex>
                          <optional> <set> <shared_mutex> <span> <string> <thread> <unordered_map>
                          <unordered_set> <variant> <vector> <fmt/format.h>)
get_property(layers GLOBAL PROPERTY BRANCHLINE_LAYERS)
list(REMOVE_ITEM layers base)
foreach(layer ${layers})
  target_precompile_headers(${layer} REUSE_FROM base)
endforeach()
