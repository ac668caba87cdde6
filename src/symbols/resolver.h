#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "history/history.h"
#include "perfdata/sample.h"
#include "symbols/image.h"

namespace branchline::symbols {

// What an address meant to a thread.
struct Location {
  uint64_t address = 0;
  // Within the image: what perf prints in call chains and for code without a symbol. It equals
  // `address` if there is no image.
  uint64_t relative_address = 0;
  const Image* image = nullptr;    // null if nothing is mapped there
  const Symbol* symbol = nullptr;  // null if none covers it
  uint64_t symbol_offset = 0;
  uint64_t reach = 1;  // at least this many bytes from `address` on have the same image and symbol
  history::Mapping mapping = {};
  perfdata::CpuMode mode = perfdata::CpuMode::kUnknown;  // whose maps were searched last

  // In the terms of Symbol::start. There must be an image.
  uint64_t position() const;
};

// Searches the kernel's maps or the process's, as `mode` says. Other modes find nothing.
Location resolve(ImageStore& images, const history::Memory& memory, uint64_t address,
                 perfdata::CpuMode mode);

// The same, but `symbol` is the whole function: see FunctionTable.
Location resolve_function(ImageStore& images, const history::Memory& memory, uint64_t address,
                          perfdata::CpuMode mode);

// Resolves addresses through a cache. Each worker has its own.
// A returned reference is good until the next call.
class Resolver {
 public:
  static constexpr size_t kDefaultMaxDepth = 127;

  // `search` is resolve() or resolve_function().
  using Search = Location (*)(ImageStore&, const history::Memory&, uint64_t, perfdata::CpuMode);
  explicit Resolver(ImageStore& images, Search search = symbols::resolve);

  const Location& resolve(const history::Memory& memory, uint64_t address, perfdata::CpuMode mode) {
    Slot& slot = slots_[((address + (memory.version << 20)) * kHashFactor) >> (64 - kSlotBits)];
    if (slot.location.address != address || slot.version != memory.version ||
        slot.location.mode != mode) {
      slot = {memory.version, search_(images_, memory, address, mode)};
    }
    return slot.location;
  }

  // For a branch's target, which may lie across the border between user and kernel from the
  // sample's `mode`: if that finds no map, the address itself decides.
  const Location& resolve_target(const history::Memory& memory, uint64_t address,
                                 perfdata::CpuMode mode);

  // For entries of a branch stack, which have no mode: the process first, then the kernel.
  const Location& resolve_anywhere(const history::Memory& memory, uint64_t address);

  // Replaces `frames` with a call chain's, innermost first. The chain's context markers choose the
  // maps, and an unknown marker voids the chain.
  void resolve_callchain(const history::Memory& memory, std::span<const uint64_t> callchain,
                         size_t max_depth, std::vector<Location>& frames);

 private:
  static constexpr int kSlotBits = 13;
  static constexpr uint64_t kHashFactor = 0x9e3779b97f4a7c15;

  // An unused slot is a true answer too: address 0 in an unknown mode.
  struct Slot {
    uint64_t version = 0;
    Location location;
  };

  ImageStore& images_;
  Search search_;
  std::vector<Slot> slots_;
};

}  // namespace branchline::symbols
