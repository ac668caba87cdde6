#include "analysis/calls/corrections.h"

#include <algorithm>
#include <utility>

#include "analysis/calls/walk.h"

namespace branchline::analysis::calls {
namespace {

class Corrector final : public Observer {
 public:
  void enter(const Thread& /*thread*/, const Function& /*function*/, Edge /*edge*/) override {}
  void leave(const Thread& /*thread*/, Edge /*edge*/) override {}

  void compare(const Thread& thread, const trace::Context& context, const Transfer& transfer) {
    if (thread.index >= naive_.size()) naive_.resize(thread.index + 1);
    auto& [stack, naive] = naive_[thread.index];
    if (transfer.kind == Transfer::Kind::kCall && transfer.to != transfer.link) {
      naive.push_back(transfer.link);
    } else if (transfer.kind == Transfer::Kind::kReturn && !naive.empty()) {
      naive.pop_back();
    }

    const std::vector<Frame>& frames = thread.stack.frames;
    if (std::exchange(stack, thread.stack.id) == thread.stack.id && agree_on_top(naive, frames))
      return;
    std::vector<uint64_t> truth;
    for (const Frame& frame : frames) {
      if (&frame != frames.data()) truth.push_back(frame.return_address);
      if (frame.stub_return != 0) truth.push_back(frame.stub_return);
    }
    if (truth == naive) return;
    const auto differs =
        std::mismatch(truth.begin(), truth.end(), naive.begin(), naive.end()).first;
    corrections[key_of(context)].push_back(
        {2 * thread.instructions + (transfer.kind == Transfer::Kind::kBegin ? 1 : 0),
         static_cast<size_t>(differs - truth.begin()),
         {differs, truth.end()}});
    naive = std::move(truth);
  }

  Corrections corrections;

 private:
  static bool agree_on_top(const std::vector<uint64_t>& naive, const std::vector<Frame>& frames) {
    if (naive.empty() || frames.empty()) return false;
    const Frame& top = frames.back();
    return top.stub_return != 0
               ? naive.size() == frames.size() && naive.back() == top.stub_return
               : naive.size() + 1 == frames.size() && naive.back() == top.return_address;
  }

  // What pushing at each call and popping at each return gives.
  struct NaiveStack {
    uint64_t id = 0;  // of the true stack that it was last compared with
    std::vector<uint64_t> return_addresses;
  };

  std::vector<NaiveStack> naive_;  // by thread
};

}  // namespace

Corrections find_corrections(Session& session) {
  Corrector corrector;
  Walk(session, {})
      .run([&]() -> Observer& { return corrector = {}; },
           [&](const auto&... arguments) { corrector.compare(arguments...); });
  return std::move(corrector.corrections);
}

}  // namespace branchline::analysis::calls
