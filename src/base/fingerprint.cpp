#include "base/fingerprint.h"

#include <sys/stat.h>

#include <array>
#include <functional>

namespace branchline {

Fingerprint& Fingerprint::add(uint64_t number) {
  const std::array words{value_, number};
  value_ = std::hash<std::string_view>()({reinterpret_cast<const char*>(&words), sizeof words});
  return *this;
}

Fingerprint& Fingerprint::add(std::string_view bytes) {
  return add(std::hash<std::string_view>()(bytes));
}

Fingerprint& Fingerprint::add_status_of(const std::string& path, bool counts_links) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) return add(0);
  add(status.st_dev).add(status.st_ino).add(status.st_size);
  add(status.st_mtim.tv_sec).add(status.st_mtim.tv_nsec);
  if (counts_links) add(status.st_ctim.tv_sec).add(status.st_ctim.tv_nsec);
  return *this;
}

}  // namespace branchline
