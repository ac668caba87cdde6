#include "formats/coresight/pieces.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/task_pool.h"

namespace branchline::formats::coresight {
namespace {

using etm::SplitTrace;
using Fragment = CoreSight::Fragment;

// Finds the pieces of consecutive fragments.
class Finder {
 public:
  explicit Finder(const CoreSight& input) : input_(input), releaser_(input.release) {}

  void add(const Fragment& fragment) {
    if (fragment.follows_loss) ++epoch_;
    if (!fragment.framed)
      return begin_piece(fragment, input_.sinks[fragment.sink].front(), fragment.bytes);
    route(fragment.sink);
    open_ = {};
    Bytes rest = fragment.bytes;
    for (uint8_t id = 0; rest.size() >= etm::kFrameSize;) {
      const etm::FrameCount count = etm::count_frames(rest, id);
      const Bytes frames = rest.first(count.frames * etm::kFrameSize);
      add_slice(fragment, {frames, id}, count);
      releaser_.add(frames);
      rest = rest.subspan(frames.size() + (count.at_barrier ? etm::kFrameSize : 0));
      id = count.at_barrier ? 0 : count.id;
      if (!count.at_barrier) continue;
      open_ = {};
      ++epoch_;
    }
    if (!rest.empty()) ++cut_frames_;
  }

  // Takes over what was found in the fragments that follow.
  void append(Finder& later) {
    for (Pieces::Piece& piece : later.pieces_) piece.epoch += epoch_ - kFirstEpoch;
    for (SplitTrace::Piece& layout : later.layouts_) {
      for (SplitTrace::Piece::Part& part : layout.parts) part.slice += slices_.size();
    }
    std::ranges::move(later.pieces_, std::back_inserter(pieces_));
    std::ranges::move(later.layouts_, std::back_inserter(layouts_));
    std::ranges::move(later.slices_, std::back_inserter(slices_));
    epoch_ += later.epoch_ - kFirstEpoch;
    for (unsigned id = 0; id < etm::kTraceIdCount; ++id) strays_[id] += later.strays_[id];
    cut_frames_ += later.cut_frames_;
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

  Pieces finish() {
    return {std::move(pieces_), std::make_shared<SplitTrace>(input_.units, std::move(slices_),
                                                             std::move(layouts_), input_.release)};
  }

 private:
  static constexpr uint64_t kFirstEpoch = 1;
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

  void begin_piece(const Fragment& fragment, uint32_t unit, Bytes bytes) {
    pieces_.push_back({&fragment, unit, epoch_, bytes});
    layouts_.push_back({unit});
  }

  void add_slice(const Fragment& fragment, SplitTrace::Slice slice, const etm::FrameCount& count) {
    uint16_t offset = 0;
    for (uint8_t id = 1; id < etm::kTraceIdCount; ++id) {
      const uint16_t size = count.sizes[id];
      if (size == 0) continue;
      if (!routes_[id]) {
        strays_[id] += size;
        continue;
      }
      if (!open_[id]) {
        open_[id] = pieces_.size();
        begin_piece(fragment, *routes_[id], slice.frames.first(0));
      }
      Bytes& bytes = pieces_[*open_[id]].bytes;
      bytes = {bytes.data(), bytes.size() + size};
      layouts_[*open_[id]].parts.push_back(
          {bytes.size(), static_cast<uint32_t>(slices_.size()), offset, size});
      slice.sources.push_back({id, offset});
      offset += size + etm::kSplitExcess;
    }
    if (!slice.sources.empty()) slices_.push_back(std::move(slice));
  }

  const CoreSight& input_;
  etm::FrameReleaser releaser_;
  std::optional<size_t> routed_sink_;
  // These two are by trace ID.
  std::array<std::optional<uint32_t>, etm::kTraceIdCount> routes_;  // units
  std::array<std::optional<uint32_t>, etm::kTraceIdCount> open_;    // pieces
  std::vector<Pieces::Piece> pieces_;
  std::vector<SplitTrace::Piece> layouts_;  // of each piece
  std::vector<SplitTrace::Slice> slices_;
  uint64_t epoch_ = kFirstEpoch;
  std::array<uint64_t, etm::kTraceIdCount> strays_{};
  uint64_t cut_frames_ = 0;
};

}  // namespace

Pieces find_pieces(const CoreSight& input, unsigned jobs, Warnings& warnings) {
  constexpr uint64_t kLeastShare = 1 << 20;
  const auto framed_size = [](const Fragment& one) { return one.framed ? one.bytes.size() : 0; };
  uint64_t framed = 0;
  for (const Fragment& fragment : input.fragments) framed += framed_size(fragment);

  std::vector<std::span<const Fragment>> shares(
      std::clamp<uint64_t>(framed / kLeastShare, 1, jobs));
  auto next = input.fragments.begin();
  for (uint64_t share = 0, dealt = 0; share < shares.size(); ++share) {
    const auto first = next;
    for (; next != input.fragments.end() &&
           dealt + framed_size(*next) / 2 <= framed * (share + 1) / shares.size();
         ++next) {
      dealt += framed_size(*next);
    }
    shares[share] = {first, next};
  }
  std::vector<Finder> finders(shares.size(), Finder(input));
  TaskPool(shares.size()).for_each(shares.size(), [&](size_t share, unsigned /*worker*/) {
    for (const Fragment& fragment : shares[share]) finders[share].add(fragment);
  });
  for (Finder& later : std::span(finders).subspan(1)) finders[0].append(later);
  finders[0].report(warnings);
  return finders[0].finish();
}

}  // namespace branchline::formats::coresight
