// Threads that run at once take turns in a window, often for a few calls each. Their transfers are
// listed thread by thread all the same, so that a subtree can span many turns.

#include <algorithm>
#include <utility>

#include "query/calls/transfers.h"

namespace branchline::query::calls {
namespace {

constexpr uint32_t kNone = ~uint32_t{0};
constexpr uint32_t kDone = kNone - 1;

bool is_same(const trace::Context& a, const trace::Context& b) {
  return a.thread.identity == b.thread.identity && a.thread.tid == b.thread.tid &&
         a.thread.pid == b.thread.pid && a.thread.comm.data() == b.thread.comm.data() &&
         a.thread.memory.version == b.thread.memory.version && a.cpu == b.cpu && a.epoch == b.epoch;
}

}  // namespace

void TransferExtractor::extract(std::span<const Item> items, Transfers& out) {
  out_ = &out;
  out.clear();
  out.parts.resize(items.size());
  take_records_and_link_runs(items);
  for (uint32_t first = 0; first < items.size(); ++first) {
    const auto* run = std::get_if<engine::Run>(&items[first]);
    if (run == nullptr || next_runs_[first] == kDone) continue;
    const size_t begin = out.list.size();
    selected_.reset();
    progress_ = {run->stream};
    for (uint32_t item = first; item != kNone; item = std::exchange(next_runs_[item], kDone)) {
      out.parts[item].first = out.list.size();
      take_run(std::get<engine::Run>(items[item]));
      out.parts[item].end = out.list.size();
    }
    for (const Transfer& transfer : std::span(out.list).subspan(begin)) {
      progress_.instructions += transfer.instructions;
    }
    out.progress.push_back(progress_);
  }
}

// Links each run to the next of its stream, if nothing has happened to its thread in between.
void TransferExtractor::take_records_and_link_runs(std::span<const Item> items) {
  constexpr size_t kMostOpen = 256;
  next_runs_.assign(items.size(), kNone);
  open_runs_.clear();
  for (uint32_t index = 0; index < items.size(); ++index) {
    const auto* run = std::get_if<engine::Run>(&items[index]);
    if (run == nullptr) {
      const auto first = static_cast<uint32_t>(out_->list.size());
      take_record(std::get<engine::PlacedRecord>(items[index]));
      out_->parts[index] = {first, static_cast<uint32_t>(out_->list.size())};
      if (out_->list.size() == first) continue;
      const Notice& notice = out_->notices.back();
      const bool is_its_own = notice.kind >= Notice::Kind::kSystemCall;
      std::erase_if(open_runs_, [&](const OpenRun& open) {
        return !is_its_own || open.tid == notice.context.thread.tid;
      });
      continue;
    }
    const OpenRun latest{run->stream, run->context->thread.tid, index};
    std::erase_if(open_runs_, [&](const OpenRun& open) {
      if (open.stream != latest.stream) return open.tid == latest.tid && latest.tid > 0;
      const trace::Context& before = *std::get<engine::Run>(items[open.item]).context;
      if (is_same(before, *run->context)) next_runs_[open.item] = index;
      return true;
    });
    if (open_runs_.size() < kMostOpen) open_runs_.push_back(latest);
  }
}

}  // namespace branchline::query::calls
