#include "formats/coresight/split.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "base/task_pool.h"
#include "formats/coresight/etm/frames.h"

namespace branchline::formats::coresight {
namespace {

using Fragment = CoreSight::Fragment;

constexpr uint64_t kMostInMemory = 96 << 20;
constexpr size_t kReleaseStride = 4 << 20;

// A piece whose buffer may still move.
struct Piece {
  const Fragment* fragment;
  uint32_t unit;
  uint64_t epoch;
  size_t offset = 0;  // in the unit's buffer, if it was framed
  size_t size = 0;
};

// Splits consecutive fragments into buffers of its own.
class Splitter {
 public:
  Splitter(const CoreSight& input, const std::deque<SpillBuffer>::iterator& buffers)
      : input_(input), buffers_(buffers) {}

  void add(const Fragment& fragment) {
    if (fragment.follows_loss) ++epoch_;
    if (!fragment.framed) {
      pieces_.push_back({&fragment, input_.sinks[fragment.sink].front(), epoch_});
      return;
    }
    route(fragment.sink);
    deformatter_.restart();
    Bytes rest = fragment.bytes;
    while (rest.size() >= etm::kFrameSize) {
      const auto [size, at_barrier] = deformatter_.split(rest);
      for (unsigned id = 1; id < etm::kTraceIdCount; ++id) keep(fragment, id);
      release(rest.first(size));
      rest = rest.subspan(size);
      if (!at_barrier) continue;
      close_pieces();
      ++epoch_;
    }
    close_pieces();
    if (!rest.empty()) ++cut_frames_;
  }

  void report(Warnings& warnings) const {
    uint64_t reserved = 0;
    for (unsigned id = 1; id < etm::kTraceIdCount; ++id) {
      if (strays_[id] == 0) continue;
      if (etm::names_a_source(id)) {
        warnings.add(
            fmt::format("{}: {} bytes of trace were skipped: trace ID {:#x} belongs to no CPU",
                        input_.name, strays_[id], id));
      } else if (id != kFlushId && id != kTriggerId) {
        reserved += strays_[id];
      }
    }
    if (reserved != 0) {
      warnings.add(
          fmt::format("{}: {} bytes of trace were skipped: malformed frames give them a "
                      "reserved trace ID",
                      input_.name, reserved));
    }
    if (cut_frames_ != 0) {
      warnings.add(fmt::format("{}: {} of the trace's frames were skipped: they are cut short",
                               input_.name, cut_frames_));
    }
  }

  // Once the buffers are sealed. Its epochs go on from `epoch`, and it returns the last.
  uint64_t append_pieces(uint64_t epoch, std::vector<SplitTrace::Piece>& all) const {
    for (const auto& [fragment, unit, own_epoch, offset, size] : pieces_) {
      all.push_back(
          {fragment, unit, epoch + own_epoch,
           fragment->framed ? buffers_[unit].bytes().subspan(offset, size) : fragment->bytes});
    }
    return epoch + epoch_;
  }

  void add_losses_of(const Splitter& other) {
    for (unsigned id = 0; id < etm::kTraceIdCount; ++id) strays_[id] += other.strays_[id];
    cut_frames_ += other.cut_frames_;
  }

 private:
  static constexpr unsigned kFlushId = 0x7b;
  static constexpr unsigned kTriggerId = 0x7d;

  void route(size_t sink) {
    if (std::exchange(routed_sink_, sink) == sink) return;
    routes_ = {};
    for (const uint32_t unit : input_.sinks[sink]) {
      const unsigned id = input_.units[unit].trace_id;
      if (!etm::names_a_source(id)) continue;
      if (routes_[id]) {
        throw Error("{}: CPUs {} and {} both have trace ID {:#x}", input_.name,
                    input_.cpus[*routes_[id]], input_.cpus[unit], id);
      }
      routes_[id] = unit;
    }
  }

