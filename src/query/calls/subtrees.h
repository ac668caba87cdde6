#pragma once

// Most calls return soon, and do nothing unusual in between. What such calls do to a stack does not
// depend on the frames below them, so workers add them up into trees whose root is left open. The
// tracker then follows only the transfers between those, and names each root.

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "query/calls/thread.h"
#include "query/calls/transfers.h"

namespace branchline::query::calls {

// Each worker has its own.
class SubtreeFinder {
 public:
  SubtreeFinder(Functions& functions, bool timeless)
      : timeless_(timeless), kernel_frames_(functions, timeless) {}

  // Fills in the subtrees and their nodes. With a threshold, also their slices.
  void find(Transfers& transfers, std::optional<uint64_t> threshold = {});

 private:
  // What a transfer does to the stack. Below kPushes, it is the number of frames that it leaves.
  enum Effect : uint8_t { kNothing = 0, kPushes = 250, kTailCalls, kRunsOn, kUnusual };

  struct Call {
    const Function* function = nullptr;  // null for the frame that was there before
    uint64_t return_address = 0;
    uint32_t first = 0;  // of its transfers
    bool enters_kernel = false;
    uint64_t stub_return = 0;
    uint32_t stub_call = 0;  // the transfer that set it
  };

  // Transfers that leave the stack as they found it.
  struct Stretch {
    uint32_t first;
    uint32_t end;
    const Function* caller;  // null if they do not tell
  };

  static constexpr int kSlotBits = 12;

  Effect take(uint32_t index);
  Effect take_rare(uint32_t index);
  Effect push(uint32_t first, const Function& function, uint64_t return_address);
  Effect take_jump(uint32_t index);
  Effect leave_kernel(uint32_t index);
  bool resumes_in_place(uint32_t index) const;
  bool only_parts_runs(const Transfer& transfer) const;
  void close(size_t depth, uint32_t end, const Function* caller);
  Effect pass(uint32_t index, const Function* caller);
  void add_up(const Stretch& stretch);
  void enter_slice(const Function* function, uint64_t time);
  void leave_slice(uint64_t time);
  uint32_t child(uint32_t root, uint32_t parent, const Function* function);

  bool timeless_;
  KernelFrames kernel_frames_;
  Transfers* transfers_ = nullptr;
  std::vector<Effect> effects_;  // by transfer
  std::vector<Call> calls_;
  std::vector<Stretch> stretches_;
  std::optional<uint32_t> pause_;  // the transfer at which trace has ended
  std::optional<uint64_t> threshold_;
  std::vector<std::pair<const Function*, uint64_t>> open_slices_;
  std::vector<Slice> slices_;  // of one subtree
  size_t slice_count_ = 0;
  std::array<uint32_t, 1 << kSlotBits> recent_nodes_{};
};

}  // namespace branchline::query::calls
