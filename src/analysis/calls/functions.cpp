#include "analysis/calls/functions.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "base/text.h"
#include "code/demangle.h"
#include "code/source_lines.h"
#include "code/unwind_table.h"

namespace branchline::analysis::calls {
namespace {

// "f.cold" and "f.cold.2" are parts of f.
std::string_view without_cold(std::string_view name) {
  constexpr std::string_view kCold = ".cold";
  const size_t at = name.rfind(kCold);
  const bool is_suffix =
      at != name.npos && name.find_first_not_of(".0123456789", at + kCold.size()) == name.npos;
  return is_suffix ? name.substr(0, at) : name;
}

std::string_view without_version(std::string_view name) {
  const size_t at = name.find('@');
  return at != 0 && name.find(' ') == name.npos ? name.substr(0, at) : name;
}

}  // namespace

// One image, cut into parts that do not overlap, so that the function at a position does not
// depend on how it was reached.
class Functions::Layout {
 public:
  struct Part {
    enum class Kind : uint8_t { kStubs, kFunction, kUnknown };

    uint64_t start;
    uint64_t end;
    Kind kind;
    bool is_cold = false;
    const Function* function = nullptr;
  };

  explicit Layout(const code::Image& image) {
    if (!image.file().kernel && !image.bytes().empty()) binary_ = code::Binary::view(image.bytes());
    std::vector<Part> more;
    if (binary_ != nullptr) {
      for (const code::Binary::Section& section : binary_->sections()) {
        if (!section.name.starts_with(".plt") && section.name != ".iplt") continue;
        more.push_back(
            {section.file_offset, section.file_offset + section.size, Part::Kind::kStubs});
      }
      fill_holes(more);
      for (const code::UnwindTable::Entry& entry : unwinding.emplace(*binary_).entries()) {
        more.push_back({entry.start, entry.start + entry.size, Part::Kind::kFunction});
      }
      fill_holes(more);
    }
    for (const auto& [start, size] : image.symbol_extents()) {
      more.push_back({start, start + size, Part::Kind::kFunction});
    }
    fill_holes(more);
    more.push_back({0, ~uint64_t{0}, Part::Kind::kUnknown});
    for (const Part& part : parts_) more.push_back({part.end, ~uint64_t{0}, Part::Kind::kUnknown});
    fill_holes(more);
  }

  Part& part_at(uint64_t position) {
    return std::partition_point(parts_.begin(), parts_.end(),
                                [&](const Part& part) { return part.start <= position; })[-1];
  }

  std::optional<code::UnwindTable> unwinding;

 private:
  // Takes those of `more` that start in a hole, as far as the hole goes.
  void fill_holes(std::vector<Part>& more) {
    const auto by_start = [](const Part& a, const Part& b) { return a.start < b.start; };
    if (!std::is_sorted(more.begin(), more.end(), by_start)) {
      std::stable_sort(more.begin(), more.end(), by_start);
    }
    std::vector<Part> all;
    all.reserve(parts_.size() + more.size());
    auto next = parts_.begin();
    for (Part part : more) {
      while (next != parts_.end() && next->start <= part.start) all.push_back(*next++);
      if (next != parts_.end()) part.end = std::min(part.end, next->start);
      if (part.start < part.end && (all.empty() || all.back().end <= part.start))
        all.push_back(part);
    }
    all.insert(all.end(), next, parts_.end());
    parts_ = std::move(all);
    more.clear();
  }

