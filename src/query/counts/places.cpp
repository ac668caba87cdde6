#include "query/counts/places.h"

#include <algorithm>

#include "history/kernel_code.h"

namespace branchline::query::counts {
namespace {

using FileKind = history::File::Kind;

constexpr uint64_t kOffsetLimit = uint64_t{1} << kOffsetBits;
constexpr uint64_t kLargestKernel = uint64_t{1} << 32;

std::vector<const history::File*> modules_by_address(const history::History& history) {
  std::vector<const history::File*> modules;
  for (uint32_t index = 0; index < history.file_count(); ++index) {
    if (history.file(index).kind == FileKind::kModule) modules.push_back(&history.file(index));
  }
  std::ranges::stable_sort(modules, {}, &history::File::anchor_address);
  return modules;
}

std::optional<uint64_t> linked_address(const symbols::Image& image, uint64_t offset) {
  for (const files::Segment& segment : image.segments()) {
    const uint64_t inside = offset - segment.file_offset;
    if (inside < segment.file_size) return segment.address + inside;
  }
  return std::nullopt;
}

}  // namespace

Places::Places(Session& session, const TargetOf& target_of)
    : session_(session), target_of_(target_of) {}

void Places::add_images_to(std::set<const symbols::Image*>& images) const {
  for (const auto& [image, target] : verdicts_) images.insert(image);
}

uint32_t Places::target_of(const symbols::Image& image) {
  const auto [verdict, is_new] = verdicts_.try_emplace(&image, kNoTarget);
  if (!is_new) return verdict->second;
  if (const uint32_t target = target_of_(image); target < target_at(kOutside)) {
    verdict->second = target;
    images_.resize(std::max<size_t>(images_.size(), target + 1));
    images_[target] = &image;
  }
  return verdict->second;
}

// Takes a region whose bias gives offsets.
Region Places::placed(Region region, const history::File& file) {
  region.image = &session_.images().image(file);
  const uint32_t target = target_of(*region.image);
  const uint64_t first = region.start + region.bias;
  region.is_target = target != kNoTarget && first < kOffsetLimit;
  if (!region.is_target) return region;
  region.size = std::min(region.size, kOffsetLimit - 1 - first);
  region.bias += uint64_t{target} << kOffsetBits;
  return region;
}

Region Places::look_up(uint64_t address) {
  const history::Mapping mapping = address >= session_.kernel_start() ? memory_.find_kernel(address)
                                                                      : memory_.find_user(address);
  if (mapping.file == nullptr) return {address, 1};
  const Region region = mapping.file->kind == FileKind::kKernel
                            ? kernel_region(mapping, address)
                            : placed({mapping.start, mapping.end - mapping.start,
                                      mapping.file_offset - mapping.start},
                                     *mapping.file);
  if (!region.contains(address)) return {address, 1};
  return regions_[next_region_++ % regions_.size()] = region;
}

// A kcore is mapped over the modules too, so those are told apart by where they start.
Region Places::kernel_region(const history::Mapping& mapping, uint64_t address) {
  const history::File* file = mapping.file;
  if (file->anchor_symbol.empty()) return {address, 1};
  const uint64_t anchor = file->anchor_address - mapping.file_offset + mapping.start;
  uint64_t start = anchor;
  uint64_t end = mapping.end;
  if (file->core != nullptr) {
    if (!modules_) modules_ = modules_by_address(session_.source().history());
    const auto after =
        std::ranges::upper_bound(*modules_, address, {}, &history::File::anchor_address);
    if (after != modules_->end()) end = std::min(end, (*after)->anchor_address);
    if (address < anchor) end = std::min(end, anchor);
    if (after != modules_->begin() && (address < anchor || after[-1]->anchor_address > anchor)) {
      file = after[-1];
      start = file->anchor_address;
    }
  }
  const uint64_t first = std::max(start, mapping.start);
  if (address - start >= kLargestKernel || first > address) return {address, 1};
  return placed({first, std::min(end - first, kLargestKernel - (first - start)), -start}, *file);
}

void Places::enter(const trace::Block& block) {
  last_region_ = block.region;
  const FileKind kind = block.image().file().kind;
  last_is_kernel_ = kind == FileKind::kKernel || kind == FileKind::kPatch;
  if (!last_is_kernel_) last_target_ = target_of(block.image());
}

// The block is in a kcore, a vmlinux or a patch of either.
uint64_t Places::place_in_kernel(const trace::Block& block) {
  const history::File* kernel = &block.image().file();
  uint64_t address = 0;
  if (const history::Patch* patch = kernel->patch) {
    kernel = patch->original;
    address = patch->position + block.offset;
    if (kernel->kind != FileKind::kKernel) return kOutside;
  } else {
    const symbols::Image& image = block.image();
    const auto linked = linked_address(image, block.offset);
    const auto anchor = kernel->core != nullptr
                            ? std::optional(kernel->anchor_address)
                            : linked_address(image, image.offset_of({}, kernel->anchor_address));
    if (!linked || !anchor) return kOutside;
    address = *linked - *anchor + kernel->anchor_address;
  }
  return kernel_region({0, UINT64_MAX, 0, kernel}, address).place_of(address);
}

}  // namespace branchline::query::counts
