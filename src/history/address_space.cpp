#include "history/address_space.h"

#include <algorithm>

namespace branchline::history {

Mapping AddressSpace::find(const AddressSpace* space, uint64_t address) {
  while (space != nullptr) {
    const Mapping& mapping = space->mapping_;
    if (address >= mapping.start && address < mapping.end) return mapping;
    space = address < mapping.start ? space->below_ : space->above_;
  }
  return {};
}

Mapping AddressSpace::find_or_gap(const AddressSpace* space, uint64_t address) {
  Mapping gap{0, ~uint64_t{0}, 0, nullptr};
  while (space != nullptr) {
    const Mapping& mapping = space->mapping_;
    if (address < mapping.start) {
      gap.end = mapping.start;
      space = space->below_;
    } else if (address >= mapping.end) {
      gap.start = mapping.end;
      space = space->above_;
    } else {
      return mapping;
    }
  }
  return gap;
}

Mapping Layers::find(uint64_t address) const {
  const Mapping change = AddressSpace::find_or_gap(changed, address);
  if (change.file != nullptr) return change;
  const Mapping whole = AddressSpace::find(mapped, address);
  if (whole.file == nullptr) return whole;
  const uint64_t start = std::max(whole.start, change.start);
  return {start, std::min(whole.end, change.end), whole.file_offset + (start - whole.start),
          whole.file};
}

Mapping Memory::find_user(uint64_t address) const {
  return user != nullptr ? user->find(address) : Mapping{};
}

Mapping Memory::find_kernel(uint64_t address) const {
  return kernel != nullptr ? AddressSpace::find(kernel->mapped, address) : Mapping{};
}

Mapping Memory::find_kernel_code(uint64_t address) const {
  return kernel != nullptr ? kernel->find(address) : Mapping{};
}

const AddressSpace* AddressSpaceEditor::overlay(const AddressSpace* space, const Mapping& mapping) {
  return overlay_all(space, {&mapping, 1});
}

const AddressSpace* AddressSpaceEditor::overlay_all(const AddressSpace* space,
                                                    std::span<const Mapping> mappings) {
  ++edit_;
  for (const Mapping& mapping : mappings) space = lay(space, mapping);
  return space;
}

const AddressSpace* AddressSpaceEditor::lay(const AddressSpace* space, const Mapping& mapping) {
  if (mapping.start >= mapping.end) return space;
  const Mapping first = AddressSpace::find_or_gap(space, mapping.start);
  const Mapping last = AddressSpace::find(space, mapping.end - 1);
  // A JIT announces the same pages again and again. Keeping the version keeps caches warm.
  if (first.file == mapping.file && first.start == mapping.start && first.end == mapping.end &&
      first.file_offset == mapping.file_offset) {
    return space;
  }
  if (first.file == nullptr && mapping.file == nullptr && first.end >= mapping.end) return space;

  // The cast is safe: writable() copies every node of an earlier edit.
  auto [result, rest] =
      split(const_cast<Node*>(space), first.file != nullptr ? first.start : mapping.start);
  Node* above = split(rest, mapping.end).second;
  if (first.file != nullptr && first.start < mapping.start) {
    result = join(result, make({first.start, mapping.start, first.file_offset, first.file}));
  }
  if (mapping.file != nullptr) result = join(result, make(mapping));
  if (last.file != nullptr && last.end > mapping.end) {
    const uint64_t offset = last.file_offset + (mapping.end - last.start);
    result = join(result, make({mapping.end, last.end, offset, last.file}));
  }
  return join(result, above);
}

AddressSpace* AddressSpaceEditor::make(const Mapping& mapping) {
  random_ = random_ * 6364136223846793005 + 1442695040888963407;  // Knuth's MMIX generator
  Node& node = nodes_.emplace_back();
  node.mapping_ = mapping;
  node.priority_ = random_ >> 32;
  node.edit_ = edit_;
  return &node;
}

AddressSpace* AddressSpaceEditor::writable(Node* node) {
  if (node->edit_ == edit_) return node;
  Node& copy = nodes_.emplace_back(*node);
  copy.edit_ = edit_;
  return &copy;
}

// The mappings that start before `start`, and the others.
std::pair<AddressSpace*, AddressSpace*> AddressSpaceEditor::split(Node* node, uint64_t start) {
  if (node == nullptr) return {};
  if (node->mapping_.start < start) {
    const auto [below, above] = split(node->above_, start);
    if (above == nullptr) return {node, nullptr};
    node = writable(node);
    node->above_ = below;
    return {node, above};
  }
  const auto [below, above] = split(node->below_, start);
  if (below == nullptr) return {nullptr, node};
  node = writable(node);
  node->below_ = above;
  return {below, node};
}

AddressSpace* AddressSpaceEditor::join(Node* below, Node* above) {
  if (below == nullptr) return above;
  if (above == nullptr) return below;
  if (below->priority_ > above->priority_) {
    below = writable(below);
    below->above_ = join(below->above_, above);
    return below;
  }
  above = writable(above);
  above->below_ = join(below, above->below_);
  return above;
}

}  // namespace branchline::history
