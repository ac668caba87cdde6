#include "formats/coresight/description.h"

#include <fmt/core.h>

namespace branchline::formats::coresight {
namespace {

constexpr uint64_t kNewestVersion = 2;
constexpr const char* kTooShort = "the CoreSight description is too short";

std::string read_into(CoreSightInfo& info, std::span<const uint64_t> words) {
  constexpr size_t kHeaderWords = 3;
  if (!words.empty() && words[0] > kNewestVersion) {
    return fmt::format("CoreSight header version {} is not supported; the newest known is {}",
                       words[0], kNewestVersion);
  }
  if (words.size() < kHeaderWords) return kTooShort;
  info.version = words[0];
  info.pmu_type = words[1] >> 32;
  info.is_snapshot = words[2] != 0;
  const auto count = static_cast<uint32_t>(words[1]);
  if (count == 0) return "the CoreSight description lists no CPU";

  const size_t fixed = info.version == 0 ? 2 : 3;
  for (words = words.subspan(kHeaderWords); info.cpus.size() < count;) {
    if (words.size() < fixed) return kTooShort;
    const uint64_t magic = words[0];
    if (magic != CoreSightInfo::kEtm3 && magic != CoreSightInfo::kEtm4 &&
        magic != CoreSightInfo::kEte) {
      return fmt::format("the CoreSight description has the unknown magic number {:#x}", magic);
    }
    const size_t least = magic == CoreSightInfo::kEtm3 ? 4 : 7;
    const uint64_t size = info.version == 0 ? least : words[2];
    if (size < least || size > words.size() - fixed) return kTooShort;
    info.cpus.push_back({magic, words[1], words.subspan(fixed, size)});
    words = words.subspan(fixed + size);
  }
  return {};
}

}  // namespace

CoreSightInfo read_coresight_info(std::span<const uint64_t> words) {
  CoreSightInfo info;
  info.problem = read_into(info, words);
  return info;
}

}  // namespace branchline::formats::coresight