  std::unique_ptr<code::Binary> binary_;
  std::vector<Part> parts_;
};

Functions::Functions(code::ImageStore& images, uint64_t kernel_start)
    : images_(images), kernel_start_(kernel_start) {}

Functions::~Functions() = default;

const Function& Functions::named(std::string_view name, Role role) {
  const std::lock_guard lock(mutex_);
  return intern(name, role);
}

const Function& Functions::intern(std::string_view name, Role role) {
  auto& known = by_name_[role];
  if (const auto found = known.find(name); found != known.end()) return *found->second;
  functions_.push_back({std::string(name), static_cast<uint32_t>(functions_.size()), role});
  const Function& function = functions_.back();
  known.emplace(function.name, &function);
  return function;
}

Functions::Place Functions::place_of(const history::Memory& memory, uint64_t address) const {
  const history::Mapping mapping =
      address >= kernel_start_ ? memory.find_kernel(address) : memory.find_user(address);
  if (mapping.file == nullptr) return {};
  const bool by_address = mapping.file->kind == history::File::Kind::kModule;
  return {mapping, &images_.image(*mapping.file),
          by_address ? address : address - mapping.start + mapping.file_offset};
}

Functions::Layout& Functions::layout_of(const code::Image& image) {
  std::unique_ptr<Layout>& layout = layouts_[&image];
  if (layout == nullptr) layout = std::make_unique<Layout>(image);
  return *layout;
}

Extent Functions::extent_at(const history::Memory& memory, uint64_t address) {
  using Kind = Layout::Part::Kind;
  const auto [mapping, image, position] = place_of(memory, address);
  const std::lock_guard lock(mutex_);
  if (image == nullptr) return {&intern("[unknown]", Role::kPlain), address, 1};

  Layout::Part& part = layout_of(*image).part_at(position);
  if (part.function == nullptr && part.kind == Kind::kFunction) {
    // The entry for a signal's way back starts a byte before its symbol.
    const code::Symbol* symbol = image->find_symbol(part.start);
    if (symbol == nullptr) symbol = image->find_symbol(part.start + 1);
    const std::string name = symbol != nullptr
                                 ? std::string(without_version(without_cold(symbol->name)))
                                 : fmt::format("{}+{:#x}", image->short_name(), part.start);
    part.is_cold = symbol != nullptr && without_cold(symbol->name) != symbol->name;
    part.function = &intern(name, role_of(name));
  } else if (part.function == nullptr) {
    const std::string_view file = image->short_name();
    const std::string name = file.starts_with('[') ? std::string(file) : fmt::format("[{}]", file);
    part.function =
        part.kind == Kind::kStubs ? &intern("[plt]", Role::kStub) : &intern(name, Role::kPlain);
  }
  constexpr uint64_t kReach = 1 << 30;
  const uint64_t before = std::min({position - part.start, address - mapping.start, kReach});
  const uint64_t after = std::min({part.end - position, mapping.end - address, kReach});
  return {part.function, address - before, static_cast<uint32_t>(before + after),
          part.kind == Kind::kFunction && !part.is_cold && before == position - part.start};
}

const Origin& Functions::origin_at(const history::Memory& memory, uint64_t address, bool inlined,
                                   bool line) {
  const auto [mapping, image, position] = place_of(memory, address);
  code::SourceLine source;
  std::vector<code::SourceFrame> frames;
  if (image != nullptr && line) source = image->source_lines().line_at(position);
  if (image != nullptr && inlined) frames = image->source_lines().frames_at(position);

  const std::lock_guard lock(mutex_);
  const Inlined* outer = nullptr;
  for (uint32_t depth = 1; depth < frames.size(); ++depth) {
    const std::string name = printable(code::demangle(frames[frames.size() - 1 - depth].name));
    const Function* function = &intern(name, role_of(name));
    outer = &inlined_.try_emplace({outer, function}, Inlined{function, outer, depth}).first->second;
  }
  return *origins_.insert({outer, source.file, source.line}).first;
}

uint64_t Functions::landing_pad(const history::Memory& memory, uint64_t return_address) {
  const auto [mapping, image, position] = place_of(memory, return_address - 1);
  if (image == nullptr) return 0;
  const std::lock_guard lock(mutex_);
  const auto& unwinding = layout_of(*image).unwinding;
  const auto pad = unwinding ? unwinding->landing_pad(position) : std::nullopt;
  return pad ? *pad - position + return_address - 1 : 0;
}

}  // namespace branchline::analysis::calls
