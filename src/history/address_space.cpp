#include "history/address_space.h"

namespace branchline::history {

Mapping AddressSpace::find(const AddressSpace* space, uint64_t address) {
  while (space != nullptr) {
    const Mapping& mapping = space->mapping_;
    if (address >= mapping.start && address < mapping.end) return mapping;
    space = address < mapping.start ? space->below_ : space->above_;
  }
  return {};
}

Mapping Memory::find_user(uint64_t address) const { return AddressSpace::find(user, address); }

Mapping Memory::find_kernel(uint64_t address) const { return AddressSpace::find(kernel, address); }

const AddressSpace* AddressSpaceEditor::overlay(const AddressSpace* space, const Mapping& mapping) {
  if (mapping.start >= mapping.end) return space;
  const Mapping first = AddressSpace::find(space, mapping.start);
  const Mapping last = AddressSpace::find(space, mapping.end - 1);
  // A JIT announces the same pages again and again. Keeping the version keeps caches warm.
  if (first.file == mapping.file && first.start == mapping.start && first.end == mapping.end &&
      first.file_offset == mapping.file_offset) {
    return space;
  }

  ++edit_;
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
  result = join(result, above);
  return result != nullptr ? writable(result) : nullptr;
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
