#include "formats/bts/protocol.h"

#include <algorithm>

#include "formats/packet_bytes.h"
#include "formats/value_decoder.h"
#include "trace/block_cache.h"
#include "trace/step_writer.h"

namespace branchline::formats::bts {
namespace {

using trace::Position;
using trace::Step;
namespace branch = isa::branch;

struct Record {
  static constexpr uint64_t kPredicted = 0x10;

  uint64_t from;
  uint64_t to;
  uint64_t flags;
};

constexpr size_t kRecordSize = sizeof(Record);

bool has_record_at(Bytes buffer, size_t offset) { return offset + kRecordSize <= buffer.size(); }

struct State {
  Position position;

  bool operator==(const State&) const = default;
};

class Decoder final : public ValueDecoder<State> {
 public:
  Decoder(uint64_t kernel_start, const trace::Request& request, const trace::Timeline& timeline,
          trace::BlockCache& blocks)
      : kernel_start_(kernel_start), depth_(request.depth), timeline_(timeline), blocks_(blocks) {}

 private:
  State run(const trace::Stream& stream, State state, Position end, trace::Batch& batch) override {
    if (depth_ == trace::Depth::kEvents) return {end};
    trace::StepWriter writer(timeline_, stream, batch);
    for (Position& at = state.position; at < end; at = {at.span + 1, 0}) {
      const trace::Span& span = stream.spans[at.span];
      writer.attribute(span, 0);
      const trace::BlockCache::View view{.memory = writer.context().thread.memory,
                                         .kernel_start = kernel_start_};
      for (; has_record_at(span.bytes, at.offset); at.offset += kRecordSize) {
        if (at >= end) return state;
        take(load<Record>(&span.bytes[at.offset]), view, writer);
      }
    }
    return state;
  }

  void take(const Record& record, const trace::BlockCache::View& view, trace::StepWriter& writer) {
    if (record.from == 0 && record.to == 0) return;
    Step step{.from = record.from, .to = record.to, .kind = Step::Kind::kBranch};
    if (record.from == 0 || record.to == 0) {
      step.flags = branch::kBranch | (record.from == 0 ? branch::kTraceBegin : branch::kTraceEnd);
    } else if (!classify(step, view)) {
      writer.add_event(
          step, {.kind = trace::Event::Kind::kError, .error = trace::ErrorCode::kNoInstruction});
    }
    writer.add(step);
  }

  // A record does not say what kind of branch it was, so the instruction has to.
  bool classify(Step& step, const trace::BlockCache::View& view) {
    constexpr isa::BranchFlags kCall = branch::kBranch | branch::kCall;
    trace::LoadedBlock place = trace::LoadedBlock::at(step.from);
    const symbols::Image* unreadable = nullptr;
    if (!blocks_.prepare(place, view, unreadable)) return false;
    step.block = place.block;
    if (place.block->count == 1) step.flags = place.block->flags;
    const bool enters_kernel = step.from < kernel_start_ && step.to >= kernel_start_;
    if (enters_kernel && step.flags != (kCall | branch::kSystemCall)) {
      step.flags = kCall | branch::kAsync | branch::kInterrupt;
    }
    return true;
  }

  uint64_t kernel_start_;
  trace::Depth depth_;
  const trace::Timeline& timeline_;
  trace::BlockCache& blocks_;
};

class Protocol final : public trace::Protocol {
 public:
  explicit Protocol(uint64_t kernel_start) : kernel_start_(kernel_start) {}

  // Every record is one.
  std::optional<trace::SyncPoint> find_sync(const trace::Stream& stream, Position from,
                                            Position end) const override {
    if (from >= end) return std::nullopt;
    from.offset = (from.offset + kRecordSize - 1) / kRecordSize * kRecordSize;
    if (!has_record_at(stream.spans[from.span].bytes, from.offset)) from = {from.span + 1, 0};
    if (from >= end) return std::nullopt;
    return trace::SyncPoint{from, 0};
  }

  std::optional<size_t> warm_up(const trace::Request& /*request*/) const override { return 0; }

  std::unique_ptr<trace::Decoder> make_decoder(const trace::Request& request,
                                               const trace::Timeline& timeline,
                                               trace::BlockCache& blocks) const override {
    return std::make_unique<Decoder>(kernel_start_, request, timeline, blocks);
  }

 private:
  uint64_t kernel_start_;
};

}  // namespace

std::unique_ptr<trace::Protocol> make_protocol(uint64_t kernel_start) {
  return std::make_unique<Protocol>(kernel_start);
}

Bytes remove_overlap(Bytes earlier, Bytes later) {
  size_t size = std::min(earlier.size(), later.size());
  for (; size != 0; size -= std::min(size, kRecordSize)) {
    if (std::memcmp(earlier.last(size).data(), later.data(), size) == 0) break;
  }
  return later.subspan(size);
}

void list_records(Bytes trace, std::string& out, const std::function<void()>& line_done) {
  append(out, ". ... Intel BTS data: size {} bytes\n", trace.size());
  for (size_t offset = 0; offset < trace.size(); offset += kRecordSize) {
    const Bytes bytes = trace.subspan(offset, std::min(kRecordSize, trace.size() - offset));
    append_packet_bytes(out, offset, bytes, kRecordSize);
    if (bytes.size() < kRecordSize) return append(out, "Bad record!\n");
    const auto [from, to, flags] = load<Record>(bytes.data());
    append(out, "{:x} -> {:x} {}\n", from, to, (flags & Record::kPredicted) != 0 ? "pred" : "miss");
    line_done();
  }
}

}  // namespace branchline::formats::bts
