#include "base/error.h"

#include <cerrno>
#include <system_error>

namespace branchline {

Error file_error(std::string_view file, uint64_t offset, std::string_view problem) {
  return Error("{}: offset {:#x}: {}", file, offset, problem);
}

Error system_error(std::string_view what) {
  const int code = errno;
  return Error("{}: {}", what, std::generic_category().message(code));
}

}  // namespace branchline
