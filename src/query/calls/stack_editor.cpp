#include "query/calls/stack_editor.h"

#include <algorithm>
#include <utility>

namespace branchline::query::calls {
namespace {

// A call through the PLT has left its return address, though it has no frame yet.
uint64_t stub_return_of(const Frame& frame) { return frame.stub_is_inline ? 0 : frame.stub_return; }

}  // namespace

StackEditor::StackEditor(Session& session)
    : walk_(session, {}),
      tracker_(walk_.functions(), *this, walk_.prepare_last_pass()),
      extractor_(session.source(), session.images(), everything_, walk_.functions(),
                 {.steps = true}) {}

void StackEditor::take(const engine::Window& window, StackEdits& edits) {
  edits.list.clear();
  edits.ends.clear();
  const Tracker::AfterEach after_each = [&](const Thread& thread, size_t transfer) {
    update(thread, transfers_.steps[transfer], edits.list);
  };
  const Tracker::AfterEach nothing;
  for (const TransferExtractor::Item& item : window.items) {
    extractor_.extract({&item, 1}, transfers_);
    // What a record does to a stack is passed on when the thread next runs.
    tracker_.add(transfers_, std::holds_alternative<engine::Run>(item) ? after_each : nothing);
    edits.ends.push_back(edits.list.size());
  }
}

StackEditor::Copy& StackEditor::copy_of(const Thread& thread) {
  if (thread.index >= copies_.size()) [[unlikely]]
    copies_.resize(thread.index + 1);
  return copies_[thread.index];
}

void StackEditor::enter(const Thread& thread, const Function& /*function*/, Edge /*edge*/) {
  copy_of(thread).has_changed = true;
}

void StackEditor::leave(const Thread& thread, Edge /*edge*/) {
  Copy& copy = copy_of(thread);
  copy.intact = std::min(copy.intact, thread.depth);
  copy.has_changed = true;
}

void StackEditor::update(const Thread& thread, const trace::Step* before,
                         std::vector<StackEdit>& edits) {
  Copy& copy = copy_of(thread);
  const std::vector<Frame>& frames = thread.stack.frames;
  const uint64_t stub_return = frames.empty() ? 0 : stub_return_of(frames.back());
  if (std::exchange(copy.stub_return, stub_return) == stub_return && !copy.has_changed) return;
  const size_t below = thread.stack.callers_unknown ? 1 : 0;
  const Veil& veil = thread.stack.veil;
  const size_t shown = veil.place_of(frames.size());
  const size_t intact =
      std::min({std::max<size_t>(copy.intact, below) - below, shown, copy.ends.size()});
  copy.ends.resize(intact);
  const size_t edits_before = edits.size();
  copy.size = intact != 0 ? copy.ends.back() : 0;
  const auto push = [&](uint64_t address) {
    edits.push_back({before, copy.size++, true, address == kUnknownFrames ? 0 : address});
  };
  for (size_t place = intact; place < shown; ++place) {
    const size_t at = veil.index_at(place);
    if (!veil.empty() && at == veil.to) {
      push(kUnknownFrames);
    } else {
      if (at != 0 && stub_return_of(frames[at - 1]) != 0) push(frames[at - 1].stub_return);
      if (at + below != 0) push(frames[at].return_address);
    }
    copy.ends.push_back(copy.size);
  }
  if (stub_return != 0) push(stub_return);
  if (edits.size() == edits_before) edits.push_back({before, copy.size, false, 0});
  copy.intact = thread.depth;
  copy.has_changed = false;
}

}  // namespace branchline::query::calls
