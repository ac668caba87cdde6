#include "input/bare_process.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "symbols/image.h"

namespace branchline::input {
namespace {

using PlacedFile = history::History::PlacedFile;

void place_image(const RawImage& image, std::vector<PlacedFile>& placed) {
  const std::vector<files::Segment> segments = symbols::read_segments(image.path);
  const std::string path = std::filesystem::absolute(image.path).lexically_normal();
  if (segments.empty() || image.file_offset) {
    if (!image.address) throw UsageError("--image {0} needs an address: {0}@0x400000", image.path);
    const uint64_t size = std::filesystem::file_size(path);
    const uint64_t offset = image.file_offset.value_or(0);
    if (offset >= size) throw Error("{}: no code at offset {:#x}", image.path, offset);
    placed.push_back({path, *image.address, size - offset, offset});
    return;
  }
  const uint64_t base = segments.front().address - segments.front().file_offset;
  if (!image.address && base == 0) {
    throw UsageError("--image {0} needs the address at which it was loaded: {0}@0x...", image.path);
  }
  // A fixed program stays where it was linked, whichever of its segments the address names.
  const auto starts_there = [&](const files::Segment& one) { return one.address == image.address; };
  const bool fixed =
      base != 0 && (!image.address || std::any_of(segments.begin(), segments.end(), starts_there));
  const uint64_t bias = fixed ? 0 : *image.address - base;
  for (const files::Segment& segment : segments) {
    if (segment.file_size == 0) continue;
    placed.push_back({path, segment.address + bias, segment.file_size, segment.file_offset});
  }
}

}  // namespace

trace::ThreadId add_bare_process(std::span<const RawImage> images, history::History& history) {
  constexpr int32_t kPid = 1;
  std::vector<PlacedFile> placed;
  for (const RawImage& image : images) place_image(image, placed);
  history.add_process(kPid, "raw", placed);
  return {kPid, kPid};
}

}  // namespace branchline::input