  void keep(const Fragment& fragment, unsigned id) {
    const Bytes data = deformatter_.data_of(id);
    if (data.empty()) return;
    const std::optional<uint32_t> unit = routes_[id];
    if (!unit) {
      strays_[id] += data.size();
      return;
    }
    SpillBuffer& buffer = buffers_[*unit];
    auto open = std::find_if(open_.begin(), open_.end(),
                             [&](const Piece& one) { return one.unit == *unit; });
    if (open == open_.end()) open = open_.insert(open, {&fragment, *unit, epoch_, buffer.size()});
    open->size += data.size();
    buffer.append(data);
  }

  void close_pieces() {
    pieces_.insert(pieces_.end(), open_.begin(), open_.end());
    open_.clear();
  }

  // Releasing stops every core for a moment, so it is done only each few megabytes.
  void release(Bytes done) {
    if (!unreleased_.empty() && std::to_address(unreleased_.back().end()) == done.data()) {
      unreleased_.back() = {unreleased_.back().data(), unreleased_.back().size() + done.size()};
    } else {
      unreleased_.push_back(done);
      unreleased_size_ += 64 << 10;  // what the kernel maps around a fault
    }
    unreleased_size_ += done.size();
    if (unreleased_size_ < kReleaseStride) return;
    for (const Bytes bytes : std::exchange(unreleased_, {})) input_.release(bytes);
    unreleased_size_ = 0;
  }

  const CoreSight& input_;
  std::deque<SpillBuffer>::iterator buffers_;
  etm::Deformatter deformatter_;
  std::optional<size_t> routed_sink_;
  std::array<std::optional<uint32_t>, etm::kTraceIdCount> routes_;  // units
  std::vector<Piece> pieces_;
  std::vector<Piece> open_;
  uint64_t epoch_ = 0;
  std::vector<Bytes> unreleased_;
  size_t unreleased_size_ = 0;
  std::array<uint64_t, etm::kTraceIdCount> strays_{};
  uint64_t cut_frames_ = 0;
};

// Each share has a buffer for each unit, and a buffer may be an open file.
size_t count_shares(const CoreSight& input, uint64_t framed_bytes, unsigned jobs) {
  constexpr uint64_t kLeastBytes = 256 << 10;
  constexpr uint64_t kMostBuffers = 128;
  const uint64_t most = kMostBuffers / std::max<size_t>(input.units.size(), 1);
  return std::max<uint64_t>(std::min<uint64_t>({jobs, framed_bytes / kLeastBytes, most}), 1);
}

}  // namespace

SplitTrace split_fragments(const CoreSight& input, unsigned jobs, Warnings& warnings) {
  const auto framed_size = [](const Fragment& one) { return one.framed ? one.bytes.size() : 0; };
  uint64_t framed = 0;
  for (const Fragment& fragment : input.fragments) framed += framed_size(fragment);
  const size_t shares = count_shares(input, framed, jobs);

  SplitTrace split{.buffers = std::make_shared<std::deque<SpillBuffer>>()};
  for (size_t i = 0; i < shares * input.units.size(); ++i) {
    split.buffers->emplace_back(framed > kMostInMemory);
  }
  std::deque<Splitter> splitters;
  TaskPool pool(shares);
  std::vector<TaskPool::Handle> tasks;
  auto next = input.fragments.begin();
  for (uint64_t share = 0, dealt = 0; share < shares; ++share) {
    const auto first = next;
    for (; next != input.fragments.end() &&
           dealt + framed_size(*next) / 2 <= framed * (share + 1) / shares;
         ++next) {
      dealt += framed_size(*next);
    }
    const auto buffers =
        split.buffers->begin() + static_cast<ptrdiff_t>(share * input.units.size());
    tasks.push_back(pool.submit(
        [&splitter = splitters.emplace_back(input, buffers), first, next](unsigned /*worker*/) {
          for (const Fragment& fragment : std::span(first, next)) splitter.add(fragment);
        }));
  }
  for (const TaskPool::Handle& task : tasks) pool.wait(task);
  for (SpillBuffer& buffer : *split.buffers) buffer.seal();

  Splitter& all = splitters.front();
  uint64_t epoch = 1;
  for (const Splitter& splitter : splitters) {
    epoch = splitter.append_pieces(epoch, split.pieces);
    if (&splitter != &all) all.add_losses_of(splitter);
  }
  all.report(warnings);
  return split;
}

}  // namespace branchline::formats::coresight
