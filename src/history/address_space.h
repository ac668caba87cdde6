#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <utility>

#include "history/history.h"

namespace branchline::history {

// A set of disjoint mappings, as the root of a treap that never changes once it is handed out.
// Null is the empty set. A change copies one path and shares the rest, so every earlier state
// stays readable, and a fork is the copy of a pointer.
class AddressSpace {
 public:
  static Mapping find(const AddressSpace* space, uint64_t address);
  // The same, but between two mappings it gives the bounds of the gap.
  static Mapping find_or_gap(const AddressSpace* space, uint64_t address);

 private:
  friend class AddressSpaceEditor;

  Mapping mapping_{};
  AddressSpace* below_ = nullptr;
  AddressSpace* above_ = nullptr;
  uint32_t priority_ = 0;
  uint32_t edit_ = 0;  // the edit that made this node, and the only one that may change it
};

// What the records mapped, and code that changed without a mapping of its own: JIT functions in a
// process, patches in the kernel.
struct Layers {
  const AddressSpace* mapped = nullptr;
  const AddressSpace* changed = nullptr;
  uint32_t serial = 0;  // differs between any two of one history

  // From `changed` if it has the address. Otherwise from `mapped`, cut to fit between the changes.
  Mapping find(uint64_t address) const;
};

// Makes address spaces, and owns them all.
class AddressSpaceEditor {
 public:
  // `space` with `mapping` laid over whatever was there. One without a file leaves a hole.
  const AddressSpace* overlay(const AddressSpace* space, const Mapping& mapping);
  // Several in order. That takes far less memory, since the states between them are not kept.
  const AddressSpace* overlay_all(const AddressSpace* space, std::span<const Mapping> mappings);

 private:
  using Node = AddressSpace;

  const AddressSpace* lay(const AddressSpace* space, const Mapping& mapping);
  Node* make(const Mapping& mapping);
  Node* writable(Node* node);
  std::pair<Node*, Node*> split(Node* node, uint64_t start);
  Node* join(Node* below, Node* above);

  std::deque<Node> nodes_;
  uint32_t edit_ = 0;
  uint64_t random_ = 0;
};

}  // namespace branchline::history
